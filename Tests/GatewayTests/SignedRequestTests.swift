import Synchronization
import TestSupport
import Testing

struct SignedRequestTests {
    @Test(arguments: StoreKind.allCases) func anAppThatSignsEveryRequestEnrolsAndCalls(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.apple = ["signed_requests: true", "counter_window: 4"]
        } test: { fixture in
            let app = try fixture.iPhone()
            let now = fixture.clock.now
            let upload = Request("POST", "/a?b=c", body: [0xff, 0, 0xfe, 0x7c])
            #expect(try await fixture.outcome(app.assert(upload, at: now)) == "install_unknown")
            try await app.enrollForSignedRequests()
            #expect(app.installID == app.iPhone.keyID.base64)

            let first = try app.assert(upload, at: now)
            let second = try app.assert(upload, at: now)
            let response = try await fixture.client.send(second)
            #expect(
                try response.seen("x-attest-proof") == "signed"
                    && JWS(response.seen("x-attest-token")!).payload()["tier"].string == "strong")
            #expect(try await [fixture.outcome(first), fixture.outcome(first)] == ["200", "counter_stale"])
            var changed = try app.assert(upload, at: now)
            changed.body[0] = 0xfd
            let cases: [(Request, String)] = [
                (changed, "evidence_invalid"), (try app.assert(upload, at: now - .minutes(6)), "timestamp_stale"),
                (try app.assert(upload, at: now + .minutes(6)), "timestamp_stale"),
                (try app.assert(get("/a|b"), at: now), "request_malformed"),
                (try app.assert(upload, at: now, pathOnly: true), "evidence_invalid"),
                (try app.assert(get("/attested/a"), at: now), "evidence_required"),
                (first.with("X-Signature", nil), "proof_missing"), (first.with("X-Timestamp", "now"), "proof_invalid"),
            ]
            for (request, code) in cases { #expect(try await fixture.outcome(request) == code) }
            app.iPhone.category = 3
            #expect(try await fixture.outcome(app.assert(upload, at: now)) == "tier_insufficient")

            app.iPhone.category = 4
            try await fixture.reload { $0.apple = ["signed_requests: {query: false}"] }
            #expect(try await fixture.outcome(app.assert(upload, at: now, pathOnly: true)) == "200")
            try await fixture.reload { $0.apple = [] }
            #expect(
                try await [
                    fixture.outcome(app.assert(upload, at: now)),
                    fixture.outcome(Request("POST", "/apple/attest-init")),
                ] == ["credentials_missing", "credentials_missing"])
        }
    }

    @Test func aSessionIDEnrolsOnce() async throws {
        try await withPipeline {
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            let session = try await fixture.client.send(Request("POST", "/apple/attest-init")).json
            let attestation = try fixture.iPhone().iPhone.attest(clientDataHash: session["nonce"].string!.sha256)
            let request = Request(
                post: "/apple/attest", .of(["sessionId": session["sessionId"], "attestation": attestation.base64]))
            let outcomes = try await [fixture.outcome(request), fixture.outcome(request)]
            #expect(outcomes == ["200", "challenge_invalid"])
        }
    }

    @Test func aRequestFromBeforeCountersWereLostCannotBeReplayed() async throws {
        try await withGateway {
            $0.store = .redis
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            let app = try fixture.iPhone()
            try await app.enrollForSignedRequests()
            try await fixture.redis?.cli("save")
            let request = try app.assert(get("/a"), at: fixture.clock.now)
            #expect(try await fixture.outcome(request) == "200")
            fixture.clock.advance(.seconds(1))
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            try await eventually("the store") { try await fixture.outcome(request) == "timestamp_stale" }
            try await eventually("every loop") {
                try await fixture.outcome(app.assert(get("/a"), at: fixture.clock.now)) == "200"
            }
            #expect(fixture.arrivals.items.count == 2)
        }
    }
}
