import TestSupport
import Testing

/// A rate counts every run and every subject, and a caller is only who it seems.
struct EverySubjectTests {
    private let issuer = try! PrivateKey(generating: .p256)

    private func withSite(_ settings: String = "", routes: String, test: (GatewayFixture) async throws -> Void)
        async throws
    {
        try await withPipeline { fixture async throws in
            try fixture.scratch.write("issuer.pem", PEM.block("PUBLIC KEY", issuer.publicDER))
            try await fixture.reload {
                $0.top = "callers: {site: {jwt: {keys: [issuer.pem], issuer: i, audience: a, cookie: s}\(settings)}}"
                $0.routes = routes
            }
            try await test(fixture)
        }
    }

    private func signedIn(_ request: Request, as subject: String?) throws -> Request {
        let claims = JSON.of(["iss": "i", "aud": "a", "sub": subject, "exp": 1 << 32, "jti": Bytes.random(8).hex])
        return request.with(
            "Cookie", "s=" + (try JWS.sign(header: .of(["alg": "ES256"]), payload: claims, with: issuer)))
    }

    private func graphQL(_ document: String, id: String? = nil) -> JSON { .of(["query": document, "id": id]) }

    private func passes(_ count: Int, _ send: () async throws -> String) async throws -> Int {
        var passed = 0
        for _ in 0..<count where try await send() == "200" { passed += 1 }
        return passed
    }

    @Test(arguments: [("", "rate_limit: 3/m"), ("", "user_rate_limit: 3/m"), (", rate_limit: 3/m", "name: a")])
    func eachSubjectOfACallerHasTheRate(own: String, route: String) async throws {
        try await withSite(own, routes: "- {path: /**, callers: [site], \(route)}") { fixture async throws in
            for subject in ["ann", "bob"] {
                #expect(try await passes(5) { try await fixture.outcome(signedIn(get("/a"), as: subject)) } == 3)
            }
            for nameless in [try signedIn(get("/a"), as: nil), try signedIn(get("/a"), as: nil)] {
                #expect(try await passes(5) { try await fixture.outcome(nameless) } == 3)
            }
        }
    }

    @Test func aPartnersOwnRateStandsInForTheRoutes() async throws {
        try await withPipeline {
            $0.top = """
                callers:
                  big: {api_key: {sha256: '\("big".sha256.hex)'}, rate_limit: 4/m}
                  small: {api_key: {sha256: '\("small".sha256.hex)'}}
                """
            $0.routes = "- {path: /**, callers: [big, small], rate_limit: 2/m}"
        } test: { fixture async throws in
            for (key, expected) in [("big", 4), ("small", 2)] {
                #expect(try await passes(6) { try await fixture.outcome(get("/a", ("X-Api-Key", key))) } == expected)
            }
        }
    }

