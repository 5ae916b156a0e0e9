import TestSupport
import Testing

struct OutageTests {
    private let routes = """
        - {path: /public, proof: none}
        - {path: /observed, mode: observe}
        - {path: /lenient, on_outage: forward}
        - {path: /token, proof: token}
        - {path: /**}
        """

    @Test func anOutageIsNeverAVerdictAndExcusesOnlyWhatItPrevents() async throws {
        try await withGateway {
            $0.store = .redis
            $0.routes = routes
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            let rooted = try await fixture.android { $0.root() }.enroll()
            let renewal = try await app.renewal(withEvidence: false)
            fixture.redis?.freeze(true)
            let refusal = try await app.call(get("/a"))
            #expect(refusal.outcome == "store_unavailable" && refusal.headers["retry-after"] != nil)
            try await eventually("token routes to close") {
                try await app.call(get("/token"), .token).outcome == "store_unavailable"
            }
            #expect(
                try await [
                    fixture.outcome(renewal), fixture.outcome(get("/public")), fixture.admin("GET", "/readyz").outcome,
                ] == [
                    "store_unavailable", "200", "200",
                ])
            for path in ["/observed", "/lenient"] {
                #expect(try await app.call(get(path)).seen("x-attest-reason") == "store_unavailable")
            }
            #expect(
                try await [
                    rooted.call(get("/lenient")).outcome, app.call(get("/lenient"), .dpop).outcome,
                    fixture.outcome(get("/lenient")),
                ] == ["tier_insufficient", "proof_missing", "credentials_missing"])
            #expect(
                try await fixture.outcome(app.sign(get("/lenient"), claims: .of(["rh": "AA"]))) == "request_mismatch")
            fixture.redis?.freeze(false)
            try await eventually("recovery") { try await app.call(get("/a")).outcome == "200" }
        }
    }

    @Test func afterARestartTheFleetRenewsSpreadOutAndWithoutAVendor() async throws {
        try await withGateway {
            $0.store = .redis
            $0.routes = routes
            $0.limits = "renewals: 20/m"
        } test: { fixture in
            var apps: [SimulatedApp] = []
            for _ in 0..<21 { apps.append(try await fixture.android().enroll()) }
            try await fixture.redis?.cli("save")
            let replay = try await apps[0].sign(get("/a"))
            let renewal = try await apps[0].renewal(withEvidence: false)
            #expect(try await fixture.outcome(replay) == "200")
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            try await eventually("the new epoch") { try await fixture.series(.epochChanges).first?["value"].int == 1 }
            try await eventually("the store") { try await fixture.outcome(replay) == "token_expired" }
            try await eventually("token routes") {
                try await apps[0].call(get("/token"), .token).outcome == "token_expired"
            }
            #expect(
                try await fixture.outcome(renewal) == "challenge_invalid"
                    && fixture.arrivals.items.count { $0.head.target.text == "/a" } == 1)
            for app in apps.dropLast() { try await app.renew() }
            let paced = await #expect(throws: SimulatedApp.Refused.self) { try await apps[20].renew() }
            #expect(
                paced?.description == "rate_limited" && Set(apps.map { $0.claims["exp"].int }).count > 10
                    && fixture.mock.with { $0.calls[.decode] } == 21)
        }
    }
}
