/// Checks the two-certificate chains that Apple sends, up to a set of roots.
struct AppleChain: Sendable {
    let roots: [Certificate]
    private let links: LinkChecker = LinkChecker()

    init(roots: [Certificate]) { self.roots = roots }

    /// Asks for no key purpose and no key identifiers: Apple's leaves fail both.
    func check(leaf: Certificate, intermediate: Certificate, at now: Timestamp, leafRecurs: Bool) throws {
        if let name = intermediate.unknownAlgorithm ?? leaf.unknownAlgorithm {
            throw AppAttestRejection.unknownAlgorithm(name)
        }
        let root = roots.first {
            $0.subject.encoded == intermediate.issuer.encoded && links.isSigned(intermediate, by: $0, remember: true)
        }
        guard let root else { throw AppAttestRejection.unknownRoot(intermediate: intermediate.der.sha256) }
        guard intermediate.isAuthority, !leaf.isAuthority else {
            throw Malformed("a certificate has the wrong CA flag")
        }
        guard leaf.issuer.encoded == intermediate.subject.encoded,
            links.isSigned(leaf, by: intermediate, remember: leafRecurs)
        else { throw Malformed("the leaf certificate is not signed by the intermediate") }
        for certificate in [leaf, intermediate, root] {
            let (start, end) = try certificate.datesWithSkew()
            guard start <= now, now <= end else {
                let written = try certificate.dates()
                throw Malformed(
                    "a certificate is valid from \(written.notBefore) to \(written.notAfter), not at \(now)")
            }
        }
    }
}

/// Apple's own extensions in an attestation's leaf certificate.
struct LeafExtensions {
    let nonce: Bytes?
    let appID: String?
    let accessControl: Bytes?
    let osVersion: String?
    let osBuild: String?
    let platform: String?

    init(_ leaf: Certificate) throws {
        // Each is a sequence of explicit tags, whose set changes between systems.
        func value(_ id: ObjectID, _ tag: Int) throws -> Bytes? {
            guard let bytes = leaf.extensionValue(id) else { return nil }
            return try BER(decoding: bytes).children().first { $0.contextTag == tag }?.inner().octets()
        }
        nonce = try value(Self.nonceID, 1)
        appID = (try? value(Self.keyID, 1204))?.text
        accessControl = try value(Self.accessControlID, 3)
        osVersion = try value(Self.systemID, 1400)?.text
        osBuild = try value(Self.systemID, 1403)?.text
        platform = try value(Self.systemID, 1026)?.text
    }

    private static let nonceID: ObjectID = "1.2.840.113635.100.8.2"
    private static let keyID: ObjectID = "1.2.840.113635.100.8.5"
    private static let accessControlID: ObjectID = "1.2.840.113635.100.8.6"
    private static let systemID: ObjectID = "1.2.840.113635.100.8.7"
}
