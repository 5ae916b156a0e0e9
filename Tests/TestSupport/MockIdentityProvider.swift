import Primitives

/// Issues JWTs as a login service or Firebase App Check does, under an RSA key of its own.
package final class MockIdentityProvider: Sendable {
    private let key: PrivateKey
    private let keyID: String
    /// The key set that a gateway would fetch.
    package let jwks: JSON

    package init() throws {
        key = try PrivateKey(generating: .rsa2048)
        keyID = key.publicDER.sha256.prefix(8).hex
        let bits = try BER(decoding: key.publicDER).children(atLeast: 2)[1].bits()
        let numbers = try BER(decoding: bits).children(atLeast: 2).map { $0.content.drop { $0 == 0 }.base64URL }
        let jwk = JSON.of(["kty": "RSA", "use": "sig", "alg": "RS256", "kid": keyID, "n": numbers[0], "e": numbers[1]])
        jwks = .of(["keys": [jwk]])
    }

    /// A token signed with RS256. The members of `header` replace the usual ones, and a null removes one.
    package func token(claims: JSON, header: JSON = .object([])) throws -> String {
        let whole = JSON.of(["alg": "RS256", "kid": keyID, "typ": "JWT"]).adding(header)
        return try JWS.sign(header: whole, payload: claims, with: key)
    }

    /// An App Check token for the Firebase app ID `app`, good for an hour from `time`.
    package func appCheckToken(project: Int, app: String, at time: Timestamp) throws -> String {
        try token(
            claims: .of([
                "iss": "https://firebaseappcheck.googleapis.com/\(project)",
                "aud": ["projects/\(project)", "projects/example"], "sub": app, "iat": time.seconds,
                "exp": time.seconds + 3600, "jti": Bytes.random(16).base64URL,
            ]))
    }
}
