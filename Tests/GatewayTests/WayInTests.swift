import TestSupport
import Testing

private let graphene = "GrapheneOS".sha256

/// No honest phone meets a dead end, and withholding evidence opens no way of its own.
struct WayInTests {
    @Test func sixPhonesGoFromTheirFirstLaunchToAPayment() async throws {
        try await withPipeline {
            $0.openWaysIn()
            $0.top =
                "extend_tiers: [{tier: standard, admit: {android: {boot: self_signed, boot_key: '\(graphene.hex)'}}}]"
        } test: { fixture in
            func pay(_ app: SimulatedApp, tier: String, as user: String) async throws {
                #expect(try await app.outcomes("/login", "/pay") == ["200", "step_up_required"], "\(user)")
                let paid = try await app.stepUp(as: user).call(get("/pay"))
                #expect(
                    ["tier", "proof", "step-up-user"].map { paid.seen("x-attest-" + $0) } == [tier, "signed", user])
            }
            /// What a library does whose evidence is refused, or that has none.
            func takeOffer(of identifier: String) async throws -> SimulatedApp {
                let asked = Request(post: "/attest/v1/challenge", .of(["purpose": "enroll", "app": identifier]))
                let reply = try await fixture.client.send(asked).json
                let app = SimulatedApp(try UnattestedDevice(app: reply["unattested"].string ?? ""), fixture.client)
                try await app.obtainToken(by: app.enrolment(challenge: reply["challenge"].string))
                return app
            }
            try await pay(fixture.android { $0.tokens = .none }.enroll(), tier: "low", as: "no Play")

            for (user, defect) in [("no trusted chain", Defect.untrustedRoot), ("broken keystore", .softwareKey)] {
                let phone = try fixture.android { ($0.tokens, $0.defect) = (.none, defect) }
                #expect(try await fixture.outcome(phone.enrolment()) == "evidence_invalid")
                try await pay(takeOffer(of: Simulation.package), tier: "unproven", as: user)
            }
            try await pay(takeOffer(of: Simulation.appID), tier: "unproven", as: "old Mac")

            let withPlay = try await fixture.android { ($0.bootState, $0.bootKey, $0.labels) = (1, graphene, []) }
                .enroll()
            #expect(try await withPlay.call(get("/pay"), .attested).seen("x-attest-tier") == "standard")
            let without = try await fixture.android { ($0.bootState, $0.bootKey, $0.tokens) = (1, graphene, .none) }
                .enroll()
            try await pay(without, tier: "standard", as: "GrapheneOS")

            fixture.mock.with { $0.outages[.decode] = .status(503) }
            let early = try await fixture.android().enroll()
            try await pay(early, tier: "low", as: "outage")
            #expect(try await early.call(get("/pay"), .attested).seen("x-attest-proof") == "signed")
            fixture.mock.with { $0.outages = [:] }
            let later = try await early.call(get("/pay"), .attested)
            #expect([later.seen("x-attest-tier"), later.seen("x-attest-proof")] == ["strong", "attested"])
        }
    }

    @Test func onlyAnyAdmitsThoseWhoNeverHadEvidence() async throws {
        try await withPipeline {
            $0.openWaysIn()
            $0.session += ", sealed_methods: [PUT]"
        } test: { fixture in
            let (bare, noPlay) = (try fixture.unattested(), try fixture.android { $0.tokens = .none })
            noPlay.asksForSeal = true
            let (rooted, iPhone, debug) = (try fixture.android { $0.root() }, try fixture.iPhone(), try fixture.debug())
            for app in [bare, noPlay, rooted, iPhone, debug] { try await app.enroll() }
            fixture.clock.advance(.hours(2))
            for app in [bare, noPlay] {
                try await app.renew()
                #expect(try await app.outcomes("/any", "/fresh/any") == ["step_up_required", "step_up_required"])
            }
            let (tier, evidence, stale) = ("tier_insufficient", "evidence_required", "attestation_stale")
            let paths = ["/step", "/any", "/step/attested", "/pay", "/fresh", "/fresh/any"]
            for (app, expected) in [
                (bare, [tier, "200", evidence, "200", tier, "200"]),
                (noPlay, ["200", "200", evidence, "200", stale, "200"]),
                (rooted, ["200", "200", evidence, evidence, stale, stale]),
                (iPhone, ["200", "200", evidence, evidence, stale, stale]),
                (debug, [tier, tier, evidence, evidence, "200", "200"]),
            ] {
                try await app.renew()
                try await app.stepUp(as: "ann")
                for (path, code) in zip(paths, expected) {
                    #expect(try await app.outcomes(path) == [code], "\(app.tier) \(path)")
                    if app === bare || app === noPlay {
                        #expect(try await fixture.explanation(of: app, at: path) == code)
                    }
                }
            }
            #expect(try await fixture.outcome(noPlay.sealed(Request("PUT", "/pay"))) == evidence)
            #expect(try await noPlay.call(get("/pay"), .dpop).outcome == "proof_missing")

            // Neither a renewal without Play nor a token from before the first verdict hides that there was one.
            try await rooted.obtainToken(
                by: rooted.renewal(withEvidence: false).with("X-Attest-Unavailable", "unsupported"))
            let earlier = noPlay.token
            noPlay.android.tokens = .standard
            try await noPlay.renew(withEvidence: true)
            noPlay.token = earlier
            fixture.clock.advance(.seconds(2))
            try await fixture.catchUp()
            #expect(try await rooted.outcomes("/pay") + noPlay.outcomes("/pay") == [evidence, evidence])
        }
    }

    @Test func anExceptionLiftsOnlyAnAgeThatNothingCouldCure() async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            let apps = try [fixture.unattested(), fixture.android { $0.tokens = .none }, fixture.android()]
            for app in apps { try await app.enroll().signIn(as: "ann") }
            try await fixture.post("/api/users/ann/allow", .of(["tier": "standard", "for": "1d"]))
            fixture.clock.advance(.hours(2))
            for (app, code) in zip(apps, ["200", "200", "attestation_stale"]) {
                try await app.renew()
                #expect(try await app.outcomes("/fresh", "/attested/a") == [code, "evidence_required"])
            }
        }
    }

    @Test func aPhoneThatMeetsNoTierFaresNoWorseThanOneWithoutEvidence() async throws {
        try await withPipeline {
            $0.top = "extend_tiers: {tier: low, require: {android: {boot: verified}}}"
        } test: { fixture in
            let app = try fixture.android { $0.root() }
            #expect(try await fixture.why(app.enrolment()) == "tier_insufficient boot")
            try await fixture.reload { $0.openWaysIn() }
            #expect(try await app.enroll().tier == "unproven")
            #expect(try await app.stepUp(as: "ann").outcomes("/any", "/low/a") == ["200", "tier_insufficient"])
        }
    }

    @Test func theAdviceNamesTheWayIn() async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            _ = try await fixture.unattested().enroll().outcomes("/strong/a")
            _ = try await fixture.android { $0.tokens = .none }.enroll().outcomes("/attested/a", "/a")
            _ = try await fixture.outcome(
                fixture.android { ($0.tokens, $0.defect) = (.none, .untrustedRoot) }.enrolment())
            for (route, advice) in [
                ("/strong/**", "step_up: any"), ("/attested/**", "step_up: any"), ("/**", "An exception"),
                ("/attest/v1/enroll", "unattested: true"),
            ] {
                try await eventually(advice) { try await fixture.impact(on: route).serialized.contains(advice) }
            }
        }
    }

    /// Each phone is held against its twins, which show less: no verdict, one that Google cannot read, or nothing.
    @Test(arguments: 1...4) func withholdingEvidenceNeverHelps(seed: UInt64) async throws {
        var random = Seeded(seed)
        let routes = (0..<12).map { number in
            let choices = [
                ["proof: signed", "proof: attested"],
                ["strong", "standard", "low", "debug", "unproven"].map { "tier: " + $0 },
                ["step_up: false", "step_up: true", "step_up: any"], ["on_outage: deny", "on_outage: forward"],
                ["", "", "max_attestation_age: 1h"],
            ]
            let keys = choices.map { $0.randomElement(using: &random)! }.filter { !$0.isEmpty }
            return "- {path: /r\(number), \(keys.joined(separator: ", "))}\n"
        }
        try await withPipeline {
            $0.unattested = true
            $0.routes = routes.joined() + "- {path: /**, tier: unproven}"
            if seed.isMultiple(of: 2) { $0.top = "extend_tiers: {tier: low, require: {android: {boot: verified}}}" }
        } test: { fixture in
            if seed == 3 { try await fixture.post("/api/override", .of(["relax": "tiers", "for": "1h"])) }
            var passes = 0
            for isRooted in [false, true] {
                let hasSteppedUp = Bool.random(using: &random)
                func admitted(_ app: SimulatedApp, bringsEvidence: Bool) async throws -> Set<Int> {
                    try await app.enroll()
                    if hasSteppedUp { try await app.stepUp(as: "ann") }
                    var found: Set<Int> = []
                    for number in routes.indices {
                        let attests = bringsEvidence && routes[number].contains("attested")
                        if try await app.call(get("/r\(number)"), attests ? .attested : .signed).status == 200 {
                            found.insert(number)
                        }
                    }
                    return found
                }
                func phone() throws -> SimulatedApp { try fixture.android { if isRooted { $0.root() } } }
                let full = try phone()
                let all = try await admitted(full, bringsEvidence: true)
                full.android.tokens = .none
                let noPlay = try phone()
                noPlay.android.tokens = .none
                let byChain = try await admitted(noPlay, bringsEvidence: false)
                var twins = [byChain, try await admitted(full, bringsEvidence: false)]
                twins.append(try await admitted(fixture.unattested(), bringsEvidence: false))
                fixture.mock.with { $0.outages[.decode] = .status(503) }
                #expect(try await admitted(phone(), bringsEvidence: true) == byChain, "\(routes.joined())")
                fixture.mock.with { $0.outages = [:] }
                fixture.clock.advance(.minutes(2))
                try await fixture.catchUp()
                for twin in twins { #expect(twin.isSubset(of: all), "\(routes.joined())") }
                passes += twins.joined().count
            }
            #expect(passes > 0)
        }
    }
}
