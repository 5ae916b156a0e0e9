/// How a phone came by the key that signs its attestations.
public enum Provisioning: String, Sendable {
    /// Installed when the phone was made, and shared by a batch of phones.
    case factory
    /// Certified by Google for this phone, and short-lived.
    case remote

    /// Told by the certificate under the root, since both kinds occur under the RSA root.
    public init?(of chain: [Certificate]) {
        guard chain.count > 2 else { return nil }
        let name = chain[chain.count - 2].subjectAttributes
        if name.contains(where: { $0 == ("2.5.4.3", "Droid CA2") }),
            name.contains(where: { $0 == ("2.5.4.10", "Google LLC") })
        {
            self = .remote
        } else if name.contains(where: { $0.type == "2.5.4.5" }) {
            self = .factory
        } else {
            return nil
        }
    }
}

/// A chain that leads to a trusted key. Only `ChainVerifier` can make one.
public struct VerifiedChain: Sendable {
    /// The chain, leaf first.
    public let certificates: [Certificate]
    /// What the leaf says of the key, the phone and the app.
    public let key: KeyDescription
    /// Nil when the chain is of neither known kind.
    public let provisioning: Provisioning?

    /// The attested key, when it is a P-256 key.
    public var publicKey: P256PublicKey? { certificates[0].p256Key }
    /// Keep these, to look an enrolled key up in later revocation lists.
    public var serials: [String] { certificates.map(\.serialNumber) }

    /// The certificate of the key that signs this phone's attestations. It is counted from the root, because whoever
    /// holds that key can put more certificates below it.
    public var attestationCertificate: Certificate {
        certificates[attestationIndex(inChainOf: certificates.count, isRemote: provisioning == .remote)]
    }

    /// About how many certificates Google has issued to this phone in 30 days. Only remote provisioning says so.
    public var certificatesIssued: Int? {
        guard provisioning == .remote,
            let record = attestationCertificate.extensionValue(ProvisioningRecord.extensionID)
        else { return nil }
        return (try? ProvisioningRecord(decoding: record))?.certificatesIssued
    }

    /// Where the key was generated. StrongBox is believed only when Google's own certificates say it too.
    public func hardware() throws(KeyAttestationRejection) -> SecurityLevel {
        guard key.securityLevel != .software, key.keyMintSecurityLevel == key.securityLevel else {
            throw .notHardwareBacked(
                "expected a key in a TEE or StrongBox, saw \(key.securityLevel) and \(key.keyMintSecurityLevel)")
        }
        guard key.origin == 0 else { throw .notHardwareBacked("expected a generated key, saw an imported one") }
        guard key.rootOfTrust != nil else { throw .notHardwareBacked("the hardware reports no root of trust") }
        // Whoever holds a leaked batch key can add certificates below it, so these are counted from the root.
        let signedByGoogle = certificates.dropFirst().dropLast().suffix(provisioning == .remote ? 3 : 2)
        let isStrongBox =
            key.securityLevel == .strongBox
            && signedByGoogle.flatMap(\.subjectAttributes)
                .contains { $0.value.lowercased().contains("strongbox") }
        return isStrongBox ? .strongBox : .trustedEnvironment
    }

    /// Checks that the key was made for this challenge, by this app.
    public func check(challenge: Bytes, package: String, certificates: [Bytes]) throws(KeyAttestationRejection) {
        guard key.challenge == challenge else { throw .challengeMismatch }
        let names = key.packages.map(\.name)
        guard names.contains(package) else {
            let isPlaceholder = names == ["UnknownPackage"] || names == ["UnknownApplication"]
            throw isPlaceholder ? .unidentifiedApp : .wrongPackage(expected: package, seen: names)
        }
        guard key.signatureDigests.contains(where: certificates.contains) else {
            throw .wrongCertificate(expected: certificates, seen: key.signatureDigests)
        }
    }
}

