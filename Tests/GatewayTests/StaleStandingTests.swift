import TestSupport
import Testing

struct StaleStandingTests {
    @Test func neitherANewChainNorAGrantRevivesAnOldVerdict() async throws {
        try await withPipeline {
            $0.routes = "- {path: /up, tier: low, grants: true, rate_limit: {low: 1/m}}"
        } test: { fixture in
            let app = try await fixture.android().enroll()
            fixture.clock.advance(.days(2))
            app.android.tokens = .none
            try await app.enroll()
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "attestation_stale")
            try await app.obtainToken(by: app.renewal(withEvidence: false).with("X-Attest-Unavailable", "-3"))
            let grant = try await app.call(Request(post: "/attest/v1/grant", .of(["method": "GET", "target": "/up"])))
            let upload = get("/up", ("X-Attest-Grant", grant.json["grant"].string!))

            // Being told to wait does not cost the grant its one use.
            #expect(try await [app.call(get("/up")).outcome, fixture.outcome(upload)] == ["200", "rate_limited"])
            fixture.clock.advance(.minutes(1))
            #expect(try await fixture.client.send(upload).seen("x-attest-tier") == "low")
        }
    }

    @Test func enrollingOnAChainAloneIsJudgedWithoutTheOldVerdict() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.android().enroll()
            fixture.clock.advance(.days(2))
            app.android.tokens = .none
            #expect(try await app.enroll().tier == "low")
        }
    }

    @Test func aFirstVerdictThatAnOutagePreventsIsNotALowTier() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.android { $0.tokens = .none }.enroll()
            app.android.tokens = .standard
            fixture.mock.with { $0.outages[.decode] = .status(503) }
            try await app.renew(withEvidence: true)
            #expect(try await app.outcomes("/a") == ["vendor_unavailable"])
        }
    }

    @Test func aVendorsOutageDoesNotLiftARateLimit() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, on_outage: forward, rate_limit: 1/m}"
        } test: { fixture in
            let app = try await fixture.android().enroll()
            fixture.mock.with { $0.outages[.decode] = .status(503) }
            #expect(
                try await [app.call(get("/a"), .attested).outcome, app.call(get("/a"), .attested).outcome] == [
                    "200", "rate_limited",
                ])
        }
    }
}
