import Synchronization
import TestSupport
import Testing

struct FactTests {
    private static func tiers(_ platform: String, _ condition: String) -> String {
        "tiers:\n- {name: strong, \(platform): {\(condition)}}\n- {name: standard, apple: {environment: [production]}, android: any}\n- {name: low, apple: any}"
    }

    private func check(
        _ fixture: GatewayFixture, _ platform: String, _ cases: [(condition: String, make: () throws -> SimulatedApp)],
        plain: () throws -> SimulatedApp
    ) async throws {
        for (condition, make) in cases {
            try await fixture.reload { $0.top = Self.tiers(platform, condition) }
            #expect(try await [make().enroll().tier, plain().enroll().tier] == ["strong", "standard"], "\(condition)")
        }
    }

    @Test func eachAppleFactReachesATier() async throws {
        try await withPipeline { fixture in
            let launches = [
                (2, "testflight"), (3, "development"), (5, "enterprise"), (6, "developer_id"), (10, "other"),
            ]
            try await check(
                fixture, "apple",
                launches.map { number, name in
                    ("launch: [\(name)]", { try fixture.iPhone { $0.category = UInt32(number) } })
                } + [
                    ("environment: [development]", { try fixture.iPhone { $0.isProduction = false } }),
                    ("bundle_version: ['> 120']", { try fixture.iPhone { $0.bundleVersion = "120.1" } }),
                    ("os: [macos]", { try fixture.iPhone { $0.platform = "macosx" } }),
                    ("os_version: ['< 27']", { try fixture.iPhone { $0.osVersion = "18.2" } }),
                    (
                        "mac_secure: [true]",
                        {
                            try fixture.iPhone {
                                $0.platform = "macosx"
                                $0.accessControl = SimulatedIPhone.secureMacBlob
                            }
                        }
                    ),
                ], plain: { try fixture.iPhone() })
        }
    }

    @Test func eachAndroidFactReachesATier() async throws {
        try await withPipeline { fixture in
            func verdict(_ part: String, _ text: String) -> () throws -> SimulatedApp {
                { try fixture.android { $0.editVerdict = { $0[part] = try! JSON(parsing: text) } } }
            }
            let key = Bytes.random(32)
            try await check(
                fixture, "android",
                [
                    (
                        "app: [UNRECOGNIZED_VERSION]",
                        { try fixture.android { $0.recognition = "UNRECOGNIZED_VERSION" } }
                    ),
                    ("version_code: ['>= 121']", { try fixture.android { $0.versionCode = 121 } }),
                    (
                        "device: [MEETS_VIRTUAL_INTEGRITY]",
                        { try fixture.android { $0.labels = ["FUTURE_LABEL", "MEETS_VIRTUAL_INTEGRITY"] } }
                    ),
                    ("license: [UNLICENSED]", verdict("accountDetails", "{\"appLicensingVerdict\":\"UNLICENSED\"}")),
                    (
                        "sdk_version: ['>= 33']",
                        verdict("deviceIntegrity", "{\"deviceAttributes\":{\"sdkVersion\":36}}")
                    ),
                    (
                        "activity: [LEVEL_1]",
                        verdict("deviceIntegrity", "{\"recentDeviceActivity\":{\"deviceActivityLevel\":\"LEVEL_1\"}}")
                    ),
                    (
                        "play_protect: {not: [HIGH_RISK]}",
                        verdict("environmentDetails", "{\"playProtectVerdict\":\"NO_ISSUES\",\"future\":{}}")
                    ),
                    (
                        "access_risk: [KNOWN_CAPTURING]",
                        verdict(
                            "environmentDetails",
                            "{\"appAccessRiskVerdict\":{\"appsDetected\":[\"KNOWN_INSTALLED\",\"KNOWN_CAPTURING\"]}}")
                    ),
                    ("testing: [true]", verdict("testingDetails", "{\"isTestingResponse\":true}")),
                    ("key: [strongbox]", { try fixture.android { $0.usesStrongBox = true } }),
                    ("boot: [self_signed]", { try fixture.android { $0.bootState = 1 } }),
                    ("boot_key: [\(key.hex.uppercased())]", { try fixture.android { $0.bootKey = key } }),
                    ("provisioning: [remote]", { try fixture.android { $0.isRemotelyProvisioned = true } }),
                    ("patch_age: ['> 365']", { try fixture.android { $0.patchLevel = 202001 } }),
                ], plain: { try fixture.android() })
        }
    }

