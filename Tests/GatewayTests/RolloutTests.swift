import TestSupport
import Testing

struct RolloutTests {
    @Test func observeModeAndTheCandidatePredictExactlyWhatEnforcingDoes() async throws {
        func routes(_ mode: String) -> String {
            "- {path: /pay, tier: strong, mode: \(mode)}\n- {path: /feed, mode: \(mode)}"
        }
        try await withPipeline {
            $0.routes = routes("observe")
        } test: { fixture in
            let fleet = try [
                fixture.iPhone(), fixture.iPhone { $0.bundleVersion = "90" }, fixture.iPhone { $0.category = 2 },
                fixture.iPhone { $0.isProduction = false }, fixture.android(),
                fixture.android { $0.versionCode = 90 }, fixture.android { $0.root() },
                fixture.android { $0.labels = ["MEETS_DEVICE_INTEGRITY"] }, fixture.android { $0.tokens = .none },
            ]
            for app in fleet { try await app.enroll() }
            /// Every phone on every route, then an app from before attestation and an unsupported phone.
            func walk() async throws -> [Response] {
                var all: [Response] = []
                for path in ["/pay", "/feed"] {
                    for app in fleet { all.append(try await app.call(get(path))) }
                    all += [
                        try await fixture.client.send(get(path)),
                        try await fixture.client.send(get(path, ("X-Attest-Unavailable", "unsupported"))),
                    ]
                }
                return all
            }
            func counts(_ metric: Metric, where wanted: (JSON) -> Bool) async throws -> [String: Int] {
                let rows = try await fixture.series(metric).filter(wanted)
                return Dictionary(
                    rows.map { row in
                        (
                            ["route", "platform", "app_version", "code", "reason"].map { row[$0].string! }.joined(
                                separator: " "), row["value"].int!
                        )
                    }, uniquingKeysWith: +)
            }

            let observed = try await walk()
            #expect(
                observed.allSatisfy {
                    $0.status == 200 && ($0.seen("x-attest-reason") == nil) == ($0.seen("x-attest-token") != nil)
                })
            try await fixture.reload { $0.routes = routes("enforce") }
            #expect(try await walk().map(\.outcome) == observed.map { $0.seen("x-attest-reason") ?? "200" })
            let predicted = try await counts(.requests) { $0["outcome"].string == "unverified" }
            #expect(
                try await counts(.requests) { $0["outcome"].string == "refused" } == predicted
                    && predicted.values.reduce(0, +) == 12)

