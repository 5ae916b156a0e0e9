import TestSupport
import Testing

private let provider = try! MockIdentityProvider()
private let stranger = try! MockIdentityProvider()

struct CallerTests {
    private static let appID = "1:42:ios:abc"
    private static let callers = """
        callers:
          billing:
            addresses: [203.0.113.0/24]
            api_key: {sha256: ["\("old-key".sha256.hex)", "\("key".sha256.hex)"]}
            rate_limit: 10/m
          office: {addresses: [198.51.100.7]}
          site:
            jwt: {jwks_url: "http://127.0.0.1:9100/jwks", issuer: login, audience: web, claims: {scope: [orders]}}
          shop: {jwt: {jwks_url: "http://127.0.0.1:9100/jwks", issuer: login, audience: web, cookie: session}}
          old-app: {firebase: {project_number: 42, app_ids: ["\(appID)"]}}
        """

    private func routes(_ mode: String = "enforce") -> String {
        """
        - {path: /orders/**, callers: [billing, site, shop, old-app], mode: \(mode)}
        - {path: /partner/**, callers: [billing, office], apps: [], mode: \(mode)}
        - {path: /**, mode: \(mode)}
        """
    }

    private func withCallers(mode: String = "enforce", test: (GatewayFixture) async throws -> Void) async throws {
        try await withPipeline {
            $0.top = Self.callers
            $0.routes = routes(mode)
            $0.edit = {
                $0.replacing("vendors:\n", with: "vendors:\n  firebase: {jwks_url: 'http://127.0.0.1:9100/jwks'}\n")
            }
        } test: { fixture in
            fixture.mock.with { $0.keySet = provider.jwks }
            try await test(fixture)
        }
    }

    private func login(
        _ fixture: GatewayFixture, _ changes: JSON = .object([]), by signer: MockIdentityProvider = provider
    )
        throws -> String
    {
        var claims = JSON.of([
            "iss": "login", "aud": "web", "sub": "ann", "scope": "profile orders",
            "exp": fixture.clock.now.seconds + 7200,
        ])
        for change in changes.members ?? [] { claims[change.name] = change.value }
        return try signer.token(claims: claims)
    }

    private func bearer(_ token: String) -> Request { get("/orders/1", ("Authorization", "Bearer " + token)) }

