import TestSupport
import Testing

extension ImpactGate {
    fileprivate func told(_ installs: Double? = 1, others: Double? = nil) -> String {
        breaches(maxInstalls: installs, maxOthers: others).joined(separator: "\n")
    }
}

struct ImpactGateTests {
    private static let routes = "- {path: /health, proof: none}\n- {path: /**, mode: observe, tier: low}"
    private static let digest = Simulation.signingDigest.hex

    /// Runs an iPhone, an Android phone and a browser past a candidate whose text has one replacement.
    private func verdict(onReplacing old: String, with new: String) async throws -> String {
        var told = ""
        try await withPipeline {
            $0.routes = Self.routes
            $0.web = []
        } test: { fixture in
            var candidate = fixture.setup
            candidate.edit = { $0.replacing(old, with: new, maxReplacements: 1) }
            try #require(fixture.policyText(candidate) != fixture.policyText(fixture.setup))
            try await fixture.reload(candidate: candidate)
            for app in try [fixture.iPhone(), fixture.android(), fixture.browser()] {
                try await app.enroll()
                for path in ["/a", "/health"] { #expect(try await app.call(get(path)).status == 200) }
            }
            #expect(try await fixture.gate().told() == "")
            told = try await fixture.gate(ofCandidate: true).told()
        }
        return told
    }

    private static let third = "/** would, under the candidate, refuse 33.33% of its installs, which is over 1%"

    @Test(arguments: [
        (Simulation.appID, Simulation.appID + "x", third), ("package: com.", "package: org.", third),
        (digest, "other".sha256.hex, third), (SimulatedBrowser.origin, "https://other.test", third),
        ("app_ids:", "min_version: 121\n      app_ids:", third),
        ("tier: low}", "tier: standard}", third),
        ("  shop:", "  renamed:", "/** may, under the candidate, refuse 100% of its installs, counting 3 that"),
        ("proof: none", "tier: low", "/health may, under the candidate, refuse 100% of its installs, counting 3 that"),
        ("tier: low}", "tier: low, rate_limit: 9/m}", "/** may, under the candidate, refuse 100%"),
        (
            "tier: low}", "tier: low, graphql: {rules: [{fields: query.a, tier: strong}]}}",
            "/** may, under the candidate"
        ),
        ("tier: low}", "tier: low, methods: [PUT]}", "no request was judged by the candidate"),
        (
            "- {path: /health, proof: none}", "- {path: /health, proof: none}\n- {path: /new}",
            "no request was judged on /new"
        ),
        ("routes:", "public_url: https://a.test\nroutes:", "the candidate changes public_url, which no comparison"),
        ("app_ids:", "rollout: 50%\n      app_ids:", "the candidate changes apps.shop.apple.rollout"),
        ("turnstile: {secret: ", "turnstile: {secret: x", "the candidate changes apps.shop.web.turnstile"),
        ("limits: {", "limits: {max_signed_body: 1KiB, ", "the candidate changes limits.max_signed_body"),
    ])
    func aCandidateFailsOnWhatItBreaksOrLeavesUnjudged(old: String, new: String, expected: String) async throws {
        let told = try await verdict(onReplacing: old, with: new)
        #expect(told.contains(expected), "\(told)")
    }

    @Test(arguments: [
        ("mode: observe", "mode: enforce"), ("app_ids: [", "app_ids: [ABCDE12345.new, "),
        ("app_ids:", "min_version: 120\n      app_ids:"), ("tier: low}", "tier: low, proof: attested}"),
    ])
    func aHarmlessCandidatePasses(old: String, new: String) async throws {
        #expect(try await verdict(onReplacing: old, with: new) == "")
    }

    @Test func aCandidateMayAddARootButNotDropOne() async throws {
        try await withPipeline {
            $0.routes = Self.routes
        } test: { fixture in
            try fixture.scratch.write("root.pem", Simulation().googleRoot.certificate.pem)
            let without = fixture.setup
            var with = without
            with.top = "extra_roots: {google: root.pem}"
            for (live, candidate) in [(without, with), (with, without)] {
                try await fixture.reload(candidate: candidate) { $0.top = live.top }
                _ = try await fixture.iPhone().enroll().call(get("/a"))
                let told = try await fixture.gate(ofCandidate: true).told()
                #expect(told.contains("the candidate changes extra_roots") == (candidate.top == without.top), "\(told)")
            }
        }
    }

    @Test func aCandidateThatDropsOneOfTwoAppIDsLosesOnlyItsInstalls() async throws {
        try await withPipeline {
            $0.routes = Self.routes
            $0.edit = { $0.replacing("app_ids: [", with: "app_ids: [ABCDE12345.old, ") }
        } test: { fixture in
            var candidate = fixture.setup
            candidate.edit = { $0 }
            try await fixture.reload(candidate: candidate)
            _ = try await fixture.android().enroll().call(get("/a"))
            #expect(try await fixture.gate(ofCandidate: true).told().contains("narrows apps.shop.apple, of which no"))
            for id in [Simulation.appID, Simulation.appID, "ABCDE12345.old"] {
                _ = try await fixture.iPhone { $0.appID = id }.enroll().call(get("/a"))
            }
            let gate = try await fixture.gate(ofCandidate: true)
            #expect(gate.told(25) == "" && gate.told(24).contains("refuse 25% of its installs"))
        }
    }

    @Test func aRouteThatACandidateSplitsOffIsHeldToTheLimitByItself() async throws {
        try await withPipeline {
            $0.routes = Self.routes
        } test: { fixture in
            var candidate = fixture.setup
            candidate.routes = "- {path: /pay}\n" + Self.routes
            try await fixture.reload(candidate: candidate)
            for _ in 0..<4 { _ = try await fixture.iPhone().enroll().call(get("/a")) }
            _ = try await fixture.android { $0.root() }.enroll().call(get("/pay"))
            #expect(
                try await fixture.gate(ofCandidate: true).told(50)
                    == "/pay would, under the candidate, refuse 100% of its installs, which is over 50%")
        }
    }

