import Store
import TestSupport
import Testing

struct RateLimitTests {
    private static let guarded = """
        - path: /login
          tier: debug
          rate_limit: [{by: body.username, rate: 3/h, count: [401]}, {by: network, rate: 8/h, count: [401]}]
        - {path: /invite, tier: debug, rate_limit: [{by: body.username, rate: 3/h, count: [404]}]}
        """

    /// With a `user`, the API takes the password.
    private func login(_ name: String, as user: String? = nil, at path: String = "/login") -> Request {
        Request(post: path, .of(["username": name])).with("X-Sample-User", user)
            .with("X-Sample-Status", user == nil ? "401" : nil)
    }

    private func reached(_ count: Int, _ send: (Int) async throws -> Response) async throws -> Int {
        var passed = 0
        for number in 0..<count where try await send(number).headers["x-attest-error"] == nil { passed += 1 }
        return passed
    }

    private func guesses(_ count: Int, at name: String, _ fixture: GatewayFixture) async throws -> Int {
        try await reached(count) { _ in try await fixture.debug().enroll().call(login(name)) }
    }

    @Test(arguments: StoreKind.allCases) func aGuesserIsStoppedAndCannotLockTheOwnerOut(store: StoreKind) async throws {
        try await withPipeline {
            ($0.routes, $0.store) = (Self.guarded, store)
        } test: { fixture async throws in
            let owner = try await fixture.iPhone().enroll()
            #expect(try await reached(10) { _ in try await owner.call(login("ann", as: "user-1")) } == 10)
            #expect(try await guesses(6, at: " ANN", fixture) == 3)
            let refused = try await fixture.debug().enroll().call(login("ann"))
            #expect(refused.headers["retry-after"]?.text == "1200")
            #expect(try await fixture.logLine(of: refused)["reason"].string == "value")

            // The refused guesses have cost the network nothing. Then it is used up too.
            let sprayer = try await fixture.debug().enroll()
            #expect(try await reached(9) { try await sprayer.call(login("name\($0)")) } == 5)
            #expect(try await owner.call(login("Ann ", as: "user-1")).outcome == "200")
            #expect(try await owner.call(login("bob")).outcome == "rate_limited")
            #expect(try await reached(5) { _ in try await owner.call(login("ann")) } == 3)
            #expect(try await guesses(1, at: "ann", fixture) == 0)
        }
    }

    @Test func signingInToOnesOwnAccountGainsNothing() async throws {
        try await withPipeline {
            $0.routes = Self.guarded.replacing("8/h", with: "99/h")
        } test: { fixture async throws in
            func prepared(_ request: Request) async throws -> [SimulatedApp] {
                var apps: [SimulatedApp] = []
                for _ in 0..<3 { apps.append(try await fixture.debug().enroll()) }
                for app in apps { _ = try await app.call(request) }
                return apps
            }
            let apps =
                try await prepared(login("eve", as: "eve")) + prepared(login("ánn", as: "eve"))
                + prepared(login("ann", as: "eve", at: "/invite"))
                + prepared(login("ann", as: "eve").with("X-Sample-Status", "403"))
            #expect(try await reached(apps.count) { try await apps[$0].call(login("ann")) } == 3)
            // Where an API tells `BOB` from `bob`, that account has one allowance, however many installs it has.
            let alike = try await prepared(login("BOB", as: "eve"))
            #expect(try await reached(9) { try await alike[$0 % 3].call(login("bob")) } == 3)
        }
    }

    @Test func signingInLiftsNoCapOnSuccesses() async throws {
        try await withPipeline {
            $0.routes = """
                - path: /login
                  rate_limit: [{by: body.username, rate: 9/h, count: [200]}, {by: route, rate: 2/h, count: [200]}]
                """
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            #expect(try await reached(5) { _ in try await app.call(login("ann", as: "eve")) } == 2)
        }
    }

