import TestSupport
import Testing

/// What is missing, unknown or out of range takes the strict reading, and the API acts on the request that was judged.
struct StrictReadingTests {
    private func withoutPlay(_ app: SimulatedApp) async throws -> Request {
        try await app.renewal(withEvidence: false).with("X-Attest-Unavailable", "play")
    }

    @Test func evidenceThatIsWithheldOrRevokedNeverRaisesATier() async throws {
        try await withPipeline {
            $0.top = """
                tiers:
                - {name: standard, android: {play_protect: [NO_ISSUES, unreported], boot: [verified, unreported]}}
                - {name: low, android: any, apple: any}
                """
            $0.routes = "- {path: /**}"
        } test: { fixture in
            let risky = try await fixture.android {
                $0.editVerdict = { $0["environmentDetails"] = .of(["playProtectVerdict": "HIGH_RISK"]) }
            }.enroll()
            let rooted = try await fixture.android { $0.root() }.enroll()
            try await risky.obtainToken(by: withoutPlay(risky))
            #expect(try await risky.call(get("/a")).outcome == "tier_insufficient")
            risky.android.tokens = .none
            #expect(try await risky.enroll().tier == "low")

            fixture.mock.with { $0.revokedSerials = [simulation.teeBatch.certificate.serialNumber] }
            fixture.clock.advance(.hours(1))
            try await fixture.catchUp()
            try await rooted.renew()
            #expect(rooted.tier == "low")
        }
    }

    @Test func aPhoneWithNoChainCannotRenewForEverWithoutAVerdict() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.android { $0.sendsChain = false }.enroll()
            fixture.clock.advance(.hours(47))
            #expect(try await fixture.outcome(withoutPlay(app)) == "200")
            fixture.clock.advance(.hours(1))
            #expect(try await fixture.outcome(withoutPlay(app)) == "attestation_stale")
        }
    }

    @Test(arguments: [("{standard: 1/m}", "rate_limited"), ("{standard: 1/m, low: unlimited}", "200")])
    func aTierThatIsLeftOutHasTheLimitOfTheNearestBetterOne(limit: String, second: String) async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, tier: low, rate_limit: \(limit)}"
        } test: { fixture in
            let rooted = try await fixture.android { $0.root() }.enroll()
            #expect(try await [rooted.call(get("/a")).outcome, rooted.call(get("/a")).outcome] == ["200", second])
        }
    }

    @Test(arguments: [(29, "standard"), (nil, "standard"), (33, "strong")] as [(Int?, String)])
    func beforeAndroid13TheStrongLabelNeedsARecentPatch(sdk: Int?, tier: String) async throws {
        try await withPipeline { fixture in
            let app = try fixture.android {
                $0.patchLevel = 202001
                $0.editVerdict = { $0["deviceIntegrity"]["deviceAttributes"] = .of(["sdkVersion": sdk]) }
            }
            #expect(try await app.enroll().tier == tier)
        }
    }

    @Test func aFactOutsideWhatItCanMeanIsUnreported() async throws {
        try await withPipeline { fixture in
            func month(in days: Int) -> Int {
                Int((fixture.clock.now + .days(days)).description.prefix(7).filter { $0 != "-" })!
            }
            let early = try await fixture.android { $0.patchLevel = month(in: 40) }.enroll()
            let nextYear = try await fixture.android { $0.patchLevel = month(in: 150) }.enroll()
            let absurd = try await fixture.android {
                $0.patchLevel = 209912
                $0.editVerdict = { $0["deviceIntegrity"]["deviceAttributes"] = .of(["sdkVersion": 99999]) }
            }.enroll()
            #expect(try await fixture.details(of: early)["facts"]["patch_age"].int == 0)
            fixture.clock.advance(.days(150))
            for app in [nextYear, absurd] { #expect(try await fixture.details(of: app)["facts"]["patch_age"] == .null) }
            #expect(try await fixture.details(of: absurd)["facts"]["sdk_version"] == .null)
        }
    }

    @Test func onlyATrustedProxyMayNameAnotherPath() async throws {
        try await withPipeline {
            $0.top = "trusted_proxies: [192.0.2.1]"
        } test: { fixture async throws in
            for name in ["x-original-url", "x-rewrite-url", "x_original_url", "x.rewrite.url"] {
                let request = get("/public/a", (name, "/public/1"))
                #expect(try await fixture.client.send(request).seen(name) == nil)
                #expect(try await fixture.client(at: "192.0.2.1").send(request).seen(name) == "/public/1")
            }
        }
    }

    @Test func aMethodOverrideOnASignedRequestNeedsTheRoutesLeave() async throws {
        try await withPipeline {
            $0.routes = """
                - {path: /admin, methods: [DELETE], tier: strong}
                - {path: /legacy, method_override: true}
                - {path: /admin, proof: none}
                - {path: /**}
                """
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            for name in ["X-HTTP-Method-Override", "X-HTTP-Method", "X_Method_Override"] as [StaticString] {
                #expect(
                    try await fixture.why(app.sign(Request("POST", "/a")).with(name, "DELETE"))
                        == "request_mismatch method_override")
                #expect(try await fixture.outcome(app.sign(Request("POST", "/a")).with(name, "post")) == "200")
                #expect(try await fixture.outcome(app.sign(Request("POST", "/legacy")).with(name, "DELETE")) == "200")
            }
            #expect(try await fixture.outcome(Request("POST", "/admin?a=1&%5Fmethod=delete")) == "path_ambiguous")
            let many = (0..<7000).map { "M\($0 % 100)" }.joined(separator: ",")
            #expect(
                try await fixture.why(get("/a", ("X-HTTP-Method-Override", many))) == "path_ambiguous method_overrides")
        }
    }

    @Test(
        arguments: [
            (nil, "private"), ("max-age=60", "private, max-age=60"), ("Public, max-age=60", "Public, max-age=60"),
            ("s-maxage=5", "s-maxage=5"), ("no-store", "no-store"),
            ("private=\"Set-Cookie\"", "private, private=\"Set-Cookie\""),
        ] as [(String?, String)])
    func aProtectedReplyIsPrivateUnlessTheAPISharesIt(said: String?, sent: String) async throws {
        try await withPipeline {
            $0.routes = "- {path: /public/**, proof: none}\n- {path: /**, shared_cache: true}"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            #expect(try await app.call(get("/a").with("X-Sample-Cache", said)).headers["cache-control"]?.text == sent)
            #expect(
                try await fixture.client.send(get("/public/a").with("X-Sample-Cache", said)).headers["cache-control"]?
                    .text == said)
        }
    }

    @Test(arguments: StoreKind.allCases) func aClockThatJumpsOnAndBackRevivesNoProof(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.session += ", ttl: 1m"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            let request = try await app.sign(get("/a"))
            #expect(try await fixture.outcome(request) == "200")
            for jump in [2, -2] {
                fixture.clock.step(.minutes(jump))
                _ = try await app.challenge("session")
                try await fixture.catchUp()
            }
            #expect(try await fixture.why(request) == "token_expired epoch")
            try await app.renew()
            #expect(try await app.call(get("/a")).status == 200)
        }
    }
}
