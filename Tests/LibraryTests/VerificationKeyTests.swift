import Primitives
import Simulator
import TestSupport
import Testing

/// The other algorithms are checked against PyJWT's tokens, in Tests/Interop/test_login_services.py.
struct VerificationKeyTests {
    private let provider: MockIdentityProvider
    private let jwk: JSON

    init() throws {
        provider = try MockIdentityProvider()
        jwk = try #require(provider.jwks["keys"].array?.first)
    }

    private func keys(_ jwks: [JSON]) throws -> [VerificationKey] {
        try KeySet(json: JSON.of(["keys": jwks]).encoded).keys
    }

    private func changed(_ name: String, to value: JSON) -> JSON {
        var copy = jwk
        copy[name] = value
        return copy
    }

    @Test func aKeyAnswersOnlyToItsOwnAlgorithm() throws {
        let token = try JWS(provider.token(claims: .of(["sub": "ann"])))
        let key = try keys([jwk])[0]
        #expect(try key.id == token.uncheckedHeader()["kid"].string && key.verifies(token, algorithm: "RS256"))
        for algorithm in ["PS256", "ES256", "EdDSA", "HS256", "none", "rs256"] {
            #expect(!key.verifies(token, algorithm: algorithm))
        }
        #expect(try keys([changed("alg", to: .null)])[0].verifies(token, algorithm: "RS256"))
        #expect(try !keys([changed("alg", to: .string("PS256"))])[0].verifies(token, algorithm: "RS256"))
        #expect(try !key.verifies(JWS(MockIdentityProvider().token(claims: .object([]))), algorithm: "RS256"))
    }

    @Test func unusableKeysAreSkipped() throws {
        let unusable = [
            changed("use", to: .string("enc")), changed("key_ops", to: ["encrypt"].json),
            changed("alg", to: .string("ES256")), changed("d", to: .string("AQAB")), changed("e", to: .string("AQ")),
            changed("e", to: .string(Bytes(repeating: 1, count: 9).base64URL)), changed("kty", to: .string("oct")),
            changed("n", to: .string(Bytes(repeating: 255, count: 255).base64URL)),
            changed("n", to: .string(Bytes(repeating: 255, count: 1025).base64URL)), .int(1),
            try #require(P256PublicKey(point: Bytes(repeating: 4, count: 65))).jwk,
        ]
        #expect(try keys(unusable + [jwk]).count == 1)
        #expect(throws: Malformed.self) { try keys(unusable) }
        #expect(try keys(Array(repeating: jwk, count: 100)).count == 100)
        #expect(throws: Malformed("the key set has more than 100 keys")) { try keys(Array(repeating: jwk, count: 101)) }
    }

    @Test func pemHoldsPublicKeysAlone() throws {
        let key = try PrivateKey()
        let token = try JWS(JWS.sign(header: .of(["alg": "ES256"]), payload: .object([]), with: key))
        #expect(
            try KeySet(pem: PEM.block("PUBLIC KEY", key.publicDER)).keys[0].verifies(
                token, algorithm: "ES256"))
        #expect(throws: Malformed("there is no PEM public key or certificate")) {
            try KeySet(pem: key.pem)
        }
        let other = try PEM.block("PUBLIC KEY", PrivateKey(generating: .p384).publicDER)
        #expect(try KeySet(pem: other).keys.map(\.algorithms) == [[.es384]])
    }

    @Test func aCoordinateIsANumberOfAnyLength() throws {
        var key = try PrivateKey()
        while key.p256?.x[0] != 0 { key = try PrivateKey() }
        let point = try #require(key.p256)
        let token = try JWS(JWS.sign(header: .of(["alg": "ES256"]), payload: .object([]), with: key))
        var written = point.jwk
        for x in [Bytes(point.x.dropFirst()), [0] + point.x] {
            written["x"] = x.base64URL.json
            #expect(try keys([written])[0].verifies(token, algorithm: "ES256"))
        }
        written["x"] = ([1] + point.x).base64URL.json
        #expect(throws: Malformed.self) { try keys([written]) }
    }

    @Test func aCriticalExtensionIsRefusedWhateverTheAlgorithm() throws {
        let token = try JWS(provider.token(claims: .object([]), header: .of(["crit": ["b64"]])))
        #expect(throws: Malformed("the header names a critical extension")) { try token.uncheckedHeader() }
    }
}
