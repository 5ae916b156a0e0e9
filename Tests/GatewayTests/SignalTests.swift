import TestSupport
import Testing

func withSignals(
    store: StoreKind = .sqlite, replicas: Int = 1, top: String = "", test: (GatewayFixture) async throws -> Void
) async throws {
    try await withPipeline {
        ($0.routes, $0.store, $0.top) = (GatewayFixture.signalRoutes, store, top)
    } test: { fixture in
        for _ in 1..<replicas { try await fixture.addGateway() }
        try await fixture.settle()
        try await test(fixture)
    }
}

struct SignalTests {
    private func address(_ number: Int) -> String { GatewayFixture.address(number) }

    @Test func oneRemoteKeyIsCountedAcrossReplicasAndStoppedOnEachAtOnce() async throws {
        try await withSignals(store: .redis, replicas: 3) { fixture in
            let key = try fixture.remoteKey()
            var apps: [SimulatedApp] = []
            var outcomes: [String] = []
            for number in 0..<24 {
                let app = try await fixture.android(
                    under: key, isRemote: true, at: address(number), replica: number % 3)
                try await fixture.move(app.enroll(), to: address(number), replica: (number + 1) % 3)
                // Neither a renewal nor fresh evidence outruns the word.
                if number == 22 { try await app.renew() }
                outcomes.append(
                    try await app.call(
                        get(number == 23 ? "/attested/a" : "/deny/a"), number == 23 ? .attested : .signed
                    ).outcome)
                apps.append(app)
            }
            #expect(outcomes == Array(repeating: "200", count: 20) + Array(repeating: "abuse_suspected", count: 4))
            for app in [apps[0], apps[23]] {
                let before = app.claims["from"]
                try await app.renew()
                #expect(before != .null && app.claims["from"] == before)
            }

            try await fixture.settle()
            fixture.clock.advance(.seconds(5))
            for app in apps { #expect(try await app.signals() == "shared_key") }
            try await fixture.settle()
            for replica in 0..<3 {
                let findings = try await fixture.findings(replica: replica)
                #expect(findings.map { $0["link"] } == [.of(["kind": "attestation_key", "value": key.digest])])
                #expect(findings.first?["installs"].int == 24 && findings.first?["requests"].int ?? 0 >= 24)
            }
            try await eventually("the alert") { fixture.events("alert").count == 1 }
            #expect(fixture.events("alert").first?["cause"].string == "shared_key")
            #expect(Set(fixture.events("signal").map { $0["install"].string }) == Set(apps.map(\.installID)))
            // A replica that starts later knows it too.
            try await fixture.addGateway()
            try await fixture.move(apps[0], to: address(0), replica: 3)
            #expect(try await apps[0].call(get("/deny/a")).outcome == "abuse_suspected")
        }
    }

    @Test func anInstallThatEnrolsAgainIsOneInstall() async throws {
        try await withSignals(top: "signals: {shared_key: 3/1h}") { fixture in
            let key = try fixture.remoteKey()
            let app = try await fixture.android(under: key, isRemote: true, at: address(0))
            for _ in 0..<5 { try await app.enroll() }
            for _ in 0..<2 { try await fixture.android(under: key, isRemote: true, at: address(0)).enroll() }
            fixture.clock.advance(.minutes(61))
            try await fixture.android(under: key, isRemote: true, at: address(0)).enroll()
            #expect(try await fixture.findings() == [])
        }
    }

    @Test(arguments: StoreKind.allCases) func aSurgeNeedsAPastAndSparesTheEarlierInstalls(store: StoreKind) async throws
    {
        try await withSignals(store: store) { fixture in
            let (popular, leaked) = (try simulation.factoryKey(), try simulation.factoryKey())
            // The first day is all of one key and one network.
            for _ in 0..<70 { try await fixture.android(under: popular, at: "12.0.0.1").enroll() }
            #expect(try await fixture.findings() == [])
            fixture.clock.advance(.days(3))
            try await fixture.settle()
            let earlier = try await fixture.android(under: leaked, at: "13.0.0.1").enroll()
            fixture.clock.advance(.minutes(3))
            for _ in 0..<20 { try await fixture.android(under: popular, at: "12.0.0.1").enroll() }
            var outcomes: [String] = []
            for _ in 0..<20 {
                outcomes.append(
                    try await fixture.android(under: leaked, at: "13.0.0.2").enroll().call(get("/deny/a")).outcome)
            }
            #expect(outcomes.count { $0 == "200" } == 15)
            let findings = try await fixture.findings()
            #expect(Set(findings.map { $0["link"]["value"].string }) == [leaked.digest, "13.0.0.0/24"])
            #expect(findings.map { $0["installs"].int } == [20, 20])
            #expect(try await earlier.signals() == nil)
            // An iPhone is not counted with them.
            #expect(try await fixture.move(fixture.iPhone(), to: "13.0.0.3").enroll().signals() == nil)

            fixture.clock.advance(.hours(2))
            #expect(try await fixture.android(under: leaked, at: "13.0.0.2").enroll().signals() == nil)
            // The surge has not become its own past.
            fixture.clock.advance(.days(2))
            try await fixture.settle()
            #expect(try await fixture.findings() == [])
            for _ in 0..<16 { try await fixture.android(under: leaked, at: "12.0.0.1").enroll() }
            let busiest = try await fixture.admin("GET", "/api/abuse").json["busiest"].array?.first ?? .null
            guard case .double(let past) = busiest["past_share"] else { throw OperatorError(busiest.serialized) }
            #expect(busiest["link"]["value"].string == leaked.digest && past < 0.15)
            #expect(try await fixture.findings().map { $0["link"]["value"].string } == [leaked.digest])
        }
    }

    @Test func freeInstallsHaveAFindingOfTheirOwn() async throws {
        try await withSignals { fixture in
            func enrol(_ count: Int, at address: String) async throws {
                for _ in 0..<count {
                    for app in [try fixture.iPhone(), try fixture.debug()] {
                        try await fixture.move(app, to: address).enroll()
                    }
                }
            }
            try await enrol(70, at: "12.0.0.1")
            fixture.clock.advance(.days(3))
            try await enrol(17, at: "13.0.0.1")
            #expect(try await fixture.findings().map { $0["installs"].int } == [17, 17])
        }
    }

    @Test func thePastOutlastsTheFeedAndARestart() async throws {
        try await withSignals(store: .redis) { fixture in
            let (popular, leaked) = (try simulation.factoryKey(), try simulation.factoryKey())
            for _ in 0..<70 { try await fixture.android(under: popular, at: "12.0.0.1").enroll() }
            fixture.clock.advance(.days(3))
            try await fixture.settle()
            let deleted = try await fixture.redis?.cli("DEL", "attestgate:f:{attestgate:revocations}enrolments")
            #expect(deleted?.trimmed == "1")
            try await fixture.addGateway()
            for _ in 0..<16 { try await fixture.android(under: leaked, at: "12.0.0.1", replica: 1).enroll() }
            #expect(try await fixture.findings(replica: 1).map { $0["link"]["value"].string } == [leaked.digest])
        }
    }

    @Test func networksAreCountedAcrossReplicasAndOnlyWithAProof() async throws {
        try await withSignals(store: .redis, replicas: 3) { fixture in
            let (victim, commuter, signer) = try await (
                fixture.iPhone().enroll(), fixture.iPhone().enroll(), fixture.iPhone().enroll()
            )
            let proved = try await victim.sign(get("/a"))
            for number in 0..<30 {
                #expect(
                    try await fixture.move(victim, to: address(number)).call(get("/token/a"), .token).outcome == "200")
                _ = try await fixture.outcome(proved, via: victim.client)
                let forged = get("/a", ("X-Forwarded-For", address(number)))
                _ = try await fixture.move(victim, to: "127.0.0.1").call(forged)
            }
            for number in 0..<24 {
                let home = ["12.0.0.\(number)", "2001:db8:1:\(number)::1", "13.0.0.9", "2001:db8:2::\(number + 1)"]
                _ = try await fixture.move(commuter, to: home[number % 4], replica: number % 3).call(get("/a"))
            }
            for number in 0..<9 {
                _ = try await fixture.move(signer, to: address(number), replica: number % 3).call(get("/a"))
                guard number == 7 else { continue }
                try await fixture.settle()
                #expect(try await fixture.findings() == [])
            }
            try await fixture.settle()
            try await fixture.settle()
            #expect(try await fixture.findings().map { $0["link"]["value"].string } == [signer.installID.canonical])
            #expect(try await fixture.move(signer, to: address(0)).signals() == "many_networks")
            try await eventually("the alert") { fixture.events("alert").count == 1 }
        }
    }

