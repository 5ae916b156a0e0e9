/// Why a key attestation chain was refused.
public enum KeyAttestationRejection: Error, Equatable, Sendable, CustomStringConvertible {
    /// Not a list of certificates at all.
    case unreadable(String)
    /// The chain, its key description or the revocation list does not follow its format.
    case malformed(String)
    /// The chain has fewer than three certificates.
    case incompleteChain
    /// The chain does not end at a trusted key.
    case unknownRoot
    /// A certificate is signed with an algorithm, given by its identifier, that this version cannot check.
    case unknownAlgorithm(String)
    /// `index` counts from the leaf.
    case badSignature(index: Int)
    /// The attestation extension is missing from the leaf, or stands in another certificate too.
    case extensionNotOnlyInLeaf
    /// The certificate at `index` does not name the next as its issuer.
    case issuerNameMismatch(index: Int)
    /// The certificate at `index` starts in the future.
    case notYetValid(index: Int)
    /// The certificate at `index` has expired, and is not a factory one.
    case expired(index: Int)
    /// A certificate of the chain is on the revocation list.
    case revoked(serial: String)
    /// The key was not generated in secure hardware.
    case notHardwareBacked(String)
    /// The key was attested for another challenge.
    case challengeMismatch
    /// Keystore named a placeholder package, which it does until the phone restarts.
    case unidentifiedApp
    /// The key belongs to another app.
    case wrongPackage(expected: String, seen: [String])
    /// The app is signed with another certificate. Both lists hold SHA-256 digests.
    case wrongCertificate(expected: [Bytes], seen: [Bytes])

    /// A stable name for logs and metrics.
    public var reason: String {
        switch self {
        case .unreadable: "unreadable"
        case .malformed: "malformed"
        case .incompleteChain: "incomplete_chain"
        case .unknownRoot: "unknown_root"
        case .unknownAlgorithm: "unknown_algorithm"
        case .badSignature: "bad_signature"
        case .extensionNotOnlyInLeaf: "extension_not_only_in_leaf"
        case .issuerNameMismatch: "issuer_name_mismatch"
        case .notYetValid: "not_yet_valid"
        case .expired: "expired"
        case .revoked: "revoked"
        case .notHardwareBacked: "not_hardware_backed"
        case .challengeMismatch: "challenge_mismatch"
        case .unidentifiedApp: "unidentified_app"
        case .wrongPackage: "wrong_package"
        case .wrongCertificate: "wrong_certificate"
        }
    }

    /// What was expected and what was seen, for an operator.
    public var description: String {
        switch self {
        case .unreadable(let why), .malformed(let why), .notHardwareBacked(let why): why
        case .incompleteChain: "expected a chain of at least three certificates"
        case .unknownRoot: "the chain does not end at a trusted key"
        case .unknownAlgorithm(let name): "a certificate is signed with the unknown algorithm \(name)"
        case .badSignature(let index): "certificate \(index) is not signed by the next"
        case .extensionNotOnlyInLeaf: "expected the attestation extension in the leaf and nowhere else"
        case .issuerNameMismatch(let index): "certificate \(index) does not name the next as its issuer"
        case .notYetValid(let index): "certificate \(index) is not yet valid"
        case .expired(let index): "certificate \(index) has expired"
        case .revoked(let serial): "certificate \(serial) is on Google's revocation list"
        case .challengeMismatch: "expected the key to be attested for this challenge, saw another"
        case .unidentifiedApp: "Keystore could not name the app; restarting the phone cures this"
        case .wrongPackage(let expected, let seen): "expected package \(expected), saw \(seen)"
        case .wrongCertificate(let expected, let seen):
            "expected signing certificate \(expected.map(\.hex)), saw \(seen.map(\.hex))"
        }
    }
}