    @Test(arguments: StoreKind.allCases) func usersGiveFactsAndCanBeForgotten(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.top = Self.tiers("apple", "user_installs: ['<= 2'], install_users: ['<= 1']")
        } test: { fixture in
            func tier(_ app: SimulatedApp, after user: String? = nil) async throws -> String {
                if let user {
                    #expect(try await app.call(get("/a", ("X-Sample-User", user))).headers["x-attest-user"] == nil)
                }
                try await app.renew(withEvidence: true)
                return app.tier
            }
            let apps = [
                try await fixture.iPhone().enroll(), try await fixture.iPhone().enroll(),
                try await fixture.iPhone().enroll(),
            ]
            #expect(
                try await [tier(apps[0], after: "ann"), tier(apps[1], after: "ann"), tier(apps[2], after: "ann")] == [
                    "strong", "strong", "standard",
                ])
            _ = try await fixture.client.send(
                get("/public/a", ("X-Sample-User", "ann"), ("X-Attest-Unavailable", "unsupported")))
            let history = try await fixture.admin("GET", "/api/users/ann").json
            #expect(
                history["installs"].array?.map { $0["id"].string } == apps.map(\.installID)
                    && history["unavailable"].array?.count == 1)
            fixture.clock.advance(.days(31))
            #expect(try await [tier(apps[2]), tier(apps[2], after: "bo")] == ["strong", "standard"])

            #expect(
                try await attestgate("installs", "delete", "--user", "ann", "--policy", fixture.writePolicy()).status
                    == 0)
            #expect(try await [fixture.admin("GET", "/api/users/ann").outcome, tier(apps[2])] == ["404", "strong"])
            fixture.clock.advance(.days(91))
            #expect(try await fixture.details(of: apps[2])["users"] == .array([]))
        }
    }

    @Test func historyIsBounded() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            for number in 0..<120 {
                _ = try await app.call(get("/a", ("X-Sample-User", "u\(number)")))
                _ = try await fixture.client.send(
                    get("/public/a", ("X-Sample-User", "u0"), ("X-Attest-Unavailable", "e")))
            }
            #expect(
                try await [
                    fixture.details(of: app)["users"].array?.count,
                    fixture.admin("GET", "/api/users/u0").json["unavailable"].array?.count,
                ] == [32, 100])
        }
    }
}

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
            #expect(try await fixture.outcome(fixture.android().enrolment()) == code)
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
            for _ in 0..<5 { requests.append(try await fixture.android().enrolment()) }
            let client = fixture.client
            let answered = Collected<String>()
            for request in requests { Task { answered.add(try await client.send(request).outcome) } }
            try await eventually("Google to be called") { fixture.mock.with { $0.calls[.decode] } == 5 }
            #expect(try await fixture.iPhone().enroll().call(get("/a")).status == 200 && answered.items.isEmpty)
            try await eventually("the calls to time out") {
                answered.items == Array(repeating: "vendor_unavailable", count: 5)
            }
            #expect(try await fixture.why(fixture.android().enrolment()) == "vendor_unavailable breaker_open")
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
            let apps = [try await fixture.android().enroll(), try await fixture.android().enroll()]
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
            #expect(try await fixture.why(fixture.android().enrolment()) == "vendor_unavailable decode_budget")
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
            fixture.clock.advance(DecodeBudget.nextReset(after: fixture.clock.now) - fixture.clock.now)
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
        #expect(DecodeBudget.nextReset(after: Timestamp(rfc3339: now)!).description == reset)
    }
}

struct FraudMetricTests {
    private let setting = Simulation.fraudMetricSetting.replacing("}", with: ", rate: 100000/s}")