    @Test func anInstallWithNoUserIsHeldToTheUsersRate() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, user_rate_limit: 3/m}"
        } test: { fixture async throws in
            for app in [try await fixture.iPhone().enroll(), try await fixture.iPhone().enroll()] {
                #expect(try await passes(5) { try await app.call(get("/a")).outcome } == 3)
            }
        }
    }

    @Test func aRulesRateCountsACallersAliases() async throws {
        let routes = "- {path: /g, callers: [site], graphql: {rules: [{fields: [mutation.like], rate_limit: 3/m}]}}"
        try await withSite(routes: routes) { fixture async throws in
            let request = Request(post: "/g", graphQL("mutation { a: like b: like }"))
            #expect(try await passes(3) { try await fixture.outcome(signedIn(request, as: "ann")) } == 1)
        }
    }

    @Test func anUnreadableRequestCannotDodgeARateAndEveryEntryCounts() async throws {
        try await withPipeline {
            $0.routes = """
                - {path: /rule, graphql: {rules: [{fields: [mutation.like], rate_limit: 3/m}]}}
                - {path: /route, rate_limit: 3/m, graphql: {rules: [{fields: [mutation.pay], tier: strong}]}}
                """
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            for path in ["/rule", "/route"] {
                let unreadable = Request(post: path, graphQL("mutation { a: like b: like }", id: "1"))
                #expect(try await fixture.why(app.sign(unreadable)) == "request_malformed graphql_unreadable")
            }
            func batch(_ count: Int) -> Request {
                Request(post: "/route", .array(Array(repeating: graphQL("{ a }"), count: count)))
            }
            #expect(try await app.call(batch(200)).outcome == "rate_limited")
            #expect(try await passes(3) { try await app.call(batch(2)).outcome } == 1)
        }
    }

    @Test func anAutomaticPersistedQueryIsAskedForAndRemembered() async throws {
        try await withPipeline {
            $0.routes = "- {path: /g, graphql: {rules: [{fields: [mutation.like], rate_limit: 4/m}]}}"
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            let document = "mutation { a: like b: like }"
            let hash = JSON.of(["persistedQuery": JSON.of(["version": 1, "sha256Hash": document.sha256.hex])])
            let alone = JSON.of(["extensions": hash])
            let asked = try await app.call(Request(post: "/g", alone))
            #expect(
                asked.outcome == "200" && asked.json["errors"].array?[0]["message"].string == "PersistedQueryNotFound")
            #expect(try await app.call(Request(post: "/g", .array([alone, alone]))).json.array?.count == 2)
            let forged = Request(post: "/g", .of(["extensions": hash, "query": "{ a }"]))
            #expect(try await app.call(forged).outcome == "request_malformed" && fixture.arrivals.items.isEmpty)

            _ = try await app.call(Request(post: "/g", .of(["extensions": hash, "query": document])))
            #expect(try await passes(2) { try await app.call(Request(post: "/g", alone)).outcome } == 1)
            #expect(fixture.arrivals.items.count == 2)
        }
    }

    @Test func aCookieAdmitsNoWriteFromAnotherSite() async throws {
        try await withSite(routes: "- {path: /**, callers: [site], cors: {origins: [https://shop.test]}}") {
            fixture async throws in
            let evil = ("Origin", "https://evil.test")
            let cases: [(String, [(name: String, value: String)], String)] = [
                ("POST", [evil], "caller_invalid cross_site"),
                ("POST", [("Origin", "null")], "caller_invalid cross_site"),
                ("DELETE", [("Sec-Fetch-Site", "cross-site")], "caller_invalid cross_site"),
                ("GET", [evil, ("Sec-WebSocket-Key", "a")], "caller_invalid cross_site"), ("GET", [evil], "200"),
                ("POST", [("Origin", "https://shop.test"), ("Sec-Fetch-Site", "cross-site")], "200"),
                ("POST", [], "200"),
                ("POST", [("Origin", "https://own.test"), ("Host", "own.test")], "200"),
            ]
            for (method, headers, expected) in cases {
                #expect(try await fixture.why(signedIn(Request(method, "/a", headers: headers), as: "ann")) == expected)
            }
        }
    }

    @Test func anAddressAloneAdmitsNothingThatItForwardsForOthers() async throws {
        try await withPipeline {
            $0.top = "callers: {office: {addresses: [127.0.0.1, 192.0.2.1]}}"
            $0.routes = "- {path: /**, callers: [office]}"
        } test: { fixture async throws in
            #expect(try await fixture.outcome(get("/a")) == "200")
            for name in ["X-Forwarded-For", "Forwarded", "X-Real-IP"] {
                #expect(try await fixture.outcome(get("/a", (name, "198.51.100.1"))) == "credentials_missing")
            }
            #expect(
                try await fixture.outcome(Request("POST", "/a").with("Origin", "https://evil.test")) == "caller_invalid"
            )
            try await fixture.reload { $0.top += "\ntrusted_proxies: [127.0.0.1]" }
            for (hops, expected) in [("192.0.2.1", "200"), ("198.51.100.1, 192.0.2.1", "credentials_missing")] {
                #expect(try await fixture.outcome(get("/a", ("X-Forwarded-For", hops))) == expected)
            }
        }
    }
}