/// Checks key attestation chains link by link. General X.509 path validation refuses about a third of genuine
/// phones, for CA flags and extensions that they get wrong. Keep one: it remembers Google's intermediates.
public struct ChainVerifier: Sendable {
    /// Real chains have three to six certificates.
    public static let maximumLength: Int = 8

    private let roots: [Certificate]
    private let pinnedKeys: Set<Bytes>
    private let links: LinkChecker = LinkChecker()

    /// Trusts the keys of Google's roots, unless a test gives others.
    public init(roots: [Certificate] = GoogleRoots.all) {
        self.roots = roots
        pinnedKeys = Set(roots.map(\.publicKeyInfo))
    }

    /// Verifies DER certificates, leaf first, and nothing of the key. `verifyKey` adds `hardware()` and `check`.
    public func verify(
        _ der: [Bytes], revoked: RevocationList, at now: Timestamp
    ) throws(KeyAttestationRejection) -> VerifiedChain {
        guard der.count <= Self.maximumLength else {
            throw .unreadable("the chain has more than \(Self.maximumLength) certificates")
        }
        let chain: [Certificate]
        do { chain = withRoot(try der.map(Certificate.init(der:))) } catch { throw .unreadable("\(error)") }
        guard chain.count >= 3 else { throw .incompleteChain }
        guard pinnedKeys.contains(chain[chain.count - 1].publicKeyInfo) else {
            throw chain[chain.count - 1].unknownAlgorithm.map(KeyAttestationRejection.unknownAlgorithm) ?? .unknownRoot
        }
        // A root that signs itself could stand twice, and be taken for the certificate that tells the chain's kind.
        guard !chain.dropLast().contains(where: { pinnedKeys.contains($0.publicKeyInfo) }) else {
            throw .malformed("a root stands inside the chain")
        }
        // From the root down, so that no key is used before it is trusted.
        for index in chain.indices.dropLast().reversed()
        where !links.isSigned(chain[index], by: chain[index + 1], remember: index > 0) {
            throw chain[index].unknownAlgorithm.map(KeyAttestationRejection.unknownAlgorithm)
                ?? .badSignature(index: index)
        }
        // Any attested key can sign one more certificate with invented claims; this is what stops it.
        guard chain.dropFirst().allSatisfy({ $0.extensionValue(KeyDescription.extensionID) == nil }) else {
            throw .extensionNotOnlyInLeaf
        }
        for index in chain.indices.dropLast() where chain[index].issuer.encoded != chain[index + 1].subject.encoded {
            throw .issuerNameMismatch(index: index)
        }
        let provisioning = Provisioning(of: chain)
        try Self.checkDates(chain, mayExpire: provisioning == .factory, at: now)
        if let serial = revoked.firstListed(of: chain.map(\.serialNumber)) { throw .revoked(serial: serial) }
        return VerifiedChain(certificates: chain, key: try KeyDescription(of: chain[0]), provisioning: provisioning)
    }

    /// A chain may stop below its root. Roots are public, so adding the one that signed it gives a sender nothing.
    private func withRoot(_ chain: [Certificate]) -> [Certificate] {
        guard chain.count > 1, let last = chain.last, !pinnedKeys.contains(last.publicKeyInfo) else { return chain }
        let root = roots.first {
            $0.subject.encoded == last.issuer.encoded && links.isSigned(last, by: $0, remember: true)
        }
        return root.map { chain + [$0] } ?? chain
    }

    /// Leaf dates are arbitrary, the root is pinned by key, and factory keys cannot be replaced when they expire.
    private static func checkDates(
        _ chain: [Certificate], mayExpire: Bool, at now: Timestamp
    ) throws(KeyAttestationRejection) {
        for index in chain.indices.dropFirst().dropLast() {
            guard let dates = try? chain[index].datesWithSkew() else {
                throw .malformed("certificate \(index) has bad dates")
            }
            guard dates.notBefore <= now else { throw .notYetValid(index: index) }
            guard mayExpire || now <= dates.notAfter else { throw .expired(index: index) }
        }
    }
}