    @Test func phonesThatCannotEnrolCountOneByOneAndJunkDoesNot() async throws {
        try await withPipeline {
            $0.routes = Self.routes
        } test: { fixture in
            _ = try await fixture.iPhone().enroll().call(get("/a"))
            for junk in [get("/attest/v1/enroll"), Request("POST", "/attest/v1/enroll"), get("/attest/v1/session")] {
                #expect(try await fixture.client.send(junk).status >= 400)
            }
            #expect(try await fixture.gate().told() == "")
            for _ in 0..<9 {
                #expect(
                    try await fixture.outcome(fixture.iPhone { $0.defect = .wrongApp }.enrolment()) == "app_mismatch")
            }
            for routes in [[], ["/**"]] {
                let gate = try await fixture.gate(routes: routes)
                #expect(gate.told(89) == "enrolment refuses 90% of the phones that try it, which is over 89%")
                #expect(gate.told(90) == "")
            }
        }
    }

    @Test func aPhoneThatSaysItCanNeverEnrolCountsAsAnInstall() async throws {
        try await withPipeline {
            $0.routes = Self.routes
        } test: { fixture in
            try await fixture.reload(candidate: fixture.setup)
            _ = try await fixture.iPhone().enroll().call(get("/a"))
            for (reason, told) in [("timeout", ""), ("unsupported", "50% of its installs, which is over 1%")] {
                _ = try await fixture.client.send(get("/a", ("X-Attest-Unavailable", reason)))
                for ofCandidate in [false, true] {
                    #expect(try await fixture.gate(ofCandidate: ofCandidate).told().suffix(37) == told)
                }
            }
        }
    }

    @Test func refusedEnrolmentsAndARoutesRefusalsAddUp() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, mode: observe}"
        } test: { fixture in
            for app in try [fixture.iPhone(), fixture.iPhone(), fixture.android { $0.root() }] {
                _ = try await app.enroll().call(get("/a"))
            }
            _ = try await fixture.outcome(fixture.android { $0.defect = .resigned }.enrolment())
            let gate = try await fixture.gate()
            #expect(
                gate.told(50) == "" && gate.told(49).hasPrefix("/** may refuse 50% of its installs, counting phones"))
        }
    }

    @Test func aRefusedRenewalAndAnUnroutedCallCount() async throws {
        try await withPipeline {
            $0.routes = "- {path: /a, tier: low}"
        } test: { fixture in
            let apps = try [
                fixture.android { $0.sendsChain = false }, fixture.iPhone(), fixture.iPhone(), fixture.iPhone(),
            ]
            try await apps[0].enroll()
            fixture.clock.advance(.hours(49))
            for app in apps.dropFirst() { _ = try await app.enroll().call(get("/a")) }
            let renewal = try await apps[0].renewal(withEvidence: false).with("X-Attest-Unavailable", "play")
            #expect(try await fixture.outcome(renewal) == "attestation_stale")
            #expect(try await fixture.gate().told().hasPrefix("no route sees 25% of all phones"))
            #expect(try await apps[1].call(get("/b")).outcome == "no_route")
            #expect(try await fixture.gate().told().hasPrefix("no route sees 50% of all phones"))
        }
    }

    @Test func aRouteInQuestionNeedsTrafficOfItsOwn() async throws {
        try await withPipeline {
            $0.routes = "- {path: /pay, mode: observe}\n- {path: /settled}\n" + Self.routes
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            _ = try await app.call(get("/health"))
            #expect(try await fixture.gate().told().hasPrefix("no request was judged by this policy"))
            _ = try await fixture.client.send(get("/a"))
            #expect(try await fixture.gate(routes: ["/**"]).told() == "no install was judged on /**")
            _ = try await app.call(get("/a"))
            #expect(try await fixture.gate().told().hasPrefix("no request was judged on /pay, so"))
            #expect(try await fixture.gate(routes: ["/**"]).told() == "")
            _ = try await app.call(get("/pay"))
            #expect(try await fixture.gate().told() == "")
            #expect(try await fixture.gate(routes: ["/settled", "/**"]).told().contains("judged on /settled"))
        }
    }

    @Test func aGraphQLRuleIsHeldToTheLimitByItself() async throws {
        try await withPipeline {
            $0.routes =
                "- {path: /g, mode: observe, tier: low, graphql: {rules: [{fields: mutation.pay, tier: strong}]}}"
        } test: { fixture in
            func request(_ query: String) -> Request { Request(post: "/g", .of(["query": query])) }
            for _ in 0..<3 { _ = try await fixture.iPhone().enroll().call(request("{ a }")) }
            #expect(try await fixture.gate().told().hasPrefix("no request was judged on /g rule 1"))
            _ = try await fixture.android { $0.root() }.enroll().call(request("mutation { pay }"))
            #expect(try await fixture.gate().told(50) == "/g rule 1 refuses 100% of its installs, which is over 50%")
        }
    }

    @Test func figuresDoNotVouchForAPolicyThatDidNotJudgeThem() async throws {
        try await withPipeline {
            $0.routes = Self.routes
        } test: { fixture in
            let app = try await fixture.android { $0.root() }.enroll()
            for _ in 0..<3 { _ = try await fixture.iPhone().enroll().call(get("/a")) }
            try await fixture.reload { $0.routes = Self.routes.replacing("observe", with: "10%") }
            #expect(try await fixture.gate().told() == "")
            try await fixture.reload { $0.routes = Self.routes.replacing("low", with: "standard") }
            #expect(try await fixture.gate().told().hasPrefix("no request was judged by this policy"))
            _ = try await app.call(get("/a"))
            #expect(try await fixture.gate().told(50) == "/** refuses 100% of its installs, which is over 50%")
        }
    }

    @Test func aRouteThatWasPublicHasNotBeenJudged() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, proof: none}"
        } test: { fixture in
            #expect(try await fixture.outcome(get("/a")) == "200")
            try await fixture.reload { $0.routes = "- {path: /**}" }
            let breaches = try await fixture.gate().breaches(maxInstalls: nil, maxOthers: 1)
            #expect(breaches.first?.hasPrefix("no request was judged by this policy") == true)
        }
    }

    @Test(arguments: ["proof: attested", "max_attestation_age: 1m"])
    func aRefusalThatSoundsCurableIsFollowedToItsEnd(demand: String) async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, mode: observe, step_up: true, \(demand)}"
            $0.top = "tiers: [{name: standard, apple: any, android: {boot: verified}}, {name: low, android: any}]"
        } test: { fixture in
            let fleet = try [
                fixture.iPhone(), fixture.android(), fixture.android { $0.tokens = .none },
                fixture.android { $0.root() },
                fixture.android(),
            ]
            for app in fleet { try await app.enroll() }
            fixture.clock.advance(.minutes(2))
            for app in fleet {
                _ = try await app.call(get("/a").with("X-Attest-Unavailable", app === fleet[4] ? "play" : nil))
            }
            #expect(try await fixture.gate().told() == "/** refuses 60% of its installs, which is over 1%")
            let row = try await fixture.impact(on: "/**")
            #expect(row.numbers("installs", "installs_refused", "installs_locked_out") == [5, 5, 3])
            #expect(
                row["reasons"].array?.contains { $0["reason"] == .string("unavailable") && $0["clients"] == .int(2) }
                    == true)
        }
    }

    @Test func anOutageVouchesForNobody() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, proof: attested}"
        } test: { fixture in
            let android = try await fixture.android().enroll()
            _ = try await fixture.iPhone().enroll().call(get("/a"), .attested)
            fixture.mock.with { $0.outages[.decode] = .status(503) }
            #expect(try await android.call(get("/a"), .attested).outcome == "vendor_unavailable")
            #expect(try await fixture.gate().told().hasPrefix("/** may refuse 50% of its installs, counting 1 that"))
            fixture.mock.with { $0.outages = [:] }
            fixture.clock.advance(.minutes(2))
            #expect(try await android.call(get("/a"), .attested).status == 200)
            #expect(try await fixture.gate().told() == "")
            fixture.mock.with { $0.outages[.decode] = .status(503) }
            let chainless = try fixture.android { $0.sendsChain = false }
            #expect(try await fixture.outcome(chainless.enrolment()) == "vendor_unavailable")
            #expect(try await fixture.gate().told().hasPrefix("no route sees 33.33% of all phones"))
        }
    }

    @Test func countsThatTheStoreLostAreNotTakenForPasses() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.routes = Self.routes
        } test: { fixture in
            _ = try await fixture.iPhone().enroll().call(get("/a"))
            try await fixture.catchUp()
            _ = try await fixture.redis?.cli("acl", "setuser", "default", "-rpush")
            _ = try await fixture.client.send(get("/a"))
            for _ in 0..<2 { try await fixture.catchUp() }
            _ = try await fixture.redis?.cli("acl", "setuser", "default", "+rpush")
            let gate = try await fixture.gate()
            #expect(gate.told() == "the store was down, and lost the counts of 25% of all requests, which is over 1%")
            #expect(
                gate.told(25) == "" && gate.notJudged == ["requests whose counts were lost while the store was down: 1"]
            )
        }
    }

    @Test func aRefusedPreflightHidesAWholeSite() async throws {
        let open = "- {path: /**, mode: observe, tier: low, cors: {origins: ['\(SimulatedBrowser.origin)']}}"
        let preflight = Request("OPTIONS", "/a", headers: [("Access-Control-Request-Method", "GET")])
        try await withPipeline {
            $0.routes = open
            $0.web = []
        } test: { fixture in
            var candidate = fixture.setup
            candidate.routes = "- {path: /**, mode: observe, tier: low}"
            try await fixture.reload(candidate: candidate)
            let app = try await fixture.iPhone().enroll()
            _ = try await app.call(get("/a"))
            #expect(
                try await fixture.outcome(preflight.with("Origin", "https://stranger.test")) == "origin_not_allowed")
            #expect(try await fixture.gate(ofCandidate: true).told() == "")
            #expect(try await fixture.client.send(preflight.with("Origin", SimulatedBrowser.origin)).status == 204)
            #expect(try await fixture.gate().told() == "")
            #expect(
                try await fixture.gate(ofCandidate: true).told().hasPrefix("browsers' preflights are refused on /**"))
            try await fixture.reload { $0 = candidate }
            _ = try await app.call(get("/a"))
            _ = try await fixture.client.send(preflight.with("Origin", SimulatedBrowser.origin))
            #expect(try await fixture.gate().told().hasPrefix("browsers' preflights are refused on /**"))
        }
    }

    @Test func aCandidateThatDropsACallerFailsTheLimitForOthers() async throws {
        try await withPipeline {
            $0.top = "callers: {job: {api_key: {sha256: \("a key of the job".sha256.hex)}}}"
            $0.routes = "- {path: /**, callers: [job]}"
        } test: { fixture in
            var candidate = fixture.setup
            candidate.routes = "- {path: /**}"
            try await fixture.reload(candidate: candidate)
            #expect(try await fixture.outcome(get("/a", ("X-Api-Key", "a key of the job"))) == "200")
            #expect(try await fixture.gate().told(nil, others: 1) == "")
            #expect(
                try await fixture.gate(ofCandidate: true).told(nil, others: 1).contains("100% of its other clients"))
        }
    }

    /// An older replica drops a piece with any other dimension.
    @Test func measuresAreStoredInTheReleasedDimensionsAndOutlastCrowding() {
        var route = RouteStats()
        for measure in Measure.allCases {
            for basis in ["a", "b", "c", "d"] {
                route.tallies[measure.series(on: basis)] = Tally(of: measure.series(on: basis))
            }
        }
        #expect(route.tallies.keys.allSatisfy { (0...8).contains($0.dimension.rawValue) })
        var stats = Stats()
        stats.routes["/a"] = route
        stats.routes[String(repeating: "x", count: 600_000)] = RouteStats()
        stats.fit()
        #expect(stats.routes["/a"]?.tallies.count == 4 * Measure.allCases.count)
    }
}

extension GatewayFixture {
    fileprivate func browser() throws -> SimulatedApp {
        SimulatedApp(try SimulatedBrowser(simulation, clock: clock.read), client.onPage())
    }
}
