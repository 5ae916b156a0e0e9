import TestSupport
import Testing

struct GrantTests {
    private let routes = "- {path: /up/*, grants: {max_lifetime: 2h, max_uses: 2}}\n- {path: /**}"

    private func grant(
        _ app: SimulatedApp, _ target: String = "/up/a?v=1", _ more: JSON = .of(["uses": 9]),
        level: SimulatedApp.Level = .signed
    ) async throws -> Response {
        try await app.call(
            Request(
                post: "/attest/v1/grant",
                .object(JSON.of(["method": "PUT", "target": target]).members! + more.members!)), level)
    }

    private func upload(_ grant: Response, _ target: String = "/up/a?v=1", method: String = "PUT", body: Bytes = [1])
        -> Request
    {
        Request(method, target, headers: [("X-Attest-Grant", grant.json["grant"].string ?? "")], body: body)
    }

    /// A request holds the configuration that it began with, so one that is never freed shows here.
    @Test func noKindOfRequestOutlivesItsAnswer() async throws {
        try await withPipeline {
            $0.routes = routes
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            weak let used = fixture.runtimes[0].configuration.snapshot
            let app = try await fixture.android().enroll()
            let signer = try fixture.iPhone()
            try await signer.enrollForSignedRequests()
            var requests = [upload(try await grant(app)), try signer.assert(get("/a"), at: fixture.clock.now)]
            for level in SimulatedApp.Level.allCases { requests.append(try await app.sign(get("/a"), level)) }
            for request in requests { _ = try await fixture.client.send(request) }
            #expect(fixture.arrivals.items.count == 4 && used != nil)
            try await fixture.reload()
            try await eventually("the old configuration to be freed") { used == nil }
        }
    }

    @Test func aGrantWhoseUsesWereLostIsNotUsedAgain() async throws {
        try await withGateway {
            $0.store = .redis
            $0.routes = routes
        } test: { fixture in
            let request = upload(try await grant(fixture.iPhone().enroll(), "/up/a?v=1", .of(["uses": 1])))
            try await fixture.redis?.cli("save")
            #expect(try await fixture.outcome(request) == "200")
            fixture.clock.advance(.seconds(1))
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            var why = ""
            try await eventually("the store") {
                why = try await fixture.why(request)
                return !why.hasPrefix("store_unavailable")
            }
            #expect(why == "grant_invalid epoch")
        }
    }

    @Test(arguments: StoreKind.allCases) func aGrantPassesLaterForItsOwnRequestAndUses(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.routes = routes
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            let first = try await grant(app)
            let expiring = try await grant(app, "/up/a?v=1", .of(["expires_in": 60]))
            let ended = try await grant(app)
            #expect(first.json["uses"].int == 2 && first.json["expires_in"].int == 7200)
            #expect(
                try await [grant(app, "/a").outcome, grant(app, level: .dpop).outcome, grant(app, "up").outcome] == [
                    "grant_not_allowed", "proof_missing", "request_malformed",
                ])
            #expect(try await grant(fixture.android { $0.root() }.enroll()).outcome == "tier_insufficient")
            fixture.clock.advance(.hours(1))
            for (request, code) in [
                (upload(first, "/up/b?v=1"), "grant_invalid"), (upload(first, "/up/a"), "grant_invalid"),
                (upload(first, method: "DELETE"), "grant_invalid"), (upload(first, "/a"), "grant_not_allowed"),
                (upload(expiring), "grant_invalid"),
            ] {
                #expect(try await fixture.outcome(request) == code)
            }
            let response = try await fixture.client.send(upload(first))
            #expect(
                response.seen("x-attest-proof") == "grant" && response.seen("x-attest-install") == app.installID
                    && response.seen("x-attest-grant") == nil)
            #expect(
                try await [fixture.outcome(upload(first)), fixture.outcome(upload(first))] == ["200", "grant_invalid"])
            _ = try await fixture.admin("POST", "/api/installs/\(app.installID)/revoke")
            #expect(try await fixture.outcome(upload(ended)) == "install_revoked")
        }
    }

    @Test(arguments: [0, 10, 3_000_000]) func aBodyThatMissesItsHashNeverArrivesComplete(size: Int) async throws {
        try await withPipeline {
            $0.routes = routes
        } test: { fixture in
            let body = Bytes.random(size + 1)
            let made = try await grant(
                fixture.iPhone().enroll(), "/up/a?v=1", .of(["uses": 2, "body_sha256": body.sha256.base64]))
            #expect(try await fixture.outcome(upload(made, body: Bytes(body.dropLast()))) == "request_mismatch")
            #expect(
                try await fixture.outcome(upload(made, body: body)) == "200"
                    && fixture.arrivals.items.map(\.body) == [body])
        }
    }
}
