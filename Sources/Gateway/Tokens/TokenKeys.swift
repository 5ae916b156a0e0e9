import Policy
import Primitives

/// A token whose signature holds.
final class Token {
    /// As signed, but for what a change of exceptions has made of the tier.
    private(set) var claims: InstallClaims
    /// The thumbprint of the session key.
    let keyThumbprint: String
    let expires: Timestamp
    let epoch: String
    /// What a proof's `ath` must be.
    let hash: Fingerprint
    /// The state of the revocation cache against which it last passed.
    var clearedGeneration: Int = -1
    /// The changes of exceptions that its claims have been held against, and when the exception found then ends.
    private(set) var review: (changes: Int, until: Timestamp?)?
    /// Which secret its seal key is derived from; nil if it came without one.
    let sealSecretID: String?
    /// The keys of its proofs, each kept from its first use.
    var sealKey: Bytes?
    var proofKey: ProofKey?
    /// Which of the session keys signed it.
    let keyIndex: Int
    /// What upstreams get in its place. Only the tokens in use keep the whole of it.
    var upstreamToken: Bytes?
    var upstreamSignature: Bytes?

    fileprivate init(payload: JSON, hash: Fingerprint, keyIndex: Int) throws {
        self.keyIndex = keyIndex
        guard let id = payload["sub"].string, let app = payload["aud"].string, let tier = payload["tier"].string,
            let platform = payload["platform"].string.flatMap(Platform.init), let issued = payload["iat"].int,
            let expires = payload["exp"].int, let thumbprint = payload["cnf"]["jkt"].string,
            let epoch = payload["epoch"].string
        else { throw Malformed("a claim is missing") }
        claims = InstallClaims(
            id: id, app: app, platform: platform, tier: tier,
            attestedAt: Timestamp(seconds: payload["attested_at"].int ?? 0), version: payload["app_version"].string,
            isWithoutVerdict: payload["play"].bool == false, statedAt: Timestamp(seconds: issued))
        if let provenance = payload["from"].string.flatMap(Provenance.init(claim:)) { claims.provenance = provenance }
        claims.device = DeviceLabel(claim: payload["device"])
        claims.hasException = payload["exception"].bool == true
        claims.isVerdictPending = payload["verdict_pending"].bool == true
        claims.credentialTerms = payload["debug"].string
        keyThumbprint = thumbprint
        self.expires = Timestamp(seconds: expires)
        self.epoch = epoch
        sealSecretID = payload["seal"].string
        self.hash = hash
    }

    func adopt(_ reviewed: InstallClaims, after changes: Int) {
        claims = reviewed
        review = (changes, reviewed.facts?.exception?.until)
        (upstreamToken, upstreamSignature, clearedGeneration) = (nil, nil, -1)
    }
}

