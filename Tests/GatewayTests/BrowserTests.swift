import TestSupport
import Testing

private let site = SimulatedBrowser.origin

private func withSite(
    _ web: [String] = [], _ configure: (inout GatewayFixture.Setup) -> Void = { _ in },
    test: (GatewayFixture) async throws -> Void
) async throws {
    try await withPipeline(
        {
            $0.web = web
            $0.routes = """
                - {path: /attested/**, proof: attested, tier: low}
                - {path: /outage/**, proof: attested, tier: low, on_outage: forward}
                - {path: /limited, tier: low, rate_limit: 1/h, cors: {origins: ["\(site)"]}}
                - {path: /other-site, tier: low, cors: {origins: ["https://other.example.com"]}}
                - {path: /low/**, tier: low}
                - {path: /standard}
                """
            configure(&$0)
        }, test: test)
}

extension GatewayFixture {
    fileprivate func browser(at origin: String = site, _ change: (SimulatedBrowser) -> Void = { _ in }) throws
        -> SimulatedApp
    {
        let browser = try SimulatedBrowser(simulation, clock: clock.read)
        change(browser)
        return SimulatedApp(browser, client.onPage(at: origin))
    }

    fileprivate func whyEnrolling(_ app: SimulatedApp, at origin: String? = site) async throws -> String {
        try await why(app.enrolment().with("Origin", origin))
    }

    fileprivate var turnstileCalls: Int { mock.with { $0.calls[.siteverify] ?? 0 } }
}

struct BrowserTests {
    @Test func aBrowserEnrolsIntoTheLowTier() async throws {
        try await withSite { fixture in
            let app = try await fixture.browser().enroll()
            #expect(app.installID == app.device.thumbprint && app.tier == "low")
            let response = try await app.call(get("/low/a"))
            #expect(response.seen("x-attest-platform") == "web" && response.seen("x-attest-app") == "shop")
            #expect(try await app.call(get("/attested/a"), .attested).seen("x-attest-proof") == "attested")
            #expect(try await fixture.why(app.sign(get("/standard"))) == "tier_insufficient platform")
            #expect(try await fixture.details(of: app)["facts"]["hostname"].string == "shop.example.com")
        }
    }

    @Test(arguments: [
        (Defect.badSignature, "evidence_invalid turnstile_refused"), (.wrongBinding, "binding_mismatch cdata"),
        (.wrongApp, "app_mismatch wrong_hostname"),
    ])
    func badEvidenceIsRefusedWhereverItComes(defect: Defect, expected: String) async throws {
        try await withSite { fixture in
            #expect(try await fixture.whyEnrolling(fixture.browser { $0.defect = defect }) == expected)
            let app = try await fixture.browser().enroll()
            app.device.defect = defect
            #expect(try await fixture.why(app.renewal(withEvidence: true)) == expected)
            #expect(try await fixture.why(app.sign(get("/attested/a"), .attested)) == expected)
        }
    }

    @Test(arguments: [site + ".example.net", site + ":8443", "http://shop.example.com", "https://shop.example", "null"])
    func anOriginIsComparedWhole(origin: String) async throws {
        try await withSite { fixture in
            #expect(try await fixture.whyEnrolling(fixture.browser(), at: origin) == "app_mismatch wrong_origin")
            let response = try await fixture.client.send(preflight("/attest/v1/enroll", from: origin))
            #expect(response.outcome == "origin_not_allowed" && response.headers["access-control-allow-origin"] == nil)
            #expect(fixture.turnstileCalls == 0)
        }
    }

    @Test(arguments: [String(repeating: "a", count: 2049), "a\u{0}b"])
    func aMalformedTokenCostsNoCall(token: String) async throws {
        try await withSite { fixture in
            var request = try await fixture.browser().enrolment().with("Origin", site)
            request.body = JSON.of(["platform": "web", "captcha_token": token]).encoded
            #expect(try await fixture.why(request) == "evidence_invalid malformed")
            #expect(fixture.turnstileCalls == 0)
        }
    }

    @Test func evidenceDoesNotVouchForAnotherKey() async throws {
        try await withSite { fixture in
            let owner = try await fixture.browser().enroll()
            var request = try await fixture.browser().enroll().renewal(withEvidence: true)
            var body = try JSON(parsing: request.body)
            body["install_id"] = owner.installID.json
            request.body = body.encoded
            #expect(try await fixture.why(request) == "proof_invalid wrong_key")
        }
    }

    @Test func theKeyAloneRenewsForAnHour() async throws {
        try await withSite { fixture in
            let app = try await fixture.browser().enroll()
            fixture.clock.advance(.minutes(59))
            try await app.renew()
            fixture.clock.advance(.minutes(2))
            let excused = try await app.renewal(withEvidence: false).with("X-Attest-Unavailable", "widget_blocked")
            #expect(try await fixture.outcome(excused) == "attestation_stale")
            try await app.renew(withEvidence: true)
            #expect(fixture.turnstileCalls == 2)
        }
    }

