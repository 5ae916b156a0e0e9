import TestSupport
import Testing

/// A refusal needs a fault of the client's, or a real outage.
struct HonestPhoneTests {
    @Test(arguments: [-120, -2, 2, 120]) func aVendorsClockMayDifferFromOurs(seconds: Int) async throws {
        try await withPipeline { fixture in
            let clock = fixture.clock
            let skewed: WallClock = { clock.now + .seconds(seconds) }
            let android = try SimulatedAndroid(simulation, clock: skewed)
            android.isRemotelyProvisioned = true
            for device in [try SimulatedIPhone(simulation, clock: skewed), android] as [any SimulatedDevice] {
                #expect(try await SimulatedApp(device, fixture.client).enroll().tier == "strong")
            }
        }
    }

    @Test func googlesTokenServiceMayBeBehind() async throws {
        try await withPipeline { fixture async throws in
            fixture.mock.with { $0.tokenClockOffset = .seconds(-2) }
            #expect(try await fixture.android().enroll().tier == "strong")
        }
    }

    @Test func aRestartOnSQLitePacesRenewals() async throws {
        try await withPipeline {
            $0.limits = "renewals: 10/m"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            await fixture.runtimes[0].stop()
            app.client = try await fixture.addGateway()
            var paced = 0
            for _ in 0..<12 where (try? await app.challenge("session")) == nil { paced += 1 }
            #expect(paced == 2)
        }
    }

    @Test func aPhoneWhosePatchHasAgedIsAskedForANewKey() async throws {
        try await withPipeline {
            $0.top = "tiers: [{name: standard, android: {patch_age: ['<= 90']}}, {name: low, android: any, apple: any}]"
            $0.routes = "- {path: /**}"
        } test: { fixture in
            let app = try await fixture.android().enroll()
            let old = Int(fixture.clock.now.description.prefix(7).filter { $0 != "-" })
            fixture.clock.advance(.days(120))
            let refusal = try await fixture.client.send(app.renewal(withEvidence: true))
            #expect(refusal.outcome == "install_unknown" && refusal.json["action"].string == "enroll")
            #expect(try await fixture.android().enroll().tier == "standard")

            // One that was not updated is not asked again and again, but it is asked later.
            let stale = try await fixture.android { $0.patchLevel = old }.enroll()
            fixture.clock.advance(.days(13))
            try await stale.renew(withEvidence: true)
            fixture.clock.advance(.days(1))
            #expect(stale.tier == "low")
            let withoutPlay = try await stale.renewal(withEvidence: false).with("X-Attest-Unavailable", "unsupported")
            #expect(try await fixture.outcome(withoutPlay) == "200")
            #expect(try await fixture.why(stale.renewal(withEvidence: true)) == "install_unknown evidence_aged")
        }
    }

    @Test func aPathWithSeveralReadingsIsServedIfItMeetsThemAll() async throws {
        try await withPipeline {
            $0.routes = """
                - {path: /health, proof: none}
                - {path: /orders}
                - {path: /orders/**}
                - {path: /pay, tier: strong}
                - {path: /v1/old, strip_prefix: /v1, proof: none}
                - {path: /**, mode: observe}
                """
        } test: { fixture in
            let app = try await fixture.iPhone { $0.category = 2 }.enroll()
            #expect(try await fixture.client.send(get("/health/")).seen("x-attest-status") == "unverified")
            #expect(try await app.call(get("/orders/")).seen("x-attest-status") == "verified")
            #expect(try await fixture.outcome(get("/orders/")) == "credentials_missing")
            for request in [get("/pay/"), try await app.sign(get("/PAY")), get("/v1/old/"), get("/a/../b")] {
                #expect(try await fixture.outcome(request) == "path_ambiguous")
            }
            #expect(try await fixture.iPhone().enroll().call(get("/pay/")).status == 200)
            let late = try await app.sign(get("/Orders"))
            fixture.clock.advance(.hours(1))
            #expect(try await fixture.outcome(late) == "token_expired")

            try await fixture.reload { $0.routes = "- {path: /health/**, proof: none}\n- {path: /**, mode: observe}" }
            for path in ["/a/../b", "/health/../b", "/a%5Cb"] {
                #expect(try await fixture.client.send(get(path)).seen("x-attest-reason") == "path_ambiguous")
            }
            try await fixture.reload { $0.routes = "- {path: /**, mode: observe, add_prefix: /mobile}" }
            #expect(try await fixture.outcome(get("/../admin")) == "path_ambiguous")
        }
    }

    @Test func anInstallThatEnrolsAgainInTheTickOfItsDeletionPasses() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.android().enroll()
            fixture.clock.advance(.milliseconds(1500))
            _ = try await fixture.admin("DELETE", "/api/installs/" + app.installID)
            try await fixture.catchUp()
            let earlier = try await app.sign(get("/a"))
            #expect(try await app.call(get("/a")).outcome == "install_unknown")
            #expect(
                try await [app.enroll().call(get("/a")).outcome, fixture.outcome(earlier)] == [
                    "200", "install_unknown",
                ])
        }
    }

    @Test func evidenceMayBeWrappedAsEncodersWrapIt() async throws {
        func wrapped(_ json: JSON, by lineBreak: String) -> JSON {
            if let items = json.array { return .array(items.map { wrapped($0, by: lineBreak) }) }
            let text = Array(json.string ?? "")
            return stride(from: 0, to: text.count, by: 76).map { String(text[$0...].prefix(76)) + lineBreak }.joined()
                .json
        }
        try await withPipeline { fixture in
            for lineBreak in ["\n", "\r\n"] {
                func rewrap(_ request: Request, _ member: String) throws -> Request {
                    var request = request
                    var body = try JSON(parsing: request.body)
                    body[member] = wrapped(body[member], by: lineBreak)
                    request.body = body.encoded
                    return request
                }
                let android = try fixture.android()
                let iPhone = try fixture.iPhone()
                try await android.obtainToken(by: rewrap(android.enrolment(), "key_attestation"))
                try await iPhone.obtainToken(by: rewrap(iPhone.enrolment(), "attestation"))
                try await iPhone.obtainToken(by: rewrap(iPhone.renewal(withEvidence: true), "assertion"))
                try await iPhone.obtainToken(by: rewrap(iPhone.renewal(withEvidence: false), "install_id"))
                #expect([android.tier, iPhone.tier] == ["strong", "strong"])
            }
        }
    }
}