/// The keys of the gateway's tokens. The first session key signs, and all of them verify.
package struct TokenKeys: Sendable {
    static let maximumTokenSize: Int = 2048

    /// The session keys; one at least.
    package let signers: [any TokenSigner]
    private let publicKeys: [P256PublicKey]
    private let ids: [String]
    private let upstreamSigner: (signer: LocalSigner, id: String)
    /// For each session key, a secret that the store does not hold.
    package let derivedSecrets: [String]
    private let published: [P256PublicKey]

    /// `upstream` are published, and the first of them signs for upstreams. They open nothing at the gateway.
    /// No forwarded request waits for a device, so one of the two first keys must be in memory.
    package init(session: [any TokenSigner], upstream: [LocalSigner]) throws {
        guard let local = upstream.first ?? session[0] as? LocalSigner else {
            throw OperatorError("a session key on a device needs `session.upstream_keys`")
        }
        let sessionKeys = session.map(\.publicKey)
        signers = session
        published = sessionKeys + upstream.map(\.publicKey).filter { !sessionKeys.contains($0) }
        publicKeys = sessionKeys
        ids = publicKeys.map(Self.id)
        upstreamSigner = (local, Self.id(of: local.publicKey))
        derivedSecrets = session.map { ($0 as? LocalSigner ?? local).derivedSecret }
    }

    /// Whether what was verified and signed under `other` would come out the same.
    package func areSame(as other: TokenKeys) -> Bool {
        publicKeys == other.publicKeys && upstreamSigner.id == other.upstreamSigner.id
    }

    private static func id(of key: P256PublicKey) -> String { String(key.thumbprint.prefix(16)) }

    var jwks: JSON {
        let keys = published.map { key in
            var jwk = key.jwk
            jwk["kid"] = Self.id(of: key).json
            jwk["alg"] = "ES256".json
            jwk["use"] = "sig".json
            return jwk
        }
        return .of(["keys": keys])
    }

    func mint(
        _ claims: InstallClaims, issuer: String, expires: Timestamp, binding: (keyThumbprint: String, epoch: String),
        sealSecretID: String? = nil
    ) async throws(Failure) -> String {
        let input = signingInput(
            claims, keyID: ids[0], issuer: issuer, expires: expires, binding: binding, sealSecretID: sealSecretID)
        return try await input + "." + signers[0].sign(input).base64URL
    }

    /// A token that only informs an upstream, and that the gateway itself will not take. `signature` is made if it is nil.
    func mintForUpstream(_ claims: InstallClaims, issuer: String, expires: Timestamp, signature: inout Bytes?)
        throws(Failure) -> Bytes
    {
        let input = signingInput(claims, keyID: upstreamSigner.id, issuer: issuer, expires: expires, binding: nil)
        let signed = if let signature { signature } else { try upstreamSigner.signer.sign(input) }
        signature = signed
        return (input + "." + signed.base64URL).bytes
    }

    private func signingInput(
        _ claims: InstallClaims, keyID: String, issuer: String, expires: Timestamp,
        binding: (keyThumbprint: String, epoch: String)?, sealSecretID: String? = nil
    ) -> String {
        let payload = JSON.of([
            "iss": issuer, "aud": claims.app, "sub": claims.id, "iat": claims.statedAt.seconds, "exp": expires.seconds,
            "cnf": binding.map { JSON.of(["jkt": $0.keyThumbprint]) }, "platform": claims.platform.rawValue,
            "tier": claims.tier, "epoch": binding?.epoch, "attested_at": claims.attestedAt.seconds,
            "app_version": claims.version, "play": claims.isWithoutVerdict ? false : nil, "seal": sealSecretID,
            "from": binding == nil ? nil : claims.provenance.claim,
            "device": binding == nil ? nil : claims.device?.claim,
            "exception": binding != nil && claims.hasException ? true : nil,
            "verdict_pending": binding != nil && claims.isVerdictPending ? true : nil,
            "debug": binding == nil ? nil : claims.credentialTerms,
        ])
        return JSON.of(["alg": "ES256", "typ": "JWT", "kid": keyID]).encoded.base64URL + "." + payload.encoded.base64URL
    }

    /// Checks the signature, and nothing that depends on the time or the store.
    func verify(_ compact: ByteSlice) throws(Failure) -> Token {
        let jws = try reading {
            guard compact.count <= Self.maximumTokenSize else { throw Malformed("it is too long") }
            return try JWS(compact)
        }
        guard let index = try reading({ try jws.header() })["kid"].string.flatMap(ids.firstIndex) else {
            throw Failure(
                .tokenInvalid, "unknown_key", "expected a token signed by one of the keys \(ids), saw another")
        }
        guard P256Verifier(publicKeys[index]).map(jws.isSigned) == true else {
            throw Failure(.tokenInvalid, "bad_signature", "expected the signature of key \(ids[index]), saw another")
        }
        return try reading { try Token(payload: jws.payload(), hash: Fingerprint(of: compact), keyIndex: index) }
    }

    private func reading<Value>(_ read: () throws -> Value) throws(Failure) -> Value {
        do { return try read() } catch {
            throw Failure(.tokenInvalid, "malformed", "expected a token of this gateway: \(error)")
        }
    }
}
