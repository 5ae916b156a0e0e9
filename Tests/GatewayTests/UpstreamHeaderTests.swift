import TestSupport
import Testing

struct UpstreamHeaderTests {
    private let upstream = """
        {url: "http://127.0.0.1:9000", send_facts: true, headers: {set_always: {X-Origin-Secret: s3cret-origin},
          set_when_verified: {X-Maps-Key: s3cret-maps}, remove: [Cookie, X-Attest-Token]}}
        """

    @Test func aClientCannotHaveASetValueSentElsewhereOrRepeated() async throws {
        try await withPipeline {
            $0.upstream = upstream
            $0.routes = "- {path: /**, proof: token}"
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            let hosts = try await [
                app.call(get("/a"), .token).seen("host"),
                app.call(get("/a", ("Host", "elsewhere.example")), .token).seen("host"),
            ]
            #expect(hosts[0]?.hasPrefix("127.0.0.1:") == true && hosts[0] == hosts[1])
            #expect(try await app.call(Request("TRACE", "/a"), .token).outcome == "method_not_allowed")
        }
    }

    @Test func installsThatTakeTurnsEachKeepTheirOwnIdentity() async throws {
        try await withPipeline { fixture async throws in
            let iPhone = try await fixture.iPhone().enroll()
            let android = try await fixture.android().enroll()
            for _ in 0..<2 {
                for (app, platform) in [(iPhone, "apple"), (android, "android")] {
                    let claims = try JWS(app.token).payload()
                    for (level, proof) in [(SimulatedApp.Level.token, "token"), (.signed, "signed")] {
                        let response = try await app.call(get("/token/a"), level)
                        let seen = ["install", "app", "platform", "tier", "proof"].map {
                            response.seen("x-attest-" + $0)
                        }
                        #expect(seen == [app.installID, claims["aud"].string, platform, claims["tier"].string, proof])
                    }
                }
            }
        }
    }

    @Test(arguments: [true, false]) func headersAreSetAndRemovedByWhoTheRequestIsFrom(isThirdParty: Bool) async throws {
        try await withPipeline {
            $0.upstream = "{third_party: \(isThirdParty), " + upstream.dropFirst()
            $0.top = "callers: {job: {api_key: {sha256: '\("key".sha256.hex)'}}}"
            $0.routes = "- {path: /public, proof: none}\n- {path: /**, mode: observe, callers: [job]}"
        } test: { fixture in
            let app = try await fixture.iPhone { $0.bundleVersion = "é\"\n😀" }.enroll()
            let own = [
                ("x_origin_secret", "guess"), ("X.Maps.Key", "mine"), ("cookie", "a=b"), ("X-Attest-Facts", "{}"),
            ]
            let request = Request("GET", "/a", headers: own + [("Connection", "X-Origin-Secret, X-Maps-Key")])
            let cases = [
                (try await app.sign(request), true), (request.with("X-Api-Key", "key"), true), (request, false),
                (Request("GET", "/public", headers: own), false),
            ]
            var facts: [String?] = []
            for (request, isVerified) in cases {
                let response = try await fixture.client.send(request)
                #expect(response.seen("x-origin-secret") == "s3cret-origin")
                #expect(["x_origin_secret", "cookie", "x-attest-token"].compactMap(response.seen) == [])
                #expect(
                    [response.seen("x-maps-key"), response.seen("x.maps.key")]
                        == (isVerified ? ["s3cret-maps", nil] : [nil, nil]))
                facts.append(response.seen("x-attest-facts"))
            }
            let sent = try #require(facts[0])
            #expect(sent.utf8.allSatisfy { (0x20..<0x7f).contains($0) } && facts.dropFirst().allSatisfy { $0 == nil })
            #expect(try await JSON(parsing: sent) == fixture.details(of: app)["facts"])

            let explained = try await attestgate("explain", "--policy", fixture.writePolicy(), "GET", "/a").output
            let overview = try await fixture.admin("GET", "/api/overview").body.text
            #expect(![fixture.logText, explained, overview].contains { $0.contains("s3cret") })
        }
    }

    @Test func healthChecksCarryWhatIsAlwaysSet() async throws {
        try await withGateway { fixture in
            try await fixture.reload {
                $0.upstream = upstream.replacing("127.0.0.1:9000\"", with: "\(fixture.api)\", health_check: {path: /}")
            }
            try await eventually("a check") { !fixture.arrivals.items.isEmpty }
            let headers = fixture.arrivals.items[0].head.headers
            #expect(headers["x-origin-secret"]?.text == "s3cret-origin" && headers["x-maps-key"] == nil)
        }
    }
}
