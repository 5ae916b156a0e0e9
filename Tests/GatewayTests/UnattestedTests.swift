import TestSupport
import Testing

struct UnattestedTests {
    @Test func itIsOfferedAndTakenOnlyWhileThePolicySaysSo() async throws {
        try await withPipeline { fixture in
            func offer(to app: String?, for purpose: String = "enroll") async throws -> String? {
                let request = Request(post: "/attest/v1/challenge", .of(["purpose": purpose, "app": app]))
                return try await fixture.client.send(request).json["unattested"].string
            }
            let app = try fixture.unattested()
            #expect(try await offer(to: Simulation.package) == nil)
            #expect(try await fixture.why(app.enrolment()) == "evidence_invalid unattested_off")

            try await fixture.reload { $0.openWaysIn() }
            for name in [Simulation.package, "shop", nil] { #expect(try await offer(to: name) == "shop") }
            #expect(try await [offer(to: "com.example.other"), offer(to: "shop", for: "request")] == [nil, nil])
            let enrolment = try await app.enrolment()
            try await app.obtainToken(by: enrolment)
            #expect(try await fixture.outcome(enrolment) == "challenge_invalid")
            try await app.renew()
            let reply = try await app.call(get("/login"))
            #expect(
                ["install", "platform", "tier"].map { reply.seen("x-attest-" + $0) } == [
                    app.device.thumbprint, "unattested", "unproven",
                ])
            #expect(app.claims["attested_at"].int == 0)
            #expect(try await app.call(get("/login"), .attested).outcome == "evidence_invalid")

            try await fixture.reload { $0.unattested = false }
            #expect(try await app.outcomes("/login") == ["token_invalid"])
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "install_unknown")
        }
    }

    @Test func noOtherTierAndNoOverrideAdmitsIt() async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            let app = try await fixture.unattested().enroll()
            try await fixture.post("/api/override", .of(["relax": "tiers", "for": "1h"]))
            #expect(try await Set(app.outcomes("/a", "/low/a", "/debug/a")) == ["tier_insufficient"])
        }
    }

    @Test func itShedsNoRevocationOrBanAndOverwritesNoRecord() async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            let phone = try await fixture.android().enroll()
            let (twin, before) = (
                try fixture.unattested(key: phone.device.sessionKey), try await fixture.details(of: phone)
            )
            #expect(try await fixture.why(twin.enrolment()) == "app_mismatch key_in_use")
            #expect(try await fixture.details(of: phone) == before)
            try await fixture.post("/api/installs/\(phone.installID)/revoke")
            #expect(try await fixture.outcome(twin.enrolment()) == "install_revoked")

            try await fixture.post("/api/users/ann/ban")
            let app = try await fixture.unattested().enroll()
            let login = try await app.call(get("/login", ("X-Sample-User", "ann"), ("X-Sample-Step-Up", "600")))
            #expect(try await [login.outcome] + app.outcomes("/pay") == ["user_banned", "user_banned"])
        }
    }

    @Test(arguments: StoreKind.allCases) func aFloodHasItsOwnLimitsAndHoldsUpNoPhone(store: StoreKind) async throws {
        try await withPipeline {
            $0.openWaysIn()
            $0.store = store
            $0.limits = "enrollments: 60/h, per_address: 5/h, unattested: 25/24h"
        } test: { fixture async throws in
            func flood(from address: String) async throws -> Int {
                var enrolled = 0
                for _ in 0..<25 {
                    let app = try fixture.unattested()
                    app.client = try await fixture.client(at: address)
                    let outcome = try await app.client.send(app.enrolment()).outcome
                    if outcome == "200" { enrolled += 1 } else { #expect(outcome == "rate_limited") }
                }
                return enrolled
            }
            #expect(
                try await [
                    flood(from: "127.0.0.1"), flood(from: "192.0.2.1"), flood(from: "192.0.2.2"),
                    flood(from: "192.0.3.1"),
                ] == [10, 10, 0, 5])
            let junk = Request(post: "/attest/v1/enroll", .of(["platform": "unattested", "app": "shop"]))
            var outcomes: [String] = []
            for _ in 0..<6 { outcomes.append(try await fixture.client(at: "192.0.4.1").send(junk).outcome) }
            #expect(outcomes.suffix(2) == ["proof_missing", "rate_limited"])
            for _ in 0..<5 { #expect(try await fixture.iPhone().enroll().tier == "strong") }
        }
    }

    @Test func allOfThemShareAPaceForEnrolmentsRenewalsAndProofs() async throws {
        try await withPipeline {
            $0.openWaysIn()
            $0.limits = "enrollments: 202/h, renewals: 10/h, proofs_per_install: 1/h"
        } test: { fixture in
            var apps: [SimulatedApp] = []
            for _ in 0..<101 { apps.append(try await fixture.unattested().enroll()) }
            #expect(try await fixture.why(fixture.unattested().enrolment()) == "rate_limited unattested")
            for app in apps.prefix(100) { #expect(try await app.outcomes("/login") == ["200"]) }
            #expect(try await apps[100].outcomes("/login") == ["rate_limited"])
            for app in apps.prefix(2) { try await app.renew() }
            #expect(try await fixture.why(apps[2].renewal(withEvidence: false)) == "rate_limited unattested")
            let phone = try await fixture.iPhone().enroll()
            try await phone.renew()
            #expect(try await phone.outcomes("/a") == ["200"])
        }
    }

    @Test func onlyAUserOrAnExceptionKeepsItPastThreeDays() async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            let apps = try (0..<3).map { _ in try fixture.unattested() }
            for app in apps { try await app.enroll() }
            try await apps[1].signIn(as: "ann")
            try await fixture.post("/api/installs/\(apps[2].installID)/allow", .of(["tier": "low", "for": "30d"]))
            fixture.clock.advance(.days(2))
            try await apps[0].renew()
            fixture.clock.advance(.hours(25))
            for (app, code) in zip(apps, ["install_unknown", "200", "200"]) {
                #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == code)
            }
        }
    }

    @Test func aCandidateThatDropsItSaysSo() async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            var next = fixture.setup
            next.unattested = false
            try await fixture.reload(candidate: next)
            #expect(try await fixture.unattested().enroll().outcomes("/login") == ["200"])
            try await eventually("the comparison") { try await fixture.series(.candidateDifferences).count == 1 }
        }
    }
}