    @Test func networksCountOnlyWithinTheirTime() async throws {
        try await withSignals(top: "signals: {many_networks: 2/1m}") { fixture in
            let app = try await fixture.iPhone().enroll()
            for number in 0..<6 {
                #expect(try await fixture.move(app, to: address(number)).signals() == nil)
                fixture.clock.advance(.seconds(31))
            }
            // Behind a load balancer that the policy does not list, no client's network is known.
            for number in 0..<6 {
                let reply = try await fixture.move(app, to: "10.0.\(number).1").call(
                    get("/a", ("X-Forwarded-For", "12.0.0.1")))
                #expect(reply.seen("x-attest-signals") == nil)
            }
            #expect(try await fixture.move(app, to: address(20)).signals() == nil)
            #expect(try await fixture.move(app, to: address(21)).signals() == "many_networks")
        }
    }

    @Test func usersAreCountedOnlyWithAProof() async throws {
        try await withSignals { fixture in
            let app = try await fixture.iPhone().enroll()
            for number in 0..<8 { _ = try await app.call(get("/token/a", ("X-Sample-User", "thief\(number)")), .token) }
            for number in 0..<10 { try await app.signIn(as: "user\(number % 5)") }
            #expect(try await app.signals() == nil)
            // A token alone, sent first, does not hide the sixth.
            _ = try await app.call(get("/token/a", ("X-Sample-User", "sixth")), .token)
            try await app.signIn(as: "sixth")
            #expect(try await app.signals() == "many_users")
            #expect(try await fixture.findings().first?["users"].int == 14)

            #expect(try await fixture.why(app.sign(get("/mixed/a"))) == "step_up_required many_users")
            _ = try await app.call(get("/low/a", ("X-Sample-User", "sixth"), ("X-Sample-Step-Up", "60")))
            let reply = try await app.call(get("/mixed/a"))
            #expect(reply.seen("x-attest-step-up-user") == "sixth" && reply.seen("x-attest-signals") == "many_users")
            #expect(try await app.call(get("/deny/a")).outcome == "abuse_suspected")

            #expect(try await fixture.admin("DELETE", "/api/users/sixth").status == 200)
            let id = try await fixture.findings().first?["id"].string ?? ""
            #expect(try await !fixture.admin("GET", "/api/findings/" + id).body.text.contains("sixth"))
        }
    }

