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
                    $0.status == 200 && ($0.seen("x-attest-reason") == nil) == ($0.seen("x-attest-install") != nil)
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
            $0.top = "tiers: [{name: standard, android: any, observe: {android: {play_protect: [NO_ISSUES]}}}]"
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
            #expect(try await fixture.why(fixture.iPhone().enrolment()) == "tier_insufficient platform")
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

struct GrantTests {
    private let routes = "- {path: /up/*, grants: {max_lifetime: 2h, max_uses: 2}}\n- {path: /**}"

    private func grant(
        _ app: SimulatedApp, _ target: String = "/up/a?v=1", _ more: JSON = .of(["uses": 9]),
        level: SimulatedApp.Level = .signed
    ) async throws -> Response {
        try await app.call(
            Request(
                post: "/attest/v1/grant",
                .object(JSON.of(["method": "PUT", "target": target]).members! + more.members!)), level)
    }

    private func upload(_ grant: Response, _ target: String = "/up/a?v=1", method: String = "PUT", body: Bytes = [1])
        -> Request
    {
        Request(method, target, headers: [("X-Attest-Grant", grant.json["grant"].string ?? "")], body: body)
    }

    /// A request holds the configuration that it began with, so one that is never freed shows here.
    @Test func noKindOfRequestOutlivesItsAnswer() async throws {
        try await withPipeline {
            $0.routes = routes
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            weak let used = fixture.runtimes[0].configuration.snapshot
            let app = try await fixture.android().enroll()
            let signer = try fixture.iPhone()
            try await signer.enrollForSignedRequests()
            var requests = [upload(try await grant(app)), try signer.assert(get("/a"), at: fixture.clock.now)]
            for level in SimulatedApp.Level.allCases { requests.append(try await app.sign(get("/a"), level)) }
            for request in requests { _ = try await fixture.client.send(request) }
            #expect(fixture.arrivals.items.count == 4 && used != nil)
            try await fixture.reload()
            try await eventually("the old configuration to be freed") { used == nil }
        }
    }

    @Test func aGrantWhoseUsesWereLostIsNotUsedAgain() async throws {
        try await withGateway {
            $0.store = .redis
            $0.routes = routes
        } test: { fixture in
            let request = upload(try await grant(fixture.iPhone().enroll(), "/up/a?v=1", .of(["uses": 1])))
            try await fixture.redis?.cli("save")
            #expect(try await fixture.outcome(request) == "200")
            fixture.clock.advance(.seconds(1))
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            var why = ""
            try await eventually("the store") {
                why = try await fixture.why(request)
                return !why.hasPrefix("store_unavailable")
            }
            #expect(why == "grant_invalid epoch")
        }
    }

    @Test(arguments: StoreKind.allCases) func aGrantPassesLaterForItsOwnRequestAndUses(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.routes = routes
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            let first = try await grant(app)
            let expiring = try await grant(app, "/up/a?v=1", .of(["expires_in": 60]))
            let ended = try await grant(app)
            #expect(first.json["uses"].int == 2 && first.json["expires_in"].int == 7200)
            #expect(
                try await [grant(app, "/a").outcome, grant(app, level: .dpop).outcome, grant(app, "up").outcome] == [
                    "grant_not_allowed", "proof_missing", "request_malformed",
                ])
            #expect(try await grant(fixture.android { $0.root() }.enroll()).outcome == "tier_insufficient")
            fixture.clock.advance(.hours(1))
            for (request, code) in [
                (upload(first, "/up/b?v=1"), "grant_invalid"), (upload(first, "/up/a"), "grant_invalid"),
                (upload(first, method: "DELETE"), "grant_invalid"), (upload(first, "/a"), "grant_not_allowed"),
                (upload(expiring), "grant_invalid"),
            ] {
                #expect(try await fixture.outcome(request) == code)
            }
            let response = try await fixture.client.send(upload(first))
            #expect(
                response.seen("x-attest-proof") == "grant" && response.seen("x-attest-install") == app.installID
                    && response.seen("x-attest-grant") == nil)
            #expect(
                try await [fixture.outcome(upload(first)), fixture.outcome(upload(first))] == ["200", "grant_invalid"])
            _ = try await fixture.admin("POST", "/api/installs/\(app.installID)/revoke")
            #expect(try await fixture.outcome(upload(ended)) == "install_revoked")
        }
    }

    @Test(arguments: [0, 10, 3_000_000]) func aBodyThatMissesItsHashNeverArrivesComplete(size: Int) async throws {
        try await withPipeline {
            $0.routes = routes
        } test: { fixture in
            let body = Bytes.random(size + 1)
            let made = try await grant(
                fixture.iPhone().enroll(), "/up/a?v=1", .of(["uses": 2, "body_sha256": body.sha256.base64]))
            #expect(try await fixture.outcome(upload(made, body: Bytes(body.dropLast()))) == "request_mismatch")
            #expect(
                try await fixture.outcome(upload(made, body: body)) == "200"
                    && fixture.arrivals.items.map(\.body) == [body])
        }
    }
}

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

