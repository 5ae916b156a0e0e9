import TestSupport
import Testing

/// Google's bad day is not the phone's.
struct PendingVerdictTests {
    private let waiting = "vendor_unavailable"

    @Test(arguments: [503, 429]) func aTrustedChainEnrolsAndRisesLater(status: Int) async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            fixture.mock.with { $0.outages[.decode] = .status(status) }
            let reply = try await fixture.client.send(fixture.android().enrolment()).json
            #expect(reply["verdict_pending"].bool == true && reply["expires_in"].int == 120)
            let app = try await fixture.android().enroll()
            try await app.renew()
            try await app.renew(withEvidence: true)
            #expect(
                try await app.outcomes("/low/a", "/a", "/forward", "/step") == [
                    "200", waiting, waiting, "step_up_required",
                ])
            #expect(try await app.call(get("/forward/attested"), .attested).outcome == waiting)
            #expect(try await fixture.explanation(of: app, at: "/a") == waiting)
            #expect(
                try await fixture.logLine(of: app.call(get("/a")))["detail"].string?.contains(
                    status == 429 ? "google_429" : "google_5xx") == true)
            // No verdict would lock this one's bootloader.
            #expect(try await fixture.android { $0.root() }.enroll().outcomes("/a") == ["tier_insufficient"])
            #expect(try await fixture.outcome(fixture.android { $0.sendsChain = false }.enrolment()) == waiting)

            fixture.mock.with { $0.outages = [:] }
            fixture.clock.advance(.seconds(90))
            #expect(try await fixture.why(app.renewal(withEvidence: false)) == "attestation_stale verdict_pending")
            #expect(try await app.call(get("/attested/a"), .attested).status == 200)
            #expect(try await app.outcomes("/a") == ["token_expired"])
            try await app.renew()
            #expect(app.tier == "strong" && app.claims["verdict_pending"] == .null)
        }
    }

    @Test func aTokenThatIsNotReadMakesNoEvidenceYoungerAndPendsADayAtMost() async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            fixture.mock.with { $0.outages[.decode] = .status(503) }
            let app = try await fixture.android().enroll()
            // Google gives this one no token at all.
            let other = try fixture.android { $0.tokens = .none }
            try await other.obtainToken(by: other.enrolment().with("X-Attest-Unavailable", "play"))
            #expect(try await other.outcomes("/a") == [waiting])
            fixture.clock.advance(.hours(24))
            try await app.renew(withEvidence: true)
            try await other.renew()
            #expect(
                try await app.outcomes("/fresh") + other.outcomes("/a") == ["attestation_stale", "tier_insufficient"])
        }
    }

    @Test func oneKeysInstallsLeaveQuotaForTheOthers() async throws {
        try await withPipeline {
            $0.android = ["daily_decodes: 60"]
        } test: { fixture in
            var apps: [SimulatedApp] = []
            for number in 0..<30 {
                apps.append(try fixture.android())
                apps[number].client = try await fixture.client(at: "192.0.2.\(number)")
                try await apps[number].enroll()
            }
            #expect(apps.count { $0.tier == "strong" } == 21 && apps.count { $0.tier == "low" } == 9)
            for app in apps + apps { _ = try await app.call(get("/attested/a"), .attested) }
            #expect(fixture.mock.with { $0.calls[.decode] } == 48)
            let other = try await fixture.android { $0.usesStrongBox = true }.enroll()
            #expect(try await other.call(get("/attested/a"), .attested).seen("x-attest-tier") == "strong")
        }
    }
}