    @Test func twoReplicasRefreshAThousandReceiptsOnceEach() async throws {
        let example = try File.read(projectRoot + "/policies/leaderboard.yaml").text
        let tiers = String(
            example[example.firstRange(of: "tiers:")!.lowerBound..<example.firstRange(of: "routes:")!.lowerBound])
        try await withPipeline {
            $0.store = .redis
            $0.apple = [setting]
            $0.top = tiers
            $0.routes = "- {path: /**, tier: casual}"
        } test: { fixture in
            try await fixture.addGateway()
            let apps = try (0..<1000).map { _ in try fixture.iPhone() }
            let farm = apps.prefix(3).map(\.iPhone.keyID)
            fixture.mock.with { state in
                for key in farm { state.riskMetrics[key] = 80 }
                state.faults[.fraud] =
                    [304, 401, 404, 429, 503, 400, 304, 401, 404, 429, 503, 500].map { .status($0) } + [
                        .empty, .garbage,
                    ]
            }
            for app in apps { try await app.enroll() }
            #expect(apps.allSatisfy { $0.tier == "ranked" })
            for _ in 0..<20 where fixture.mock.with(\.refreshes.count) < 1000 {
                async let other: Void = fixture.runtimes[1].catchUp()
                try await fixture.catchUp()
                try await other
                // A lease must not run out under a refresh that the background job has in hand.
                try await eventually("refreshes to settle") {
                    var counted = 0
                    for replica in 0..<2 {
                        let calls =
                            try await fixture.admin("GET", "/api/overview", replica: replica).json["metrics"][
                                Metric.vendorCalls.rawValue
                            ].array ?? []
                        counted += calls.filter { $0["vendor"].string == "apple" }.reduce(0) { $0 + $1["value"].int! }
                    }
                    return counted == fixture.mock.with { $0.calls[.fraud] ?? 0 }
                }
                if fixture.mock.with(\.refreshes.count) < 1000 { fixture.clock.advance(.minutes(4)) }
            }
            #expect(
                fixture.mock.with {
                    $0.refreshes.count == 1000 && $0.refreshes.values.allSatisfy { $0 == 1 } && $0.calls[.fraud] == 1014
                })
            try await eventually("the alert") { !fixture.alerts(.fraudMetric).isEmpty }
            for app in apps.prefix(4) { try await app.renew() }
            #expect(apps.prefix(4).map(\.tier) == ["casual", "casual", "casual", "ranked"])
            #expect(fixture.alerts(.fraudMetric).count == 1)
        }
    }

    @Test func aFailedRefreshChangesNothingAndIsRepeatedLaterAndLater() async throws {
        try await withPipeline {
            $0.apple = [setting]
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            func metric(after span: TimeSpan) async throws -> Int? {
                fixture.clock.advance(span)
                try await fixture.catchUp()
                return try await fixture.details(of: app)["facts"]["fraud_metric"].int
            }
            try await eventually("the first refresh") { try await metric(after: .zero) == 1 }
            let key = app.iPhone.keyID
            fixture.mock.with {
                $0.riskMetrics[key] = 99
                $0.outages[.fraud] = .garbage
            }
            #expect(try await metric(after: .hours(23)) == 1 && fixture.mock.with { $0.calls[.fraud] } == 1)
            for _ in 0..<40 { #expect(try await metric(after: .minutes(4)) == 1) }
            #expect((4...10).contains(fixture.mock.with { $0.calls[.fraud] ?? 0 }))
            fixture.mock.with { $0.outages = [:] }
            try await eventually("the next refresh") { try await metric(after: .hours(1)) == 99 }
            // By default the metric blocks nobody.
            try await app.renew(withEvidence: true)
            #expect(app.tier == "strong")

            // "No data" ends the count only once the key has left Apple's window.
            fixture.mock.with { $0.outages[.fraud] = .status(404) }
            #expect(try await metric(after: .days(2)) == 99)
            try await eventually("the count to end") { try await metric(after: .days(1)) == 0 }
            #expect(try await fixture.clock.now - fixture.details(of: app)["enrolled_at"].time! > .days(30))
        }
    }

    @Test func oneAppsWrongKeyDoesNotHoldUpAnothersReceipts() async throws {
        let otherID = Simulation.appID + ".two"
        let wrong = setting.replacing(Simulation.appleKeyID, with: "WRONGKEY01")
        try await withPipeline {
            $0.apple = [setting]
            $0.edit = { $0.replacing("apps:\n", with: "apps:\n  two: {apple: {app_ids: [\(otherID)], \(wrong)}}\n") }
        } test: { fixture in
            for _ in 0..<8 { try await fixture.iPhone { $0.appID = otherID }.enroll() }
            try await eventually("the breaker to open") {
                try await fixture.catchUp()
                return try await fixture.series(.vendorUp).contains {
                    $0["vendor"].string == "apple" && $0["value"].int == 0
                }
            }
            let app = try await fixture.iPhone().enroll()
            try await eventually("the other app's metric") {
                try await fixture.catchUp()
                return try await fixture.details(of: app)["facts"]["fraud_metric"].int == 1
            }
        }
    }
}

struct AlertTests {
    @Test func eachCauseIsRaisedOnceAPeriodAndDeliveredSigned() async throws {
        try await withGateway {
            $0.apple = ["expect: {launch: [app_store], bundle_version: ['>= 100']}"]
        } test: { fixture in
            let deliveries = Collected<(signature: String, body: Bytes)>()
            let hook = try await fixture.serve { exchange in
                deliveries.add(
                    (
                        exchange.request.headers["x-attest-signature"]?.text ?? "",
                        try await exchange.readBody(limit: 9999, until: .never)
                    ))
                await exchange.send(Response(status: deliveries.items.count == 1 ? 500 : 204))
            }
            try await fixture.reload {
                $0.top =
                    "alerts: {webhook: 'http://\(hook.endpoint)', secret: s3, unsupported_per_user: 3, unsupported_per_app: 6}"
            }
            for _ in 0..<2 {
                let clone = try await fixture.iPhone {
                    $0.category = 5
                    $0.bundleVersion = "99"
                }.enroll()
                try await clone.renew(withEvidence: true)
                clone.iPhone.counter = 0
                #expect(
                    try await [
                        fixture.outcome(clone.renewal(withEvidence: true)),
                        fixture.details(of: clone)["counter_faults"].serialized,
                    ] == ["counter_stale", "1"])
                for _ in 0..<4 {
                    _ = try await fixture.client.send(
                        get("/public/a", ("X-Sample-User", "ann"), ("X-Attest-Unavailable", "unsupported")))
                }
            }
            let causes: [AlertCause] = [
                .unexpectedLaunch, .unexpectedBundleVersion, .counterWentBack, .unsupportedForUser, .unsupportedForApp,
            ]
            try await eventually("five alerts and one retry") { deliveries.items.count == 6 }
            #expect(causes.map { fixture.alerts($0).count } == [1, 1, 1, 1, 1])
            for (signature, body) in deliveries.items {
                let time = fixture.clock.now.seconds
                #expect(signature == "t=\(time),v1=" + ("\(time).".bytes + body).hmacSHA256(key: "s3".bytes).hex)
            }
            fixture.clock.advance(.hours(1))
            try await fixture.iPhone { $0.category = 5 }.enroll()
            try await eventually("the next period's alert") { fixture.alerts(.unexpectedLaunch).count == 2 }
        }
    }
}