    @Test func aMixedAPIGoesFromObserveToEnforce() async throws {
        try await withCallers(mode: "observe") { fixture in
            let phones = [try await fixture.iPhone().enroll(), try await fixture.android().enroll()]
            let partner = try await fixture.client(at: "203.0.113.9")
            let office = try await fixture.client(at: "198.51.100.7")
            let anyone = fixture.client
            func appCheck(_ project: Int = 42, _ app: String = Self.appID, by signer: MockIdentityProvider = provider)
                throws -> Request
            {
                get(
                    "/orders/1",
                    ("X-Firebase-AppCheck", try signer.appCheckToken(project: project, app: app, at: fixture.clock.now))
                )
            }
            func cases() async throws -> [(HTTPClient, Request, String)] {
                [
                    (anyone, try await phones[0].sign(get("/orders/1")), "verified"),
                    (anyone, try await phones[1].sign(get("/orders/1")), "verified"),
                    (partner, get("/orders/1", ("X-Api-Key", "key")), "billing"),
                    (partner, get("/partner/a", ("X-Api-Key", "old-key")), "billing"),
                    (office, get("/partner/a"), "office"),
                    (anyone, bearer(try login(fixture)), "site"),
                    (anyone, get("/orders/1", ("Cookie", "a=b; session=" + (try login(fixture)))), "shop"),
                    (anyone, try appCheck(), "old-app"),
                    (anyone, try appCheck().with("Authorization", "Bearer the user's own"), "old-app"),

                    (anyone, get("/orders/1"), "credentials_missing"),
                    (partner, get("/orders/1"), "credentials_missing"),
                    (anyone, get("/orders/1", ("X-Api-Key", "key")), "caller_invalid"),
                    (partner, get("/orders/1", ("X-Api-Key", "guess")), "caller_invalid"),
                    (partner, get("/orders/1", ("X-Api-Key", "key"), ("X_Api_Key", "other")), "caller_invalid"),
                    (partner, get("/other", ("X-Api-Key", "key")), "credentials_missing"),
                    (partner, get("/orders/1", ("X-Api-Key", "key"), ("X-Attest-Token", "junk")), "token_invalid"),
                    (anyone, bearer(try login(fixture, by: stranger)), "caller_invalid"),
                    (anyone, try appCheck(43), "caller_invalid"),
                    (anyone, try appCheck(42, "1:42:web:x"), "caller_invalid"),
                    (anyone, try appCheck(by: stranger), "caller_invalid"),
                    (anyone, try await phones[0].sign(get("/partner/a")), "app_not_allowed"),
                ]
            }
            for mode in ["observe", "enforce"] {
                fixture.setup.routes = routes(mode)
                try await fixture.reload(candidate: fixture.setup)
                for (client, request, expected) in try await cases() {
                    let response = try await client.send(request)
                    let seen = ["x-attest-caller", "x-attest-reason", "x-attest-status"].compactMap(response.seen).first
                    #expect(seen ?? response.outcome == expected, "\(mode) \(request.head.headers.pairs)")
                    #expect((response.status == 200) == (mode == "observe" || !expected.contains("_")))
                }
            }
            let counted = try await fixture.series(.callerRequests).filter { $0["route"].string == "/orders/**" }
            #expect(
                counted.map { "\($0["caller"].string!) \($0["value"].int!)" }.sorted() == [
                    "billing 2", "old-app 4", "shop 2", "site 2",
                ])
            try await eventually("the comparisons") {
                try await fixture.series(.candidateRequests).reduce(0) { $0 + $1["value"].int! } == 42
            }
            #expect(try await fixture.series(.candidateDifferences) == [])
            try await eventually("the log") { fixture.log.contains { $0["caller"].string == "old-app" } }
            #expect(!fixture.logText.contains("old-key") && !fixture.logText.contains("eyJ"))
        }
    }

    @Test func eachBrokenPartOfAJWTGetsItsReason() async throws {
        try await withCallers { fixture in
            let now = fixture.clock.now.seconds
            let changes: [(JSON, String)] = [
                (.of(["iss": "other"]), "issuer"), (.of(["aud": ["a", "b"]]), "audience"),
                (.of(["exp": now]), "expired"),
                (.of(["exp": JSON.null]), "malformed"), (.of(["exp": "soon"]), "malformed"),
                (.of(["sub": 7]), "malformed"),
                (.of(["nbf": now + 120]), "not_yet_valid"), (.of(["scope": "orders2"]), "claim"),
                (.of(["pad": String(repeating: "a", count: 13000)]), "malformed"),
            ]
            for (change, reason) in changes {
                #expect(try await fixture.why(bearer(login(fixture, change))) == "caller_invalid " + reason)
            }
            let good = try login(
                fixture, .of(["scope": ["orders"], "aud": ["a", "web"], "iat": now + 30, "sub": " a\r\nb: é%"]))
            let response = try await fixture.client.send(bearer(good))
            #expect(
                response.seen("x-attest-subject") == "%20a%0D%0Ab: %C3%A9%25"
                    && response.seen("authorization") == "Bearer " + good)
            let tampered = try login(fixture).pieces(".").prefix(2).joined(separator: ".") + "." + good.pieces(".")[2]
            #expect(try await fixture.why(bearer(tampered)) == "caller_invalid bad_signature")
            #expect(
                try await fixture.why(get("/orders/1", ("Authorization", good), ("Authorization", good)))
                    == "caller_invalid repeated")
            // Remembered, but not past its end.
            fixture.clock.advance(.hours(2))
            #expect(try await fixture.why(bearer(good)) == "caller_invalid expired")
        }
    }

    @Test func keysAreKeptRefetchedSparinglyAndOutlastAnOutage() async throws {
        try await withCallers { fixture in
            func calls() -> Int? { fixture.mock.with { $0.calls[.keys] } }
            let old = bearer(try login(fixture))
            let new = bearer(try login(fixture, by: stranger))
            fixture.mock.with { $0.outages[.keys] = .garbage }
            #expect(
                try await [fixture.why(old), fixture.why(old)] == [
                    "vendor_unavailable jwks", "vendor_unavailable jwks",
                ] && calls() == 1)
            fixture.mock.with { $0.outages = [:] }
            fixture.clock.advance(.seconds(10))
            #expect(try await fixture.outcome(old) == "200")
            for _ in 0..<5 { #expect(try await fixture.why(new) == "caller_invalid unknown_key") }
            try await fixture.catchUp()
            #expect(calls() == 2)

            fixture.mock.with { $0.outages[.keys] = .status(503) }
            fixture.clock.advance(.minutes(10))
            try await fixture.catchUp()
            try await fixture.reload()
            #expect(try await fixture.outcome(old) == "200" && calls() == 3)

            // A rotation is noticed at the first token of the new key, and ends the remembered ones of the old.
            fixture.mock.with {
                $0.outages = [:]
                $0.keySet = stranger.jwks
            }
            #expect(try await [fixture.outcome(new), fixture.outcome(old)] == ["200", "caller_invalid"])

            fixture.mock.with { $0.outages[.keys] = .status(503) }
            await fixture.runtimes[0].stop()
            #expect(try await fixture.outcome(new, via: fixture.addGateway()) == "200")
        }
    }

    /// Why the claims do not hold under a caller's one condition.
    private func fault(of token: String, under condition: String) throws -> String? {
        let text =
            "{upstreams: {api: 'http://127.0.0.1:9'}, routes: [{path: /**, callers: a}], callers: {a: {\(condition)}}}"
        let policy = try Policy(yaml: text.bytes, path: "p.yaml") { _ in nil }
        guard case .jwt(let rule) = policy.callers[0].conditions[0] else { return "no rule" }
        do {
            _ = try UncheckedJWT(token.slice, isFromLoadBalancer: rule.loadBalancers != nil).checkClaims(
                by: rule, at: .now)
            return nil
        } catch JWTFault.invalid(let reason, _) { return reason }
    }

    @Test func aClientIsOneName() throws {
        let faults = try ["web", "other web"].map {
            try fault(
                of: provider.token(claims: .of(["iss": "login", "client_id": $0, "exp": 1 << 40])),
                under: "jwt: {keys: a.pem, issuer: login, claims: {client_id: web}}")
        }
        #expect(faults == [nil, "claim"])
    }

    @Test func onlyYourOwnLoadBalancerSignsIn() throws {
        let arn = "arn:aws:elasticloadbalancing:eu-west-1:1:loadbalancer/app/a/1"
        let faults = try [arn, arn + "2"].map {
            try fault(
                of: provider.token(
                    claims: .object([]), header: .of(["iss": "login", "client": "a", "exp": 1 << 40, "signer": $0])),
                under: "aws_alb: {arn: '\(arn)', issuer: login, client_id: a}")
        }
        #expect(faults == [nil, "signer"])
    }

    @Test func aRoleInAnObjectMustBeGranted() throws {
        let claims = try JSON(
            parsing: #"{"roles": {"a": {"1": "x"}, "b": false, "c": {}}, "a.b": "whole", "a": {"b": "path"}}"#)
        #expect(claims.claim(at: "roles").claimValues == ["a"] && claims.claim(at: "a.b").string == "whole")
    }

    @Test func checkDoubtsWhatAWellKnownServiceNeverWrites() throws {
        let text = """
            upstreams: {api: "http://127.0.0.1:9"}
            routes: [{path: /**, callers: [a, b, c]}]
            callers:
              a: {jwt: {keys: a.pem, issuer: ["https://t.auth0.com", "https://u.auth0.com/"], audience: web}}
              b: {jwt: {keys: a.pem, issuer: "https://accounts.google.com/", audience: web, claims: {email: "*@a.b"}}}
              c: {firebase: {project_number: 1, app_ids: com.example.shop}}
            """
        let found = try Policy(yaml: text.bytes, path: "p.yaml") { _ in nil }.warnings(at: .now).filter {
            $0.hasPrefix("the caller")
        }
        let expected = ["with a final slash", "without a final slash", "no wildcard", "1:1:"]
        #expect(found.count == 4 && zip(found, expected).allSatisfy { $0.contains($1) }, "\(found)")
    }

    @Test func aCallersRateIsForAllItsRoutesAndTheCandidateTriesItsOwnCallers() async throws {
        try await withCallers { fixture in
            var candidate = fixture.setup
            candidate.routes = candidate.routes.replacing(", site", with: "")
            try await fixture.reload(candidate: candidate)
            let partner = try await fixture.client(at: "203.0.113.9")
            var outcomes: [String] = []
            for turn in 0..<11 {
                outcomes.append(
                    try await partner.send(get(turn < 5 ? "/orders/1" : "/partner/a", ("X-Api-Key", "key"))).outcome)
            }
            #expect(outcomes.suffix(2) == ["200", "rate_limited"])
            #expect(try await fixture.outcome(bearer(login(fixture))) == "200")
            try await eventually("the difference") { try await !fixture.series(.candidateDifferences).isEmpty }
            #expect(
                try await fixture.series(.candidateDifferences).map { $0["code"].string } == ["credentials_missing"])
        }
    }

    @Test func theCommandsKnowCallers() async throws {
        try await withCallers { fixture in
            let made = try await attestgate("api-key", "job").output.pieces("\n").filter { $0.hasPrefix("  ") }
            try await fixture.reload {
                $0.top += "\n" + made[1]
                $0.routes = "- {path: /pay, tier: strong, callers: [job, site, old-app]}\n- {path: /**}"
            }
            #expect(
                try await fixture.client.send(get("/pay", ("X-Api-Key", made[0].trimmed))).seen("x-attest-caller")
                    == "job")
            let path = try fixture.writePolicy()
            let warnings = try await attestgate("check", "--policy", path).errors.pieces("\n").filter {
                $0.contains("weakest")
            }
            #expect(warnings.count == 1 && warnings[0].contains("caller site"))
            #expect(
                try await attestgate("explain", "--policy", path, "GET", "/pay", "--caller", "job").output.contains(
                    "job passes"))
            #expect(
                try await attestgate("explain", "--policy", path, "GET", "/a", "--caller", "job").output.contains(
                    "credentials_missing"))
        }
    }

    @Test func forwardAuthAdmitsCallersAndTakesNoClientsWordForOne() async throws {
        try await withGateway {
            $0.top =
                Self.callers.pieces("\n").prefix(5).joined(separator: "\n")
                + "\nforward_auth: {listen: '127.0.0.1:0', dialect: envoy}"
            $0.routes = "- {path: /**, callers: [billing], proof: dpop}"
        } test: { fixture in
            let listener = try await fixture.connect(to: fixture.gateway.decisionEndpoints[0])
            let request = get("/a", ("X-Api-Key", "key"), ("X-Forwarded-For", "203.0.113.1"))
            let answer = try await listener.send(request)
            #expect(answer.headers["x-attest-caller"]?.text == "billing" && answer.headers["x-attest-subject"] == [])
            #expect(try await listener.send(request.with("X-Attest-Subject", "root")).outcome == "request_malformed")
        }
    }
}