struct AdminTests {
    @Test func aPageFromAnotherOriginCanNeitherReadNorChange() async throws {
        try await withPipeline { fixture in
            let path = "/api/installs/\(try await fixture.iPhone().enroll().installID)"
            for header in [
                ("Origin", "https://evil.test"), ("Origin", "null"), ("Sec-Fetch-Site", "cross-site"),
                ("Sec-Fetch-Site", "same-site"), ("Host", "evil.test"),
            ] {
                for (method, target) in [("GET", "/metrics"), ("GET", path), ("POST", path + "/revoke")] {
                    #expect(try await fixture.admin(method, target, headers: [header]).status == 403)
                }
            }
            #expect(try await fixture.admin("GET", path + "/revoke").status == 404)
            #expect(try await fixture.admin("GET", path).json["revoked_at"] == .null)
            #expect(try await fixture.admin("GET", "/api/installs").json["installs"].array?.count == 1)
        }
    }

    @Test func withATokenEverythingButTheHealthChecksNeedsIt() async throws {
        let token = "0123456789abcdef"
        try await withPipeline {
            $0.edit = { $0.replacing("admin: 127.0.0.1:0", with: "admin: {listen: '127.0.0.1:0', token: \(token)}") }
        } test: { fixture async throws in
            for (path, status) in [
                ("/healthz", 200), ("/readyz", 200), ("/metrics", 401), ("/", 401), ("/api/installs", 401),
            ] { #expect(try await fixture.admin("GET", path).status == status) }
            for (value, status) in [
                ("Bearer " + token, 200), ("Basic " + "me:\(token)".base64, 200), ("Bearer " + token + "0", 401),
            ] {
                #expect(
                    try await fixture.admin("GET", "/metrics", headers: [("Authorization", value)]).status == status)
            }
        }
    }

    @Test func offLoopbackWithoutATokenOnlyTheHealthChecksAnswer() async throws {
        try await withGateway {
            $0.edit = { $0.replacing("admin: 127.0.0.1:0", with: "admin: 0.0.0.0:0") }
        } test: { fixture in
            let client = try await fixture.connect(
                to: HostPort(host: "127.0.0.1", port: fixture.gateway.adminEndpoint!.port))
            #expect(
                try await [client.send(get("/healthz")).status, client.send(get("/metrics")).status] == [200, 403])
        }
    }

    @Test func labelValuesStayBoundedWhateverClientsSend() async throws {
        try await withPipeline { fixture in
            for number in 0..<130 {
                try await fixture.iPhone { $0.bundleVersion = number == 0 ? "\"}\n<b>" : "\(number)" }.enroll()
                _ = try await fixture.client.send(
                    Request(
                        "M\(number)", "/p\(number)",
                        headers: [("X-Attest-Unavailable", "r\(number)"), ("X-Attest-Token", "t\(number)")]))
            }
            let text = try await fixture.admin("GET", "/metrics").body.text
            #expect(
                text.pieces("\n").count { $0.hasPrefix("attestgate_requests_total") } == 103 && !text.contains("<b>")
                    && !text.contains("r12"))
        }
    }
}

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
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == "vendor_unavailable")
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
