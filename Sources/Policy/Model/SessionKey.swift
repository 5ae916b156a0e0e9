/// An entry of `session.keys`.
package enum SessionKey: Sendable {
    case file(FileReference)
    case device(PKCS11URI, Position)

    package var isOnDevice: Bool { if case .device = self { true } else { false } }
}

/// A key in an HSM or a KMS, named as in RFC 7512. No message may repeat any part of it: a PIN that was not
/// percent-encoded can spill into the other parts.
package struct PKCS11URI: Equatable, Sendable {
    package enum PIN: Equatable, Sendable {
        case value(String)
        case file(path: String)
    }

    /// The URI without its PIN and module.
    package let key: String
    package let pin: PIN?
    package let modulePath: String?
}
