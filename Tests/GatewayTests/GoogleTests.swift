import Synchronization
import TestSupport
import Testing

struct GoogleTests {
    @Test(arguments: [
        (MockVendors.Fault.status(400), "evidence_invalid", false), (.status(403), "vendor_unavailable", false),
        (.status(429), "vendor_unavailable", false),
        (.status(401), "vendor_unavailable", true), (.status(503), "vendor_unavailable", true),
        (.empty, "vendor_unavailable", true), (.garbage, "vendor_unavailable", true),
    ])
    func googlesFailuresChangeNoFactAndOnlyOutagesAreExcused(fault: MockVendors.Fault, code: String, isOutage: Bool)
        async throws
    {
        try await withPipeline {
            $0.routes = "- {path: /pay, proof: attested, on_outage: forward}"
        } test: { fixture in
            let app = try await fixture.android().enroll()
            let before = try await fixture.details(of: app)
            fixture.mock.with { $0.outages[.decode] = fault }
            #expect(try await fixture.outcome(fixture.android { $0.sendsChain = false }.enrolment()) == code)
            let call = try await app.call(get("/pay"), .attested)
            #expect(isOutage ? call.seen("x-attest-reason") == code : call.outcome == code)
            #expect(try await fixture.details(of: app) == before)
            fixture.clock.advance(.hours(47))
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == (isOutage ? "200" : code))
            #expect(
                try await fixture.outcome(app.renewal(withEvidence: false)) == (isOutage ? "200" : "attestation_stale"))
            fixture.clock.advance(.hours(1))
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == code)
        }
    }

    @Test func aSilentGoogleOpensTheBreakerAndDelaysNoIPhone() async throws {
        try await withGateway { fixture in
            fixture.mock.with { $0.outages[.decode] = .silence }
            var requests: [Request] = []
            for _ in 0..<5 { requests.append(try await fixture.android { $0.sendsChain = false }.enrolment()) }
            let client = fixture.client
            let answered = Collected<String>()
            for request in requests { Task { answered.add(try await client.send(request).outcome) } }
            try await eventually("Google to be called") { fixture.mock.with { $0.calls[.decode] } == 5 }
            #expect(try await fixture.iPhone().enroll().call(get("/a")).status == 200 && answered.items.isEmpty)
            try await eventually("the calls to time out") {
                answered.items == Array(repeating: "vendor_unavailable", count: 5)
            }
            let another = try await fixture.android { $0.sendsChain = false }.enrolment()
            #expect(try await fixture.why(another) == "vendor_unavailable breaker_open")
            #expect(fixture.mock.with { [$0.calls[.decode], $0.calls[.token]] } == [5, 1])
            fixture.mock.with { $0.outages = [:] }
            fixture.clock.advance(.seconds(30))
            #expect(try await fixture.android().enroll().tier == "strong")
        }
    }

    @Test func theAccessTokenIsRenewedEarlyAndOnceAfterA401() async throws {
        try await withPipeline { fixture async throws in
            for (pause, exchanges) in [(0, 1), (3300, 1), (100, 2)] {
                fixture.clock.advance(.seconds(pause))
                #expect(
                    try await fixture.android().enroll().tier == "strong"
                        && fixture.mock.with { $0.calls[.token] } == exchanges
                )
            }
            fixture.mock.with { $0.faults[.decode] = [.status(401)] }
            #expect(
                try await fixture.android().enroll().tier == "strong" && fixture.mock.with { $0.calls[.token] } == 3)
            // A failed early renewal costs nothing while the old token works.
            fixture.mock.with { $0.outages[.token] = .status(500) }
            fixture.clock.advance(.seconds(3400))
            #expect(try await fixture.android().enroll().tier == "strong")
        }
    }

    @Test func credentialsCanComeFromTheMetadataService() async throws {
        try await withPipeline { fixture in
            try await fixture.reload {
                $0.edit = {
                    $0.replacing("google.json", with: "{metadata: true}").replacing(
                        "decode_url", with: "metadata_url: \"\(fixture.vendors)\", decode_url")
                }
            }
            #expect(
                try await fixture.android().enroll().tier == "strong" && fixture.mock.with { $0.calls[.token] } == 1)
        }
    }

    @Test func theRevocationListIsKeptCurrentAndOutlastsARestart() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let both = try await fixture.android().enroll()
            let chainOnly = try await fixture.android { $0.tokens = .none }.enroll()
            fixture.mock.with { $0.revokedSerials = ["0" + simulation.teeBatch.certificate.serialNumber.uppercased()] }
            for (minutes, tier) in [(59, "strong"), (1, "low")] {
                fixture.clock.advance(.minutes(minutes))
                try await fixture.catchUp()
                try await both.renew()
                #expect(both.tier == tier)
            }
            #expect(try await fixture.why(chainOnly.renewal(withEvidence: false)) == "evidence_invalid revoked")
            for fault in [MockVendors.Fault.garbage, .empty, .status(500)] {
                fixture.mock.with { $0.outages[.status] = fault }
                let replica = try await fixture.addGateway()
                let app = SimulatedApp(try SimulatedAndroid(simulation, clock: fixture.clock.read), replica)
                #expect(try await app.enroll().tier == "low")
            }
        }
    }

    @Test func withoutAnyRevocationListNoChainIsJudged() async throws {
        try await withGateway(binary: true) { fixture in
            fixture.mock.with { $0.outages[.status] = .status(503) }
            try await fixture.addGateway()
            #expect(try await fixture.why(fixture.android().enrolment()) == "vendor_unavailable revocation_list")
            #expect(try await fixture.iPhone().enroll().tier == "strong")
        }
    }

    @Test func junkCannotSpendWhatEnrolledInstallsNeed() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.android = ["daily_decodes: 40"]
            $0.top = "trusted_proxies: [127.0.0.1]"
        } test: { fixture in
            let apps = [
                try await fixture.android().enroll(), try await fixture.android { $0.usesStrongBox = true }.enroll(),
            ]
            var outcomes: [String: Int] = [:]
            for number in 0..<60 {
                let junk = try await fixture.android {
                    $0.defect = .badSignature
                    $0.sendsChain = false
                }.enrolment()
                outcomes[
                    try await fixture.outcome(junk.with("X-Forwarded-For", "192.0.2.\(number % 4)")), default: 0] += 1
            }
            #expect(outcomes == ["evidence_invalid": 14, "vendor_unavailable": 26, "rate_limited": 20])
            for _ in 0..<12 { try await fixture.android().enroll() }
            #expect(try await fixture.android { $0.usesStrongBox = true }.enroll().tier == "low")
            func renew(_ index: Int, times: Int) async throws -> [String] {
                var found: [String] = []
                for _ in 0..<times {
                    found.append(
                        try await fixture.outcome(
                            apps[index].renewal(withEvidence: true).with("X-Forwarded-For", "192.0.2.\(index)")))
                }
                return found
            }
            #expect(try await renew(0, times: 11).suffix(2) == ["200", "rate_limited"])
            #expect(try await renew(1, times: 3) == ["200", "200", "vendor_unavailable"])
            try await eventually("the alert") { fixture.alerts(.decodeBudget).count == 1 }
            #expect(
                try await fixture.series(.decodesSpent).first?["value"].int == 40
                    && fixture.mock.with { $0.calls[.decode] } == 40)
            fixture.clock.advance(PacificTime.nextMidnight(after: fixture.clock.now) - fixture.clock.now)
            #expect(try await renew(0, times: 1) == ["200"])
        }
    }

    @Test(arguments: [
        ("2026-01-15T07:59:59Z", "2026-01-15T08:00:00Z"), ("2026-01-15T08:00:00Z", "2026-01-16T08:00:00Z"),
        ("2026-03-08T01:00:00Z", "2026-03-08T08:00:00Z"),
        ("2026-03-08T12:00:00Z", "2026-03-09T07:00:00Z"), ("2026-11-01T01:00:00Z", "2026-11-01T07:00:00Z"),
        ("2026-11-01T07:30:00Z", "2026-11-02T08:00:00Z"),
    ])
    func theBudgetResetsAtMidnightPacificTime(now: String, reset: String) {
        #expect(PacificTime.nextMidnight(after: Timestamp(rfc3339: now)!).description == reset)
    }
}
