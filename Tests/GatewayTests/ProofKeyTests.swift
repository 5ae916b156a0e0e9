import TestSupport
import Testing

/// What is remembered from one proof to the next must never vouch for another key or URL.
struct ProofKeyTests {
    @Test func aVerifierThatIsReusedKeepsNoEarlierKey() throws {
        let keys = try (0..<2).map { _ in try PrivateKey(generating: .p256) }
        let signatures = try keys.map { try ECDSASignature.raw(fromDER: $0.sign("text")) }
        let offCurve = P256PublicKey(point: [4] + keys[0].p256!.x + keys[0].p256!.x)!
        let verifier = AnyP256Verifier()
        var random = Seeded(1)
        for _ in 0..<100 {
            let (signer, named) = (Int.random(in: 0...1, using: &random), Int.random(in: 0...2, using: &random))
            let key = named == 2 ? offCurve : keys[named].p256!
            #expect(verifier.verifies(raw: signatures[signer], over: "text".slice, by: key) == (signer == named))
        }
    }

    /// Long enough for the key to be imported on the way.
    @Test func aRememberedKeyChecksEverySignature() async throws {
        try await withPipeline { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            let thief = try await fixture.iPhone().enroll()
            for _ in 0..<20 {
                #expect(try await thief.call(get("/a")).status == 200)
                let proof = try await JWS(app.sign(get("/a")).head.headers["dpop"]!)
                let forged = try JWS.sign(
                    header: proof.header(), payload: proof.payload(), with: thief.device.sessionKey)
                #expect(try await fixture.outcome(app.sign(get("/a")).with("DPoP", forged)) == "proof_invalid")
                for _ in 0..<2 { #expect(try await app.call(get("/a")).status == 200) }
            }
            thief.token = app.token
            #expect(try await fixture.why(thief.sign(get("/a"))) == "proof_invalid wrong_key")
        }
    }

    @Test func aPublicURLIsTakenInEachSpellingAndNoOther() {
        let request = RequestHead(method: "GET", target: "/a?b".slice, headers: Headers([("Host", "inner")]))
        let urls = PublicURLs([HTTPURL("https://api.test/v1/")!, HTTPURL("http://old.test:81")!])
        let expected = ExpectedURL(for: request, publicURLs: urls)
        for htu in [
            "https://api.test/v1/a", "https://api.test:443/v1/a", "HTTPS://API.test/v1/a", "http://old.test:81/a",
        ] {
            #expect(expected.matches(htu), "\(htu)")
        }
        for htu in ["https://inner/a", "https://api.test/a", "http://api.test/v1/a", "http://old.test/a", "/a", ""] {
            #expect(!expected.matches(htu), "\(htu)")
        }
    }
}
