import Policy
import Primitives

/// A token whose signature holds.
final class Token {
    let claims: InstallClaims
    /// The thumbprint of the session key.
    let keyThumbprint: String
    let expires: Timestamp
    let epoch: String
    /// What a proof's `ath` must be.
    let hash: String
    /// The state of the revocation cache against which it last passed.
    var clearedGeneration: Int = -1
    /// Which secret its seal key is derived from; nil if it came without one.
    let sealSecretID: String?
    /// The keys of its proofs, each kept from its first use.
    var sealKey: Bytes?
    var proofKey: ProofKey?

    fileprivate init(payload: JSON, hash: String) throws {
        guard let id = payload["sub"].string, let app = payload["aud"].string, let tier = payload["tier"].string,
            let platform = payload["platform"].string.flatMap(Platform.init), let issued = payload["iat"].int,
            let expires = payload["exp"].int, let thumbprint = payload["cnf"]["jkt"].string,
            let epoch = payload["epoch"].string
        else { throw Malformed("a claim is missing") }
        claims = InstallClaims(
            id: id, app: app, platform: platform, tier: tier,
            attestedAt: Timestamp(seconds: payload["attested_at"].int ?? 0), version: payload["app_version"].string,
            isWithoutVerdict: payload["play"].bool == false, statedAt: Timestamp(seconds: issued))
        keyThumbprint = thumbprint
        self.expires = Timestamp(seconds: expires)
        self.epoch = epoch
        sealSecretID = payload["seal"].string
        self.hash = hash
    }
}

/// The keys of the gateway's tokens. The first signs; all verify.
package struct TokenKeys: Sendable {
    static let maximumTokenSize: Int = 2048

    package let publicKeys: [P256PublicKey]
    private let signer: PrivateKey
    private let ids: [String]

    /// All must be P-256 keys.
    package init(signer: PrivateKey, others: [PrivateKey]) {
        self.signer = signer
        publicKeys = ([signer] + others).compactMap(\.p256)
        ids = publicKeys.map { String($0.thumbprint.prefix(16)) }
    }

    var jwks: JSON {
        let keys = zip(publicKeys, ids).map { key, id in
            var jwk = key.jwk
            jwk["kid"] = id.json
            jwk["alg"] = "ES256".json
            jwk["use"] = "sig".json
            return jwk
        }
        return .of(["keys": keys])
    }

    /// With no `binding` the token only informs an upstream, and the gateway itself will not take it.
    func mint(
        _ claims: InstallClaims, issuer: String, expires: Timestamp, binding: (keyThumbprint: String, epoch: String)?,
        sealSecretID: String? = nil
    ) throws(Failure) -> String {
        let payload = JSON.of([
            "iss": issuer, "aud": claims.app, "sub": claims.id, "iat": claims.statedAt.seconds, "exp": expires.seconds,
            "cnf": binding.map { JSON.of(["jkt": $0.keyThumbprint]) }, "platform": claims.platform.rawValue,
            "tier": claims.tier, "epoch": binding?.epoch, "attested_at": claims.attestedAt.seconds,
            "app_version": claims.version, "play": claims.isWithoutVerdict ? false : nil, "seal": sealSecretID,
        ])
        do {
            return try JWS.sign(
                header: .of(["alg": "ES256", "typ": "JWT", "kid": ids[0]]), payload: payload, with: signer)
        } catch { throw .unexpected(error) }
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
        return try reading { try Token(payload: jws.payload(), hash: compact.sha256.base64URL) }
    }

    private func reading<Value>(_ read: () throws -> Value) throws(Failure) -> Value {
        do { return try read() } catch {
            throw Failure(.tokenInvalid, "malformed", "expected a token of this gateway: \(error)")
        }
    }
}
