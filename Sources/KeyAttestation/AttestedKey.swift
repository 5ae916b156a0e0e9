/// A key that secure hardware generated for one app and one challenge. Only `ChainVerifier.verifyKey` can make one.
public struct AttestedKey: Sendable {
    /// The chain, with what it says of the phone. Judging the boot state and the patch level is left to the caller.
    public let chain: VerifiedChain
    /// Where the key lives. Never `software`.
    public let securityLevel: SecurityLevel

    fileprivate init(chain: VerifiedChain, securityLevel: SecurityLevel) {
        self.chain = chain
        self.securityLevel = securityLevel
    }
}

/// Why `ChainVerifier.verifyKey` refused a chain, sorted by what a server may want to do about it.
public enum AttestedKeyRejection: Error, Equatable, Sendable, CustomStringConvertible {
    /// Not a list of certificates at all.
    case unreadable(KeyAttestationRejection)
    /// The chain is not trusted, or the key is not in hardware. It proves nothing, but some honest phones send one.
    case untrusted(KeyAttestationRejection)
    /// The chain is genuine, but attests another key.
    case keyMismatch
    /// The chain is genuine, but was made for another challenge or app.
    case mismatch(KeyAttestationRejection)

    /// A stable name for logs and metrics.
    public var reason: String {
        switch self {
        case .unreadable(let cause), .untrusted(let cause), .mismatch(let cause): cause.reason
        case .keyMismatch: "key_mismatch"
        }
    }

    /// What was expected and what was seen, for an operator.
    public var description: String {
        switch self {
        case .unreadable(let cause), .untrusted(let cause), .mismatch(let cause): cause.description
        case .keyMismatch: "expected the chain to attest the given key, saw another"
        }
    }
}

extension ChainVerifier {
    /// Runs every check: the chain, revocation, the hardware, the key, the challenge and the app.
    ///
    /// - Parameters:
    ///   - der: The certificates, leaf first.
    ///   - publicKey: The key that the chain must attest. Pass nil only to learn the key from the chain.
    ///   - challenge: What the app passed to `setAttestationChallenge`.
    ///   - package: The app's package name.
    ///   - certificates: SHA-256 digests of the accepted app signing certificates.
    ///   - revoked: Google's revocation list.
    ///   - now: The time at which the certificates must hold.
    /// - Returns: The key, and what the hardware says of the phone.
    /// - Throws: The first check that failed.
    public func verifyKey(
        _ der: [Bytes], publicKey: P256PublicKey?, challenge: Bytes, package: String, certificates: [Bytes],
        revoked: RevocationList, at now: Timestamp
    ) throws(AttestedKeyRejection) -> AttestedKey {
        let chain: VerifiedChain
        let level: SecurityLevel
        do throws(KeyAttestationRejection) {
            chain = try verify(der, revoked: revoked, at: now)
            level = try chain.hardware()
        } catch {
            if case .unreadable = error { throw .unreadable(error) }
            throw .untrusted(error)
        }
        guard publicKey == nil || chain.publicKey == publicKey else { throw .keyMismatch }
        do throws(KeyAttestationRejection) {
            try chain.check(challenge: challenge, package: package, certificates: certificates)
        } catch {
            throw .mismatch(error)
        }
        return AttestedKey(chain: chain, securityLevel: level)
    }
}