struct SignedRequestTests {
    @Test(arguments: StoreKind.allCases) func anAppThatSignsEveryRequestEnrolsAndCalls(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.apple = ["signed_requests: true", "counter_window: 4"]
        } test: { fixture in
            let app = try fixture.iPhone()
            let now = fixture.clock.now
            let upload = Request("POST", "/a?b=c", body: [0xff, 0, 0xfe, 0x7c])
            #expect(try await fixture.outcome(app.assert(upload, at: now)) == "install_unknown")
            try await app.enrollForSignedRequests()
            #expect(app.installID == app.iPhone.keyID.base64)

            let first = try app.assert(upload, at: now)
            let second = try app.assert(upload, at: now)
            let response = try await fixture.client.send(second)
            #expect(
                try response.seen("x-attest-proof") == "signed"
                    && JWS(response.seen("x-attest-token")!).payload()["tier"].string == "strong")
            #expect(try await [fixture.outcome(first), fixture.outcome(first)] == ["200", "counter_stale"])
            var changed = try app.assert(upload, at: now)
            changed.body[0] = 0xfd
            let cases: [(Request, String)] = [
                (changed, "evidence_invalid"), (try app.assert(upload, at: now - .minutes(6)), "timestamp_stale"),
                (try app.assert(upload, at: now + .minutes(6)), "timestamp_stale"),
                (try app.assert(get("/a|b"), at: now), "request_malformed"),
                (try app.assert(upload, at: now, pathOnly: true), "evidence_invalid"),
                (try app.assert(get("/attested/a"), at: now), "evidence_required"),
                (first.with("X-Signature", nil), "proof_missing"), (first.with("X-Timestamp", "now"), "proof_invalid"),
            ]
            for (request, code) in cases { #expect(try await fixture.outcome(request) == code) }
            app.iPhone.category = 3
            #expect(try await fixture.outcome(app.assert(upload, at: now)) == "tier_insufficient")

            app.iPhone.category = 4
            try await fixture.reload { $0.apple = ["signed_requests: {query: false}"] }
            #expect(try await fixture.outcome(app.assert(upload, at: now, pathOnly: true)) == "200")
            try await fixture.reload { $0.apple = [] }
            #expect(
                try await [
                    fixture.outcome(app.assert(upload, at: now)),
                    fixture.outcome(Request("POST", "/apple/attest-init")),
                ] == ["credentials_missing", "credentials_missing"])
        }
    }

    @Test func aSessionIDEnrolsOnce() async throws {
        try await withPipeline {
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            let session = try await fixture.client.send(Request("POST", "/apple/attest-init")).json
            let attestation = try fixture.iPhone().iPhone.attest(clientDataHash: session["nonce"].string!.sha256)
            let request = Request(
                post: "/apple/attest", .of(["sessionId": session["sessionId"], "attestation": attestation.base64]))
            let outcomes = try await [fixture.outcome(request), fixture.outcome(request)]
            #expect(outcomes == ["200", "challenge_invalid"])
        }
    }

    @Test func aRequestFromBeforeCountersWereLostCannotBeReplayed() async throws {
        try await withGateway {
            $0.store = .redis
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            let app = try fixture.iPhone()
            try await app.enrollForSignedRequests()
            try await fixture.redis?.cli("save")
            let request = try app.assert(get("/a"), at: fixture.clock.now)
            #expect(try await fixture.outcome(request) == "200")
            fixture.clock.advance(.seconds(1))
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            try await eventually("the store") { try await fixture.outcome(request) == "timestamp_stale" }
            try await eventually("every loop") {
                try await fixture.outcome(app.assert(get("/a"), at: fixture.clock.now)) == "200"
            }
            #expect(fixture.arrivals.items.count == 2)
        }
    }
}
