import TestSupport
import Testing

private func mismatches(_ cases: String, against policy: Policy) async throws -> [String] {
    var files = FileLoader { _ in #"{"pay": "mutation { transfer }", "read": "{ balance }"}"#.bytes }
    let runner = CaseRunner(policy, persisted: PersistedOperations(policy.routes, files: &files), at: .now)
    var found: [String] = []
    for test in try PolicyCase.all(in: cases.bytes, path: "cases.yaml", for: policy) {
        if let mismatch = await runner.mismatch(in: test) { found.append("\(test.name): \(mismatch)") }
    }
    return found
}

struct PolicyCaseTests {
    private let policy = try! Policy(
        yaml: """
            upstreams: {api: "http://127.0.0.1:9000"}
            apps:
              shop: {apple: {app_ids: ABCDE12345.shop, min_version: 120}, web: {origins: "https://a.test", turnstile: {secret: s}}}
            callers:
              billing: {api_key: {sha256: \(Bytes(repeating: 0, count: 32).hex)}, addresses: 10.0.0.0/8, rate_limit: 2/s}
              partner: {api_key: {sha256: \(Bytes(repeating: 0, count: 32).hex)}}
              office: {addresses: 192.0.2.0/24}
            routes:
              - {path: /billing, callers: [billing, office], apps: []}
              - {path: /watched, mode: observe}
              - {path: /half, mode: 50%}
              - path: /graphql
                graphql:
                  persisted: operations.json
                  rules: [{fields: mutation.transfer, proof: attested}, {fields: "mutation.*", rate_limit: 2/m}]
              - {path: /a, name: plain}
            """.bytes, path: "policy.yaml"
    ) { _ in nil }

    @Test(arguments: [("nginx", "body_unavailable"), ("envoy, body: true", "verified")])
    func aProxyThatKeepsTheBodyPassesNoSignedRoute(dialect: String, expected: String) async throws {
        let yaml = """
            forward_auth: {listen: "127.0.0.1:8081", dialect: \(dialect)}
            apps: {shop: {apple: {app_ids: ABCDE12345.shop}}}
            routes: [{path: /a}, {path: /b, proof: dpop}]
            """
        let cases = """
            - {name: a, request: GET /a, install: {PHONE}, expect: \(expected)}
            - {name: b, request: GET /b, install: {PHONE}, expect: verified}
            """
        let policy = try Policy(yaml: yaml.bytes, path: "policy.yaml") { _ in nil }
        #expect(try await mismatches(filled(cases), against: policy) == [])
    }

    private func filled(_ text: String) -> String {
        text.replacing("PHONE", with: "platform: apple, facts: {environment: production}")
    }

    @Test(arguments: [
        ("request: get /a?b=c, install: {PHONE}, route: plain, tier: strong", "verified"),
        ("request: GET https://a.test/b", "no_route"),
        ("request: GET /a, install: {platform: web}", "tier_insufficient"),
        ("request: GET /a, install: {PHONE, app_version: 119}", "upgrade_required"),
        ("request: GET /a, install: {PHONE, app_version: 120}", "verified"),
        (
            "request: GET /a, install: {platform: apple, app_version: 120, facts: {bundle_version: 9}}",
            "upgrade_required"
        ),
        ("request: GET /watched, reason: credentials_missing", "unverified"),
        ("request: GET /billing, caller: billing", "caller"),
        ("request: GET /billing, caller: billing, address: 203.0.113.1", "caller_invalid"),
        ("request: GET /billing, caller: billing, repeat: 3", "rate_limited"),
        ("request: GET /billing, caller: partner", "caller_invalid"),
        ("request: GET /billing, address: 192.0.2.1", "caller"),
        ("request: GET /billing, address: 10.0.0.1", "credentials_missing"),
        ("request: GET /billing, install: {PHONE}", "app_not_allowed"),
        ("request: GET /a, caller: billing", "credentials_missing"),
        ("request: POST /graphql, graphql: '{ balance }', install: {PHONE, proof: signed}", "verified"),
        (
            "request: POST /graphql, graphql: 'mutation { a: transfer }', install: {PHONE, proof: signed}",
            "evidence_required"
        ),
        ("request: POST /graphql, graphql: 'mutation { transfer }', install: {PHONE}", "verified"),
        ("request: POST /graphql, graphql: 'mutation { a b }', install: {PHONE}, repeat: 2", "rate_limited"),
        ("request: POST /graphql, body: '{\"documentId\": \"read\"}', install: {PHONE, proof: signed}", "verified"),
        (
            "request: POST /graphql, body: '{\"documentId\": \"pay\"}', install: {PHONE, proof: signed}",
            "evidence_required"
        ),
        ("request: POST /graphql, install: {PHONE, proof: signed}", "evidence_required"),
    ])
    func aCaseMeetsItsOwnOutcomeAndNoOther(keys: String, outcome: String) async throws {
        let others = PolicyCase.Status.allCases.map(\.rawValue) + RefusalCode.allCases.map(\.rawValue)
        var met: [String] = []
        for word in ["allowed"] + others {
            let found = try? await mismatches("- {\(filled(keys)), expect: \(word)}", against: policy)
            if found == [] { met.append(word) }
        }
        #expect(met == (RefusalCode(rawValue: outcome) == nil ? ["allowed", outcome] : [outcome]))
    }

    @Test(arguments: [
        (
            "request: GET /a, install: {platform: apple}, expect: allowed",
            "expected allowed, got tier_insufficient on the route plain (policy.yaml:16:5): expected tier standard, saw low (environment: "
        ),
        ("request: GET /watched, expect: credentials_missing", "got allowed as unverified for credentials_missing"),
        ("request: GET /watched, expect: allowed, reason: proof_missing", "expected allowed for proof_missing, got"),
        ("request: GET /watched, expect: allowed, route: plain", "expected the route plain, got /watched"),
        ("request: GET /a, install: {PHONE}, expect: allowed, tier: low", "expected the tier low, got strong"),
        ("request: GET /half, expect: allowed", "give the case an `address`"),
    ])
    func aFailureSaysWhy(keys: String, expected: String) async throws {
        let found = try await mismatches("- {\(filled(keys))}", against: policy)
        #expect(found.count == 1 && found[0].contains(expected), "\(found)")
    }

    @Test(arguments: [
        ("", "1:1: the file holds no list of cases"), ("[]", "1:1: the file holds no list of cases"),
        ("- {request: GET /a}", "1:3: `case` lacks `expect`"),
        ("- {request: /a, expect: allowed}", "1:13: `request` cannot be `/a`"),
        ("- {request: GET /attest/v1/keys, expect: allowed}", "1:13: the gateway answers this path itself"),
        ("- {request: GET /a, expect: alowed}", "1:29: `expect` cannot be `alowed`; did you mean `allowed`?"),
        ("- {request: GET /a, expect: allowed, caler: office}", "1:38: unknown key `caler`"),
        ("- {request: GET /a, expect: allowed, caller: nobody}", "1:46: `caller` cannot be `nobody`"),
        ("- {request: GET /a, expect: allowed, route: nowhere}", "1:45: `route` cannot be `nowhere`"),
        ("- {request: GET /a, expect: allowed, install: {}}", "1:47: `install` lacks `platform`"),
        ("- {request: GET /a, expect: allowed, install: {platform: android}}", "1:58: `platform` cannot be `android`"),
        ("- {request: GET /a, expect: allowed, install: {app: bank, platform: web}}", "1:53: `app` cannot be `bank`"),
        (
            "- {request: GET /a, expect: allowed, install: {platform: web, facts: {boot: x}}}",
            "1:71: unknown key `boot`"
        ),
        (
            "- {request: GET /a, expect: allowed, install: {platform: apple, facts: {launch: x}}}",
            "1:81: `launch` cannot"
        ),
        (
            "- {request: GET /a, expect: allowed, caller: office, install: {platform: web}}",
            "1:46: `install` and `caller`"
        ),
    ])
    func aMistakeIsToldWithItsPlace(text: String, expected: String) {
        let error = #expect(throws: PolicyError.self) { try PolicyCase.all(in: text.bytes, path: "c", for: policy) }
        let told = error?.description ?? ""
        #expect(told.hasPrefix("c:" + expected) && !told.contains("\n"), "\(told)")
    }

    /// Each case is written from what the gateway knows of a phone, and expects what that phone was really answered.
    @Test(arguments: 1...3) func casesAgreeWithLiveTraffic(seed: UInt64) async throws {
        var random = Seeded(seed)
        let key = "a key of the job"
        let routes = (0..<8).map { number in
            let options = [
                ["proof: token", "proof: dpop", "proof: signed", "proof: attested"],
                ["tier: strong", "tier: standard", "tier: low"], ["mode: enforce", "mode: observe", "mode: 50%"],
                ["step_up: true", "callers: job", "callers: other", "callers: job, apps: []"],
            ]
            return "- {path: /r\(number), " + options.map { $0.randomElement(using: &random)! }.joined(separator: ", ")
                + "}"
        }
        try await withPipeline {
            $0.routes = routes.joined(separator: "\n")
            $0.top =
                "callers: {job: {api_key: {sha256: \(key.sha256.hex)}}, other: {api_key: {sha256: \("b".sha256.hex)}}}"
        } test: { fixture async throws in
            var cases: [String] = []
            var outcomes: Set<String> = []
            func add(_ path: String, _ client: String, _ response: Response) {
                let outcome = response.seen("x-attest-status") ?? response.outcome
                let reason = response.seen("x-attest-reason").map { ", reason: \($0)" } ?? ""
                cases.append("- {request: GET \(path), address: 127.0.0.1, \(client)expect: \(outcome)\(reason)}")
                outcomes.insert(outcome)
            }
            let paths = (0..<8).map { "/r\($0)" } + ["/R1", "/none"]
            for path in paths {
                add(path, "", try await fixture.client.send(get(path)))
                add(path, "caller: job, ", try await fixture.client.send(get(path, ("X-Api-Key", key))))
            }
            let fleet = try [
                fixture.iPhone(), fixture.iPhone { $0.category = 2 }, fixture.android(), fixture.android { $0.root() },
            ]
            for app in fleet {
                try await app.enroll()
                let details = try await fixture.details(of: app)
                for path in paths {
                    let level = [SimulatedApp.Level.token, .dpop, .signed, .attested].randomElement(using: &random)!
                    let install = JSON.of([
                        "platform": details["platform"], "facts": details["facts"], "proof": level.rawValue,
                    ])
                    add(path, "install: \(install.serialized), ", try await app.call(get(path), level))
                }
            }
            let policy = fixture.runtimes[0].configuration.policy
            #expect(try await mismatches(cases.joined(separator: "\n"), against: policy) == [])
            #expect(outcomes.count >= 6, "\(outcomes)")
        }
    }
}