    @Test(arguments: StoreKind.allCases) func aReportNeedsAProofAndEndsAfterADay(store: StoreKind) async throws {
        try await withSignals(store: store) { fixture in
            let app = try await fixture.iPhone().enroll()
            _ = try await app.call(get("/token/a", ("X-Sample-Report", "framed")), .token)
            let forged = try await app.call(get("/a", ("X-Attest-Report", "own"), ("X-Attest-Signals", "reported")))
            #expect(forged.seen("x-attest-report") == nil && forged.seen("x-attest-signals") == nil)
            #expect(try await fixture.findings() == [])

            let reply = try await app.call(
                get("/a", ("X-Sample-Report", "<b>charge\tback" + String(repeating: "k", count: 900))))
            #expect(reply.headers["x-attest-report"] == nil)
            let label = try await fixture.findings().first?["label"].string ?? ""
            #expect(label.hasPrefix("<b>charge") && label.count < 70 && !label.contains("\t"))
            #expect(try await fixture.why(app.sign(get("/mixed/a"))) == "abuse_suspected reported")
            let observed = try await app.call(get("/observed/a"))
            #expect(observed.seen("x-attest-reason") == "abuse_suspected")
            #expect(try await fixture.explanation(of: app, at: "/deny/a") == "abuse_suspected")
            #expect(try await fixture.details(of: app)["signals"].strings == ["reported"])
            #expect(try await fixture.impact(on: "/observed/**").serialized.contains("abuse_suspected"))

            fixture.clock.advance(.hours(23))
            try await app.renew(withEvidence: true)
            #expect(try await app.signals() == "reported")
            fixture.clock.advance(.hours(1))
            try await app.renew(withEvidence: true)
            #expect(try await app.signals() == nil)
            #expect(try await fixture.findings() == [])

            try await fixture.post("/api/installs/\(app.installID.canonical)/report", .of(["label": "chargeback"]))
            #expect(try await app.signals() == "reported")
        }
    }