    @Test func erasingAUserForgetsTheirValuesAndTheStoreNeverHoldsOne() async throws {
        try await withPipeline {
            $0.routes = Self.guarded
        } test: { fixture async throws in
            let owner = try await fixture.iPhone().enroll()
            _ = try await owner.call(login("ann@example.com", as: "user-1"))
            #expect(try await guesses(4, at: "ann@example.com", fixture) == 3)
            func isStored(_ text: String) async throws -> Bool {
                try await Child(["grep", "-qrF", "--include=store.db*", text, fixture.scratch.path]).end() == 0
            }
            #expect(try await [isStored("known_values"), isStored("ann@example.com")] == [true, false])
            #expect(try await fixture.admin("DELETE", "/api/users/user-1").status < 300)
            #expect(try await isStored("known_values") == false)
            #expect(try await owner.call(login("ann@example.com")).outcome == "rate_limited")
        }
    }

    @Test func anOwnerWhoSendsOnlyOneOfTheLimitedValuesIsSpared() async throws {
        try await withPipeline {
            $0.routes = """
                - path: /login
                  tier: debug
                  rate_limit:
                    - {by: body.email, rate: 9/h, count: [401]}
                    - {by: body.username, rate: 9/h, count: [401]}
                    - {by: network, rate: 3/h, count: [401]}
                """
        } test: { fixture async throws in
            let owner = try await fixture.iPhone().enroll()
            _ = try await owner.call(login("ann", as: "user-1"))
            #expect(try await guesses(4, at: "ann", fixture) == 3)
            #expect(try await owner.call(login("ann", as: "user-1")).outcome == "200")
        }
    }

    @Test func countsAndOwnersOutlastAKeyRotationOnEveryReplica() async throws {
        try await withPipeline {
            ($0.routes, $0.store) = (Self.guarded, .redis)
        } test: { fixture async throws in
            let owner = try await fixture.iPhone().enroll()
            _ = try await owner.call(login("ann", as: "user-1"))
            #expect(try await guesses(3, at: "ann", fixture) == 3)
            try fixture.scratch.write("next.pem", PrivateKey(generating: .p256).pem)
            for keys in ["session.pem, next.pem", "next.pem"] {
                try await fixture.reload { $0.session = "keys: [\(keys)]" }
                try await fixture.catchUp()
            }
            let other = try await SimulatedApp(fixture.debug().device, fixture.addGateway()).enroll()
            #expect(try await other.call(login("ann")).outcome == "rate_limited")
            try await owner.renew(withEvidence: true)
            #expect(try await owner.call(login("ann", as: "user-1")).outcome == "200")
        }
    }

