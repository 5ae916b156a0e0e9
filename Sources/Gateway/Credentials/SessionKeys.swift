import Policy
import Primitives

/// A token whose signature holds.
final class Token {
    let subject: Subject
    /// The thumbprint of the session key.
    let keyThumbprint: String
    let expires: Timestamp
    let epoch: String
    /// What a proof's `ath` must be.
    let hash: String

    fileprivate init(subject: Subject, keyThumbprint: String, expires: Timestamp, epoch: String, hash: String) {
        self.subject = subject
        self.keyThumbprint = keyThumbprint
        self.expires = expires
        self.epoch = epoch
        self.hash = hash
    }
}

/// The keys of the gateway's tokens. The first signs; all verify.
struct SessionKeys: Sendable {
    static let maximumTokenSize: Int = 2048

    let publicKeys: [P256PublicKey]
    private let signer: PrivateKey
    private let ids: [String]

    /// All must be P-256 keys.
    init(signer: PrivateKey, others: [PrivateKey]) {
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
        _ subject: Subject, issuer: String, expires: Timestamp, binding: (keyThumbprint: String, epoch: String)?
    ) throws -> String {
        try JWS.sign(
            header: .of(["alg": "ES256", "typ": "JWT", "kid": ids[0]]),
            payload: .of([
                "iss": issuer, "aud": subject.app, "sub": subject.id, "iat": subject.statedAt.seconds,
                "exp": expires.seconds,
                "cnf": binding.map { JSON.of(["jkt": $0.keyThumbprint]) }, "platform": subject.platform.rawValue,
                "tier": subject.tier, "epoch": binding?.epoch, "attested_at": subject.attestedAt.seconds,
                "app_version": subject.version, "play": subject.isWithoutPlay ? false : nil,
            ]), with: signer)
    }

    /// Checks the signature, and nothing that depends on the time or the store.
    func verify(_ compact: ByteSlice) throws -> Token {
        do {
            guard compact.count <= Self.maximumTokenSize else { throw Malformed("it is too long") }
            let jws = try JWS(compact)
            guard let index = try jws.header()["kid"].string.flatMap(ids.firstIndex) else {
                throw Refusal(
                    .tokenInvalid, "unknown_key", "expected a token signed by one of the keys \(ids), saw another")
            }
            guard P256Verifier(publicKeys[index]).map(jws.isSigned) == true else {
                throw Refusal(
                    .tokenInvalid, "bad_signature", "expected the signature of key \(ids[index]), saw another")
            }
            return try Self.token(from: jws.payload(), hash: compact.sha256.base64URL)
        } catch let error as Malformed {
            throw Refusal(.tokenInvalid, "malformed", "expected a token of this gateway: \(error)")
        }
    }

    private static func token(from claims: JSON, hash: String) throws -> Token {
        guard let id = claims["sub"].string, let app = claims["aud"].string, let tier = claims["tier"].string,
            let platform = claims["platform"].string.flatMap(Platform.init), let issued = claims["iat"].int,
            let expires = claims["exp"].int, let thumbprint = claims["cnf"]["jkt"].string,
            let epoch = claims["epoch"].string
        else { throw Malformed("a claim is missing") }
        let subject = Subject(
            id: id, app: app, platform: platform, tier: tier,
            attestedAt: Timestamp(seconds: claims["attested_at"].int ?? 0),
            version: claims["app_version"].string, isWithoutPlay: claims["play"].bool == false,
            statedAt: Timestamp(seconds: issued))
        return Token(
            subject: subject, keyThumbprint: thumbprint, expires: Timestamp(seconds: expires), epoch: epoch, hash: hash)
    }
}