    @Test func anExceptionADismissalOrADeletionLiftsASignal() async throws {
        try await withSignals(store: .redis, replicas: 2) { fixture in
            var apps: [SimulatedApp] = []
            for _ in 0..<3 {
                apps.append(try await fixture.move(fixture.iPhone(), to: address(1), replica: 1).enroll())
                _ = try await apps.last?.call(get("/a", ("X-Sample-Report", "spam")))
            }
            try await fixture.settle()
            let ids = apps.map(\.installID.canonical)
            let dismissed =
                try await fixture.findings().first { $0["link"]["value"].string == ids[1] }?["id"].string ?? ""
            try await fixture.post("/api/installs/\(ids[0])/allow", .of(["tier": "standard", "for": "1h"]))
            #expect(try await fixture.post("/api/findings/\(dismissed)/dismiss", .of(["for": "1h"])).status == 200)
            _ = try await fixture.admin("DELETE", "/api/installs/" + ids[2])
            try await fixture.settle()
            for app in apps.prefix(2) {
                let reply = try await app.call(get("/deny/a", ("X-Sample-Report", "spam")))
                #expect(reply.outcome == "200" && reply.seen("x-attest-signals") == nil)
            }
            try await fixture.addGateway()
            for replica in 0..<3 {
                #expect(try await fixture.findings(replica: replica).map { $0["link"]["value"].string } == [ids[0]])
            }
            fixture.clock.advance(.minutes(61))
            for app in apps.prefix(2) {
                try await app.renew(withEvidence: true)
                _ = try await app.call(get("/a", ("X-Sample-Report", "spam")))
                #expect(try await app.call(get("/deny/a")).outcome == "abuse_suspected")
            }
        }
    }

    @Test func manyCertificatesAreOneFindingOnTheirKey() async throws {
        try await withSignals { fixture in
            let honest = try await fixture.android(
                under: fixture.remoteKey(certificatesIssued: 128), isRemote: true, at: address(0)
            ).enroll()
            #expect(try await honest.signals() == nil)
            #expect(try await fixture.details(of: honest)["facts"]["certificates_issued"].int == 128)
            let leaked = try fixture.remoteKey(certificatesIssued: 512)
            for _ in 0..<3 {
                #expect(
                    try await fixture.android(under: leaked, isRemote: true, at: address(0)).enroll().signals()
                        == "many_keys")
            }
            #expect(try await fixture.findings().map { $0["installs"].int } == [3])
        }
    }

    @Test func aFarmRaisesAFewAlertsAndSignalsCanBeTurnedOff() async throws {
        try await withSignals { fixture in
            var apps: [SimulatedApp] = []
            for _ in 0..<8 { apps.append(try await fixture.iPhone().enroll()) }
            for app in apps { _ = try await app.call(get("/a", ("X-Sample-Report", "spam"))) }
            try await fixture.settle()
            try await eventually("the alerts") {
                fixture.events("signal").count == 8 && fixture.events("alert").count >= 5
            }
            #expect(fixture.events("alert").count == 5)
            #expect(try await fixture.series(.findings).first { $0["signal"].string == "reported" }?["value"].int == 8)

            try await fixture.reload { $0.top = "signals: false" }
            fixture.clock.advance(.seconds(1))
            #expect(try await apps[0].call(get("/deny/a")).outcome == "200")
            #expect(try await fixture.findings() == [])
        }
    }

    @Test func aCaseMayNameSignals() async throws {
        try await withSignals { fixture in
            let cases = """
                - {request: GET /mixed/a, install: &phone {platform: apple, facts: {environment: production}}, expect: verified}
                - {request: GET /mixed/a, install: {<<: *phone, signals: [reported]}, expect: abuse_suspected}
                - {request: GET /mixed/a, install: {<<: *phone, signals: [many_users]}, expect: step_up_required}
                - {request: GET /mixed/a, install: {<<: *phone, signals: [many_users], step_up: true}, expect: verified}
                - {request: GET /mixed/a, install: {<<: *phone, signals: [shared_key]}, expect: verified}
                """
            let result = try await attestgate(
                "test", fixture.scratch.write("cases.yaml", cases), "--policy", fixture.writePolicy())
            #expect(result.status == 0 && result.output.contains("5 passed"), "\(result)")
        }
    }

    @Test func theCandidateAndAnOverrideKnowSignals() async throws {
        try await withSignals { fixture in
            let app = try await fixture.iPhone().enroll()
            _ = try await app.call(get("/a", ("X-Sample-Report", "spam")))
            var candidate = fixture.setup
            candidate.routes = "- {path: /**, on_signal: deny}"
            try await fixture.reload(candidate: candidate)
            #expect(try await app.call(get("/a")).outcome == "200")
            try await eventually("the difference") {
                try await fixture.series(.candidateDifferences).contains { $0["code"].string == "abuse_suspected" }
            }
            try await fixture.post("/api/override", .of(["relax": "tiers", "for": "1h"]))
            #expect(try await app.call(get("/deny/a")).outcome == "abuse_suspected")
        }
    }
}

extension String {
    /// An install's id as the admin API spells it.
    var canonical: String { (base64Decoded ?? []).base64URL }
}