    @Test func aRequestInFlightCountsAndStaysCountedWithoutAReply() async throws {
        try await withGateway { fixture async throws in
            let arrived = Collected<Int>()
            let api = try await fixture.serve { exchange in
                arrived.add(1)
                await Loops.peers.sleep(.milliseconds(300))
                exchange.abort()
            }
            let routes = "- {path: /**, proof: none, rate_limit: [{by: query.name, rate: 2/h, count: [401]}]}"
            let closed = try freePort()
            try await fixture.reload { ($0.routes, $0.upstream) = (routes, "\"http://127.0.0.1:\(closed)\"") }
            let request = Request("POST", "/a?name=ann")
            // An API that is down has been told nothing, so it costs nothing.
            for _ in 0..<3 { #expect(try await fixture.outcome(request) == "upstream_unavailable") }
            try await fixture.reload { $0.upstream = "\"http://\(api.endpoint)\"" }
            let burst = try await fixture.outcomes(atOnce: Array(repeating: request, count: 10))
            #expect(burst == ["upstream_unavailable": 2, "rate_limited": 8] && arrived.items.count == 2)
            #expect(try await fixture.outcome(request) == "rate_limited")
        }
    }

    @Test func eachKeyCountsWhatItShares() async throws {
        try await withPipeline {
            $0.top = "trusted_proxies: [127.0.0.1]"
            $0.routes = """
                - {path: /network, proof: none, rate_limit: {by: network, rate: 1/h}}
                - {path: /header, proof: none, rate_limit: [{by: header.X-To, rate: 1/h}]}
                - {path: /watched, proof: none, mode: observe, rate_limit: [{by: route, rate: 1/h}]}
                - {path: /key, rate_limit: [{by: attestation_key, rate: 1/h}]}
                - {path: /tier, tier: debug, rate_limit: [{by: route, tier: low, rate: 1/h}]}
                - {path: /two, rate_limit: [{by: install, rate: 1/m}, {by: install, rate: 2/h}]}
                """
        } test: { fixture async throws in
            func passes(_ path: String, from address: String, to name: String? = nil) async throws -> Bool {
                try await fixture.outcome(get(path, ("X-Forwarded-For", address)).with("X-To", name)) == "200"
            }
            for path in ["/network", "/header"] {
                for (address, expected) in [
                    ("192.0.2.1", true), ("192.0.2.200", false), ("192.0.3.1", true), ("2001:db8:1:1::1", true),
                    ("2001:db8:1:2::1", false),
                ] {
                    #expect(try await passes(path, from: address) == expected, "\(path) \(address)")
                }
            }
            #expect(
                try await [passes("/header", from: "192.0.2.1", to: "a"), passes("/header", from: "::1", to: "A")] == [
                    true, false,
                ])
            let watched = try await [fixture.client.send(get("/watched")), fixture.client.send(get("/watched"))]
            #expect(watched.map { $0.seen("x-attest-reason") } == [nil, "rate_limited"])

            let iPhones = try await [fixture.iPhone().enroll(), fixture.iPhone().enroll()]
            let androids = try await [fixture.android().enroll(), fixture.android().enroll()]
            let weak = try await [fixture.android { $0.isLocked = false }.enroll(), fixture.debug().enroll()]
            #expect(try await reached(4) { try await iPhones[$0 % 2].call(get("/key")) } == 2)
            #expect(try await reached(2) { try await androids[$0].call(get("/key")) } == 1)
            #expect(try await reached(4) { try await (weak + iPhones)[$0].call(get("/tier")) } == 3)
            let slowly = try await reached(3) { _ in
                fixture.clock.advance(.minutes(1))
                return try await iPhones[0].call(get("/two"))
            }
            #expect(slowly == 2)
        }
    }

