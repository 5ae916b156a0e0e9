import Gateway
import Policy

extension FuzzTarget {
    /// One input is read as a key set, as keys in PEM, as the claims of a caller's JWT, and as those of a proof.
    static func credentials(_ simulation: Simulation) throws -> FuzzTarget {
        let policy = try Policy(
            yaml: """
                upstreams: {api: "http://127.0.0.1:9"}
                callers:
                  site: {jwt: {keys: [a.pem], issuer: login, audience: web, claims: {scope: [orders]}}}
                  nested: {jwt: {keys: [a.pem], issuer: login, claims: {azp: web, a.b.c: [d]}}}
                  old: {firebase: {project_number: 1}}
                routes: [{path: /a, callers: [site, nested, old]}]
                """.bytes, path: "policy.yaml"
        ) { _ in nil }
        let rules = policy.callers.flatMap(\.conditions).compactMap {
            if case .jwt(let rule) = $0 { rule } else { nil }
        }
        let key = simulation.sessionKey.p256!
        let modulus = Bytes(repeating: 0xc1, count: 256).base64URL
        let seeds = [
            #"{"keys": [\#(key.jwk.serialized), {"kty": "RSA", "kid": "a", "alg": "PS256", "n": "\#(modulus)", "e": "AQAB"}]}"#,
            #"{"keys": [{"kty": "OKP", "crv": "Ed25519", "use": "sig", "key_ops": ["verify"], "x": "\#("x".sha256.base64URL)"}]}"#,
            PEM.block("PUBLIC KEY", key.der),
            JSON.of(["a": PEM.block("PUBLIC KEY", key.der)]).serialized,
            #"{"keys": [{"kty": "EC", "x5c": ["\#(simulation.googleRoot.certificate.der.base64)"]}]}"#,
            #"{"iss": "login", "azp": "web", "a.b": [{"c": {"d": {"e": 1}}}], "exp": 1790000000}"#,
            #"{"iss": "login", "aud": "web", "sub": "ann", "scope": "a orders", "nbf": 1.7e9, "exp": 1790000000}"#,
            #"{"iss": "https://firebaseappcheck.googleapis.com/1", "aud": ["projects/1"], "sub": "a", "exp": 1790000000}"#,
            #"{"manufacturer": "Google", "model": "Pixel 9", "os_version": 16}"#,
            #"{"jti": "a", "iat": 1, "app_version": 120, "device_token": "AAAA", "epk": \#(key.jwk.serialized)}"#,
        ]
        return FuzzTarget(name: "credentials", seeds: seeds.map(\.bytes)) { bytes in
            try [
                readsAsKeys(bytes), readsAsCallerClaims(bytes, under: rules), readsAsProofClaims(bytes),
                readsAsDevice(bytes),
            ].contains(true)
        }
    }

    private static func readsAsDevice(_ bytes: Bytes) throws -> Bool {
        let device = StatedDevice((try? JSON(parsing: bytes)) ?? .null)
        let texts = StatedDevice.facts.compactMap { device[$0] }
        try require(texts.allSatisfy { $0.utf8.count <= 72 && $0 == $0.printable }, "a stated text is unbounded")
        return !texts.isEmpty
    }

    private static func jwt(claims: Bytes, algorithm: String) -> ByteSlice {
        let header = #"{"alg": "\#(algorithm)", "typ": "JWT", "kid": "a"}"#
        return "\(header.base64URL).\(claims.base64URL).\(Bytes(repeating: 7, count: 64).base64URL)".slice
    }

    private static func readsAsKeys(_ bytes: Bytes) throws -> Bool {
        guard let keys = ((try? KeySet(json: bytes)) ?? (try? KeySet(pem: bytes.text)))?.keys
        else { return false }
        for algorithm in ["none", "HS256", "ES256"] {
            let forged = try JWS(jwt(claims: "{}".bytes, algorithm: algorithm))
            try require(!keys[0].verifies(forged, algorithm: algorithm), "a made-up signature holds")
        }
        return true
    }

    private static func readsAsCallerClaims(_ bytes: Bytes, under rules: [JWTRule]) throws -> Bool {
        if let padded = try? JWS(padded: bytes.slice) {
            try require(bytes.starts(with: padded.signingInput), "a padded JWT is checked over other bytes")
        }
        guard let token = try? UncheckedJWT(jwt(claims: bytes, algorithm: "RS256")) else { return false }
        for rule in rules {
            guard let expires = try? token.checkClaims(by: rule, at: now) else { continue }
            try require(now < expires, "an expired JWT holds")
            try require(try JSON(parsing: bytes)["iss"].string == rule.issuers[0], "another issuer's JWT holds")
            return true
        }
        return false
    }

    private static func readsAsProofClaims(_ bytes: Bytes) throws -> Bool {
        guard let claims = try? ProofClaims(JSON(parsing: bytes)) else { return false }
        try require(claims.appVersion?.isHeaderValue != false, "the version could break out of a header")
        if let key = P256PublicKey(jwk: claims.ephemeralKey) {
            let seal = try? JWE.encrypt(Bytes(repeating: 1, count: 32), to: key)
            try require((seal != nil) == key.isOnCurve, "a seal must go to points on the curve, and only to them")
        }
        return true
    }
}