            // The candidate shuts old versions out, and opens /pay to standard devices.
            var candidate = fixture.setup
            candidate.routes = "- {path: /pay}\n- {path: /feed}"
            candidate.top =
                "tiers:\n"
                + Tiers.standardYAML.replacing("environment:", with: "bundle_version: ['>= 100'], environment:")
                .replacing("key:", with: "version_code: ['>= 100'], key:")
            try await fixture.reload(candidate: candidate)
            let live = try await walk().map(\.outcome)
            try await eventually("the comparisons") {
                try await fixture.series(.candidateRequests).reduce(0) { $0 + $1["value"].int! } == live.count
            }
            let newlyRefused = try await counts(.candidateDifferences) { $0["candidate"].string == "refuse" }
            let newlyAllowed = try await counts(.candidateDifferences) { $0["candidate"].string == "allow" }
            try await fixture.reload { $0 = candidate }
            for app in fleet { try await app.renew() }
            let changes = try await zip(live, walk().map(\.outcome)).filter { $0 != $1 }
            #expect(
                changes.count { $1 != "200" } == 4 && changes.count { $1 == "200" } == 2
                    && newlyAllowed.values.reduce(0, +) == 2)
            #expect(
                try await counts(.requests) { $0["outcome"].string == "refused" && $0["app_version"].string == "90" }
                    == newlyRefused && newlyRefused.count == 4)
        }
    }

    @Test func theCandidateSaysWhatTheLivePolicyDidNotCheckAndConsumesNothing() async throws {
        try await withPipeline { fixture in
            var candidate = fixture.setup
            candidate.routes = "- {path: /public/**}\n- {path: /token/**}\n- {path: /limited, rate_limit: 1/m}"
            try await fixture.reload(candidate: candidate)
            let app = try await fixture.iPhone().enroll()
            let open = try await app.sign(get("/public/a"))
            for request in [
                open, open, try await app.sign(get("/token/a"), .token), try await app.sign(get("/limited")),
                try await app.sign(get("/gone")),
            ] {
                #expect(try await fixture.outcome(request) == "200")
            }
            try await eventually("the comparisons") {
                try await fixture.series(.candidateRequests).reduce(0) { $0 + $1["value"].int! } == 5
            }
            let found = try await fixture.series(.candidateDifferences).map {
                "\($0["route"].string!) \($0["candidate"].string!) \($0["code"].string!)"
            }
            #expect(
                found.sorted() == [
                    "/** refuse no_route", "/limited unchecked ", "/public/** unchecked ",
                    "/token/** refuse proof_missing",
                ])
            try await fixture.reload { $0 = candidate }
            #expect(try await [fixture.outcome(open), app.call(get("/limited")).outcome] == ["200", "200"])
        }
    }

    @Test func aShareOfAddressesIsEnforcedAndOnlyGrows() async throws {
        try await withPipeline {
            $0.top = "trusted_proxies: [127.0.0.1]"
        } test: { fixture in
            var refused: [Set<Int>] = []
            for share in [25, 60] {
                try await fixture.reload { $0.routes = "- {path: /**, mode: \(share)%}" }
                var found: Set<Int> = []
                for number in 0..<250
                where try await fixture.outcome(get("/a", ("X-Forwarded-For", "192.0.2.\(number)"))) != "200" {
                    found.insert(number)
                }
                refused.append(found)
            }
            #expect(
                (45...80).contains(refused[0].count) && (125...175).contains(refused[1].count)
                    && refused[1].isSuperset(of: refused[0]))
        }
    }

    @Test func observeModeForwardsABodyThatWasTooLargeToCheck() async throws {
        try await withGateway {
            $0.routes = "- {path: /**, mode: observe}"
            $0.limits = "max_signed_body: 1KiB"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            let body = Bytes.random(300_000)
            let signed = try await app.sign(Request("POST", "/a", body: body))
            #expect(try await fixture.client.send(signed).seen("x-attest-reason") == "body_too_large")
            let head =
                "POST /a HTTP/1.1\r\nHost: \(fixture.gateway.endpoint)\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n"
                + signed.head.headers.pairs.map { "\($0): \($1)\r\n" }.joined()
            #expect(
                try await Wire.exchange(
                    (head + "\r\n493e0\r\n").bytes + body + "\r\n0\r\n\r\n".utf8, with: fixture.gateway.endpoint
                ).contains("body_too_large"))
            #expect(fixture.arrivals.items.map(\.body) == [body, body])
        }
    }

    @Test func anObservedConditionIsCountedAndChangesNothing() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**}"
            $0.top =
                "tiers: [{name: standard, android: any, apple: {os: [macos]}, observe: {android: {play_protect: [NO_ISSUES]}}}]"
        } test: { fixture in
            let app = try await fixture.android().enroll()
            #expect(
                try await fixture.series(.tierObservations).map { [$0["fact"].string, $0["result"].string] } == [
                    ["play_protect", "unreported"]
                ] && app.tier == "standard")
            try await eventually("the log line") {
                fixture.log.contains {
                    $0["event"].string == "tier_observation" && $0["install"].string == app.installID
                }
            }
            #expect(try await fixture.why(fixture.iPhone().enrolment()) == "tier_insufficient os")
        }
    }

    @Test(arguments: StoreKind.allCases) func stepUpAdmitsALowerTierForAWhile(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.routes =
                "- {path: /pay, tier: strong, step_up: true}\n- {path: /other, tier: strong}\n- {path: /**, proof: token, tier: debug}"
        } test: { fixture in
            let app = try await fixture.android { $0.root() }.enroll()
            let debug = try await fixture.debug().enroll()
            func login(
                _ app: SimulatedApp, _ level: SimulatedApp.Level = .dpop, user: String = "ann", seconds: String? = "300"
            ) async throws -> String? {
                #expect(
                    try await app.call(get("/login", ("X-Sample-User", user)).with("X-Sample-Step-Up", seconds), level)
                        .headers["x-attest-step-up"] == nil)
                let response = try await app.call(get("/pay"))
                return response.seen("x-attest-step-up-user") ?? response.outcome
            }
            #expect(
                try await [login(app, .token), login(app), login(app, seconds: nil), login(debug)] == [
                    "step_up_required", "ann", "ann", "tier_insufficient",
                ])
            #expect(try await app.call(get("/other")).outcome == "tier_insufficient")
            #expect(
                try await [login(app, user: "bo", seconds: nil), login(app, seconds: nil), login(app)] == [
                    "step_up_required", "step_up_required", "ann",
                ])
            fixture.clock.advance(.minutes(5))
            #expect(try await app.call(get("/pay")).outcome == "step_up_required")
        }
    }

    @Test func rateLimitsGoByInstallAndTierAcrossReplicas() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.routes = "- {path: /**, tier: low, rate_limit: {low: 3/m}}"
        } test: { fixture in
            let low = try await fixture.android { $0.root() }.enroll()
            let other = try await fixture.android { $0.root() }.enroll()
            let strong = try await fixture.iPhone().enroll()
            let replicas = [fixture.client, try await fixture.addGateway()]
            func burst(_ app: SimulatedApp) async throws -> [String] {
                var found: [String] = []
                for turn in 0..<4 {
                    app.client = replicas[turn % 2]
                    app.origin = replicas[turn % 2].url.origin
                    let response = try await app.call(get("/a"))
                    found.append(response.outcome + (response.headers["retry-after"]?.text ?? ""))
                }
                return found
            }
            #expect(try await [burst(low), burst(other)].allSatisfy { $0 == ["200", "200", "200", "rate_limited20"] })
            #expect(try await burst(strong) == ["200", "200", "200", "200"])
            fixture.clock.advance(.seconds(20))
            #expect(try await burst(low).prefix(2) == ["200", "rate_limited20"])
        }
    }

    @Test func preflightsAreAnsweredOnlyWhereARouteOptsIn() async throws {
        try await withPipeline {
            $0.routes = "- {path: /web, methods: [PUT], cors: {origins: ['capacitor://localhost']}}\n- {path: /**}"
        } test: { fixture in
            func preflight(_ path: String, from origin: String) -> Request {
                Request(
                    "OPTIONS", path,
                    headers: [
                        ("Origin", origin), ("Access-Control-Request-Method", "PUT"),
                        ("Access-Control-Request-Headers", "dpop"),
                    ])
            }
            let answer = try await fixture.client.send(preflight("/web", from: "capacitor://localhost"))
            #expect(
                answer.status == 204 && answer.headers["access-control-allow-origin"]?.text == "capacitor://localhost"
                    && answer.headers["access-control-allow-headers"]?.text == "dpop")
            #expect(
                try await [
                    fixture.outcome(preflight("/web", from: "https://evil.test")),
                    fixture.outcome(preflight("/a", from: "capacitor://localhost")),
                ] == ["origin_not_allowed", "credentials_missing"])
            let refusal = try await fixture.client.send(
                Request("PUT", "/web", headers: [("Origin", "capacitor://localhost")]))
            #expect(
                refusal.headers["access-control-expose-headers"]?.text.contains("X-Attest-Error") == true
                    && fixture.arrivals.items.isEmpty)
        }
    }
}