    @Test(arguments: [MockVendors.Fault.status(500), .status(429), .status(400), .empty, .garbage])
    func aFaultOfTurnstilesIsNoVerdict(fault: MockVendors.Fault) async throws {
        try await withSite { fixture async throws in
            fixture.mock.with { $0.outages[.siteverify] = fault }
            #expect(try await fixture.whyEnrolling(fixture.browser()).hasPrefix("vendor_unavailable "))
        }
    }

    @Test(arguments: [(500, "200"), (429, "vendor_unavailable"), (400, "vendor_unavailable")])
    func onlyARealOutageOpensARoute(status: Int, expected: String) async throws {
        try await withSite { fixture in
            let app = try await fixture.browser().enroll()
            fixture.mock.with { $0.outages[.siteverify] = .status(status) }
            #expect(try await app.call(get("/outage/a"), .attested).outcome == expected)
        }
    }

    @Test func aWrongSecretIsTheOperatorsFault() async throws {
        try await withSite {
            $0.edit = { $0.replacing(MockTurnstile.secret, with: "mistyped") }
        } test: { fixture in
            let why = try await fixture.whyEnrolling(fixture.browser())
            #expect(why == "vendor_unavailable turnstile_secret" && !fixture.logText.contains("mistyped"))
        }
    }

    @Test func anOutageOpensTheBreakerAndStartsTheGrace() async throws {
        try await withSite(["outage_grace: 2h"]) { fixture in
            let app = try await fixture.browser().enroll()
            fixture.mock.with { $0.outages[.siteverify] = .status(503) }
            fixture.clock.advance(.hours(2))
            for _ in 0..<7 { try await app.renew(withEvidence: true) }
            try await app.renew()
            #expect(app.tier == "low" && fixture.turnstileCalls == 1 + 5)
            let health = try await fixture.series(.vendorUp).map {
                "\($0["vendor"].string ?? "") \($0["value"].int ?? -1)"
            }
            #expect(health.sorted() == ["apple 1", "google 1", "turnstile 0"])
            fixture.clock.advance(.minutes(61))
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == "vendor_unavailable")
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "attestation_stale")
        }
    }

    @Test func junkSpendsNeitherTheReserveNorGooglesBudget() async throws {
        try await withSite(["daily_checks: 10"]) { fixture in
            let app = try await fixture.browser().enroll()
            var last = ""
            for _ in 0..<4 { last = try await fixture.whyEnrolling(fixture.browser { $0.defect = .badSignature }) }
            #expect(last == "vendor_unavailable decode_budget")
            try await app.renew(withEvidence: true)
            #expect(try await fixture.series(.turnstileChecksSpent).map { $0["value"].int } == [5])
            #expect(try await fixture.series(.decodesSpent).map { $0["value"].int } == [0])
        }
    }

    @Test func tiersNameTheWebOrAreClosedToIt() async throws {
        let tiers =
            "tiers: [{name: standard, web: {hostname: [beta.example.com]}}, {name: low, apple: any, android: any}]"
        try await withSite {
            $0.top = tiers
        } test: { fixture in
            #expect(try await fixture.whyEnrolling(fixture.browser()).hasPrefix("tier_insufficient "))
            try await fixture.reload { $0.top = tiers.replacing("beta", with: "shop") }
            #expect(try await fixture.browser().enroll().tier == "standard")
        }
    }

    private func preflight(_ path: String, from origin: String = site) -> Request {
        Request(
            "OPTIONS", path,
            headers: [
                ("Origin", origin), ("Access-Control-Request-Method", "POST"),
                ("Access-Control-Request-Headers", "content-type,x-attest-dpop"),
            ])
    }

    @Test(arguments: ["challenge", "enroll", "session", "grant"]) func endpointsAnswerPreflights(name: String)
        async throws
    {
        try await withSite { fixture in
            let response = try await fixture.client.send(preflight("/attest/v1/" + name))
            #expect(response.status == 204 && response.headers["access-control-allow-origin"]?.text == site)
            #expect(response.headers["access-control-allow-headers"]?.text == "content-type,x-attest-dpop")
            try await fixture.reload { $0.web = nil }
            #expect(try await fixture.outcome(preflight("/attest/v1/" + name)) == "method_not_allowed")
        }
    }

    @Test func aPageCanReadEveryRefusal() async throws {
        try await withSite { fixture in
            let app = try await fixture.browser().enroll()
            #expect(try await app.call(get("/low/a")).headers["access-control-allow-origin"] == nil)
            #expect(try await app.call(get("/other-site"), .none).headers["access-control-allow-origin"] == nil)
            _ = try await app.call(get("/limited"))
            var refusals = [try await app.call(get("/limited")), try await app.call(get("/nowhere"))]
            refusals.append(try await app.client.send(Request("POST", "/attest/v1/enroll")))
            fixture.clock.advance(.minutes(11))
            refusals.append(try await app.call(get("/low/a")))
            #expect(refusals.map(\.outcome) == ["rate_limited", "no_route", "request_malformed", "token_expired"])
            for refusal in refusals {
                #expect(refusal.headers["access-control-allow-origin"]?.text == site)
                #expect(refusal.headers["access-control-expose-headers"]?.text.contains("X-Attest-Error") == true)
            }
        }
    }
}
