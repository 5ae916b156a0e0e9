import TestSupport
import Testing

extension GatewayFixture.Setup {
    /// Ends the line of the simulation's credential.
    fileprivate mutating func credential(_ rest: String) { edit = { $0.replacing("expires: 2049-01-01", with: rest) } }
    fileprivate mutating func credential(tier: String) { credential("expires: 2049-01-01, tier: " + tier) }
}

struct DebugTierTests {
    @Test func aCredentialGivesItsOwnTierAndNoMore() async throws {
        let other = "{name: other, sha256: \(("other" + simulation.debugCredential).sha256.hex), expires: 2049-01-01}"
        try await withPipeline {
            $0.credential("expires: 2049-01-01, tier: standard}\n      - \(other.dropLast())")
        } test: { fixture in
            let app = try await fixture.debug().enroll()
            let seen = try await app.call(get("/attested/a"), .attested).json["headers"]
            #expect(seen["x-attest-tier"].string == "standard" && seen["x-attest-platform"].string == "debug")
            let tooHigh = try await app.call(get("/strong/a"))
            #expect(tooHigh.outcome == "tier_insufficient")
            let plain = SimulatedApp(try DebugDevice(credential: "other" + simulation.debugCredential), fixture.client)
            try await plain.enroll()
            #expect(plain.tier == "debug")

            let path = try fixture.writePolicy()
            let explained = try await attestgate("explain", "--policy", path, "GET", "/a", "--install", app.installID)
            for line in ["the credential simulator has tier standard", "Not strong", "It passes this route."] {
                #expect(explained.output.contains(line), "\(explained.output)")
            }
            let checked = try await attestgate("check", "--policy", path)
            #expect(checked.errors.contains("simulator of shop gives any script the tier standard"))
            #expect(checked.status == 0 && !checked.errors.contains("other"))
            let cases = try fixture.scratch.write(
                "cases.yaml",
                """
                - {request: GET /a, install: {platform: debug, credential: simulator}, expect: verified, tier: standard}
                - {request: GET /a, install: {platform: debug, credential: other}, expect: tier_insufficient}
                - {request: GET /strong/a, install: {platform: debug, credential: simulator, exception: strong}, expect: verified}
                - {request: GET /a, install: {platform: debug, credential: simulator, exception: low}, expect: verified}
                """)
            let tested = try await attestgate("test", cases, "--policy", path)
            #expect(tested.status == 0, "\(tested.output)\(tested.errors)")
        }
    }

    @Test func anEndedCredentialGivesNoTier() async throws {
        try await withPipeline {
            $0.credential(tier: "strong")
        } test: { fixture in
            let app = try await fixture.debug().enroll()
            try await fixture.reload { $0.credential("expires: 2020-01-01, tier: strong") }
            let (shown, renewal) = try await (fixture.details(of: app), fixture.why(app.renewal(withEvidence: false)))
            #expect(shown["tier"].string == "debug" && renewal == "evidence_invalid credential_expired")
        }
    }

    @Test func anOverrideGivesItNothing() async throws {
        try await withPipeline {
            $0.credential(tier: "low")
        } test: { fixture in
            let (app, rooted) = try await (fixture.debug().enroll(), fixture.android { $0.root() }.enroll())
            try await fixture.post("/api/override", .of(["relax": "tiers", "for": "1h"]))
            try await fixture.catchUp()
            let seen = try await [app.call(get("/a")).outcome, rooted.call(get("/a")).outcome]
            #expect(seen == ["tier_insufficient", "200"])
        }
    }

    // MARK: Tokens

    @Test func aTokenEndsWithItsCredentialsLine() async throws {
        try await withPipeline {
            $0.credential(tier: "standard")
        } test: { fixture in
            let app = try await fixture.debug().enroll()
            try await fixture.reload()
            var seen = [try await fixture.why(app.sign(get("/a")))]
            try await fixture.reload { $0.credential(tier: "low") }
            seen.append(try await fixture.why(app.sign(get("/a"))))
            try await app.renew()
            seen += try await [fixture.why(app.sign(get("/a"))), fixture.why(app.sign(get("/low/a")))]
            let digest = simulation.debugCredential.sha256
            try await fixture.reload { $0.edit = { $0.replacing(digest.hex, with: digest.sha256.hex) } }
            seen.append(try await fixture.why(app.sign(get("/low/a"))))
            let changed = "token_expired credential_changed"
            #expect(seen == ["200", changed, "tier_insufficient platform", "200", changed])
        }
    }

    @Test func aCandidateJudgesByItsOwnCredential() async throws {
        try await withPipeline {
            $0.credential(tier: "standard")
        } test: { fixture in
            var candidate = fixture.setup
            candidate.credential(tier: "low")
            try await fixture.reload(candidate: candidate)
            let app = try await fixture.debug().enroll()
            for path in ["/a", "/low/a"] { _ = try await app.call(get(path)) }
            try await eventually("the comparisons") {
                try await fixture.series(.candidateRequests).reduce(0) { $0 + ($1["value"].int ?? 0) } == 2
            }
            let found = try await fixture.series(.candidateDifferences).map { $0["code"].string }
            #expect(found == ["tier_insufficient"])
        }
    }

    @Test func aTokenDoesNotOutlastItsCredential() async throws {
        try await withPipeline { fixture in
            let end = Timestamp(seconds: fixture.clock.read().seconds + 60)
            try await fixture.reload { $0.credential("expires: \(end), tier: standard") }
            let app = try await fixture.debug().enroll()
            let before = try await fixture.why(app.sign(get("/a")))
            fixture.clock.advance(.seconds(61))
            let after = try await fixture.why(app.sign(get("/a")))
            #expect([before, after] == ["200", "token_expired expired"])
        }
    }
}
