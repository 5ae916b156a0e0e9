import TestSupport
import Testing

struct ExplainTests {
    @Test func aPhoneThatCannotBringEvidenceDoesNotPassAnAttestedRoute() async throws {
        try await withPipeline {
            $0.apple = ["signed_requests: true"]
            $0.routes = "- {path: /**, proof: attested, tier: low}"
        } test: { fixture in
            let (sound, lapsed) = (try await fixture.android().enroll(), try await fixture.android().enroll())
            let (withoutPlay, signing) = (
                try await fixture.android { $0.tokens = .none }.enroll(), try fixture.iPhone()
            )
            try await signing.enrollForSignedRequests()
            fixture.clock.advance(.hours(25))
            try await lapsed.obtainToken(by: lapsed.renewal(withEvidence: false).with("X-Attest-Unavailable", "play"))
            #expect(try await fixture.explanation(of: sound, at: "/a") == "200")
            for app in [lapsed, withoutPlay, signing] {
                #expect(try await fixture.explanation(of: app, at: "/a") == "evidence_required")
            }
        }
    }

    @Test func anInstallWhoseEvidenceThePolicyNoLongerTakesDoesNotPass() async throws {
        try await withPipeline { fixture in
            let (iPhone, debug) = (try await fixture.iPhone().enroll(), try await fixture.debug().enroll())
            try await fixture.reload {
                $0.edit = { $0.replacing(Simulation.appID, with: "ABCDE12345.a").replacing("2049-", with: "2020-") }
            }
            #expect(try await fixture.explanation(of: iPhone, at: "/debug/a") == "app_mismatch")
            #expect(try await fixture.explanation(of: debug, at: "/debug/a") == "evidence_invalid")
        }
    }

    @Test(arguments: [false, true]) func theGatewaysOwnPathsAreToldAsLive(signsRequests: Bool) async throws {
        try await withPipeline {
            $0.apple = ["signed_requests: \(signsRequests)"]
        } test: { fixture in
            let policy = fixture.runtimes[0].configuration.policy
            let names = ["challenge", "enroll", "session", "grant", "jwks.json", "other"].map { "/attest/v1/" + $0 }
            for path in names + ["/apple/attest", "/apple/attest-init", "/apple/other"] {
                let response = try await fixture.client.send(Request("PUT", path))
                #expect(
                    response.headers["allow"]?.text == policy.ownEndpoints[path]?.joined(separator: ", "), "\(path)")
                #expect(policy.answersItself(path) == (response.outcome != "credentials_missing"), "\(path)")
            }
            let path = try fixture.writePolicy()
            let told = try await attestgate("explain", "--policy", path, "POST", "/apple/attest-init").output
            #expect(told.contains("answers this itself") == signsRequests && told.contains("/**") != signsRequests)
            let unknown = try await attestgate("explain", "--policy", path, "POST", "/attest/v1/other")
            #expect(unknown.status == 1 && unknown.output.contains("no_route"))
            let cases = "- {request: POST /apple/attest-init, expect: credentials_missing}".bytes
            #expect(((try? PolicyCase.all(in: cases, path: "c", for: policy)) == nil) == signsRequests)
        }
    }

    @Test func preflightsGraphQLRulesAndPhonesWithoutPlayAreToldAsLive() async throws {
        try await withPipeline {
            $0.routes = """
                - {path: /web, methods: [PUT], cors: {origins: [https://a.test]}}
                - {path: /pay, proof: attested, tier: low}
                - {path: /fresh, max_attestation_age: 1h, tier: low}
                - {path: /**, tier: low, graphql: {rules: [{fields: mutation.pay, tier: strong}]}}
                """
        } test: { fixture in
            let path = try fixture.writePolicy()
            let cases = """
                - {request: PUT /web, preflight: https://a.test, expect: allowed, route: /web}
                - {request: PUT /web, preflight: https://b.test, expect: origin_not_allowed}
                - {request: GET /web, preflight: https://a.test, expect: credentials_missing}
                - {request: GET /pay, install: {platform: android, facts: {key: tee}}, expect: evidence_required}
                - {request: GET /pay, install: {platform: android, facts: {testing: false}}, expect: verified}
                """
            let run = try await attestgate("test", fixture.scratch.write("cases.yaml", cases), "--policy", path)
            #expect(run.output.hasSuffix("5 passed, 0 failed\n"), "\(run)")
            let preflight = try await attestgate("explain", "--policy", path, "OPTIONS", "/web").output
            #expect(preflight.contains("answers a preflight for PUT itself, and allows https://a.test."))

            let withoutPlay = try await fixture.android { $0.tokens = .none }.enroll().installID
            let fresh = try await attestgate("explain", "--policy", path, "GET", "/fresh", "--install", withoutPlay)
            #expect(fresh.output.contains("this route refuses it from 20"), "\(fresh)")

            let id = try await fixture.android { $0.root() }.enroll().installID
            func explain(_ field: String) async throws -> (status: Int, output: String, errors: String) {
                try await attestgate("explain", "--policy", path, "POST", "/g", "--install", id, field)
            }
            #expect(try await explain("--host=a").output.hasSuffix("refuses it with tier_insufficient.\n"))
            #expect(try await explain("--field=query.a").output.hasSuffix("It passes this route.\n"))
            #expect(try await explain("--field=pay").status == 2)
        }
    }
}