    @Test func theShortFormsKeepTheirKeysInAList() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.routes = "- {path: /a, rate_limit: {standard: 1/h, strong: 1/h}, user_rate_limit: 5/h}"
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            #expect(try await app.call(get("/a")).outcome == "200")
            let route = "route:" + StoreKey.digest("/a", size: 9)
            let keys = try await fixture.redis?.cli("keys", "*r:route:*") ?? ""
            #expect(
                keys.contains("r:\(route):\(app.installID)") && keys.contains("r:\(route):unnamed:\(app.installID)"))
            try await fixture.reload {
                $0.routes = "- {path: /a, rate_limit: [{by: network, rate: 9/h}, {by: install, rate: 1/h}]}"
            }
            #expect(try await app.call(get("/a")).outcome == "rate_limited")
        }
    }

    @Test func aRuleThatRefusesCostsTheRouteNothingAndAnObservedRateLiftsNoOther() async throws {
        try await withPipeline {
            $0.routes = """
                - {path: /g, rate_limit: 3/h, graphql: {rules: [{fields: [mutation.like], rate_limit: 1/h}]}}
                - {path: /otp, proof: none, rate_limit: [{by: route, rate: 3/h}]}
                - {path: /**, proof: none, mode: observe, rate_limit: [{by: route, rate: 1/h}]}
                """
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            #expect(
                try await reached(4) { _ in try await app.call(Request(post: "/g", .of(["query": "mutation { like }"])))
                } == 1)
            #expect(try await reached(4) { _ in try await app.call(Request(post: "/g", .of(["query": "{ a }"]))) } == 2)
            #expect(try await reached(6) { _ in try await fixture.client.send(get("/OTP")) } == 3)
        }
    }

    @Test func aBodyThatCannotBeReadAndAStoreThatIsDownLetNothingThrough() async throws {
        try await withPipeline {
            ($0.store, $0.storeWait) = (.redis, "0s")
            $0.limits += ", max_signed_body: 1KiB"
            $0.routes = """
                - {path: /open, proof: none, on_outage: forward, rate_limit: [{by: network, rate: 9/h}]}
                - {path: /query, proof: none, rate_limit: [{by: query.username, rate: 9/h}]}
                - {path: /login, proof: none, rate_limit: [{by: body.username, rate: 9/h}]}
                """
        } test: { fixture async throws in
            let padded = Request(post: "/login", .of(["pad": String(repeating: "a", count: 2000), "username": "ann"]))
            #expect(try await fixture.outcome(padded) == "body_too_large")
            #expect(
                try await fixture.why(login("ann", at: "/query?username=bob")) == "request_malformed ambiguous_value")
            let upload = Request(
                "PUT", "/query?username=ann", headers: [("Content-Type", "image/png")], body: padded.body)
            #expect(try await fixture.client.send(upload).json["body_length"].int == padded.body.count)
            #expect(
                try await fixture.client.send(login("ann")).json["body_sha256"].string == login("ann").body.sha256.hex)
            try await fixture.redis?.kill()
            #expect(try await fixture.outcome(login("ann")) == "store_unavailable")
            #expect(try await fixture.client.send(get("/open")).seen("x-attest-reason") == "store_unavailable")
        }
    }

    @Test func aCandidateIsJudgedByTheEntriesThatItSharesWithTheLivePolicy() async throws {
        try await withPipeline {
            $0.routes =
                "- {path: /**, proof: none, mode: observe, rate_limit: [{by: network, rate: 1/h}, {by: route, rate: 9/h}]}"
        } test: { fixture async throws in
            var candidate = fixture.setup
            candidate.routes = "- {path: /**, proof: none, rate_limit: [{by: network, rate: 1/h}]}"
            try await fixture.reload(candidate: candidate)
            #expect(try await reached(2) { _ in try await fixture.client.send(get("/a")) } == 2)
            try await eventually("the comparisons") {
                try await fixture.series(.candidateRequests).first?["value"].int == 2
            }
            let found = try await fixture.series(.candidateDifferences)
            #expect(
                found.map { "\($0["candidate"].string!) \($0["code"].string!) \($0["value"].int!)" } == [
                    "refuse rate_limited 1"
                ])
        }
    }

    /// One address, an unlocked phone, and a new install for every three tries.
    @Test func theExamplePolicyStopsGuessingAndPumping() async throws {
        let routes = try File.read("\(projectRoot)/policies/accounts.yaml").text.split(separator: "\nroutes:\n")[1]
        try await withPipeline {
            $0.routes = String(routes)
        } test: { fixture async throws in
            let owner = try await fixture.iPhone().enroll()
            _ = try await owner.call(login("ann", as: "user-1"))
            var (guessed, sent) = (0, 0)
            for round in 0..<150 {
                let app = try await fixture.android { ($0.isLocked, $0.tokens) = (false, .none) }.enroll()
                guessed += try await reached(3) { _ in try await app.call(login("ann")) }
                sent += try await reached(3) {
                    try await app.call(Request(post: "/otp/send", .of(["phone": "+1555\(round)0\($0)"])))
                }
            }
            #expect(guessed == 10 && sent == 20)
            #expect(try await owner.call(login("ann", as: "user-1")).outcome == "200")
            #expect(try await owner.call(Request(post: "/otp/send", .of(["phone": "+15550100"]))).outcome == "200")
        }
    }
}
