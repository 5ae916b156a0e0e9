import TestSupport
import Testing

struct UpstreamKeyTests {
    @Test func anUpstreamKeySignsForTheAPIAndOpensNothing() async throws {
        try await withPipeline {
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            let key = try PrivateKey(generating: .p256)
            try fixture.scratch.write("upstream.pem", key.pem)
            try await fixture.reload { $0.session += ", upstream_keys: [upstream.pem, session.pem]" }
            let published = try await fixture.client.send(get("/attest/v1/jwks.json")).json["keys"].array ?? []
            try #require(published.count == 2 && P256PublicKey(jwk: published[1]) == key.p256)

            let signer = try fixture.iPhone()
            try await signer.enrollForSignedRequests()
            let call = try await fixture.client.send(signer.assert(get("/a"), at: fixture.clock.now))
            let token = try JWS(call.seen("x-attest-token") ?? "")
            #expect(try token.header()["kid"] == published[1]["kid"])
            #expect(key.p256.flatMap(P256Verifier.init).map(token.isSigned) == true)

            let app = try await fixture.iPhone().enroll()
            #expect(try JWS(app.token).header()["kid"] == published[0]["kid"])
            let forged = try JWS.sign(header: token.header(), payload: app.claims, with: key)
            #expect(try await fixture.why(get("/token/a", ("X-Attest-Token", forged))) == "token_invalid unknown_key")
        }
    }
}
