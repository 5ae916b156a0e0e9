import Foundation
import TestSupport
import Testing

/// Third parties, caches, other local users and collectors get only what they need.
struct LeakTests {
    @Test func aThirdPartyLearnsNothingOfTheClient() async throws {
        try await withPipeline {
            $0.top = "callers: {job: {api_key: {header: X-Job, sha256: '\("job".sha256.hex)'}}}"
            $0.upstream =
                "{url: 'http://127.0.0.1:1', headers: {set_when_verified: {X-Maps: own}, keep: [X-Attest-Tier]}}"
            $0.routes = "- {path: /observed, mode: observe}\n- {path: /**}"
        } test: { fixture async throws in
            let secrets = [
                "Authorization", "Cookie", "X-Job", "X_Auth_Token", "X-Api-Key", "CF-Connecting-IP", "X-Real-IP",
                "Referer",
                "X-Firebase-AppCheck", "X-Maps", "traceparent",
            ]
            let headers = (secrets + ["Accept", "User-Agent", "Vendor-Version"]).map { (name: $0, value: "client") }
            let app = try await fixture.iPhone().enroll()
            let harmless: Set = ["accept", "user-agent", "vendor-version", "host"]
            let verified = try await app.call(Request("GET", "/a", headers: headers))
            #expect(
                Set(verified.json["headers"].members?.map(\.name) ?? []) == harmless.union(["x-maps", "x-attest-tier"]))
            #expect(verified.seen("x-maps") == "own")
            let observed = try await fixture.client.send(Request("GET", "/observed", headers: headers))
            #expect(Set(observed.json["headers"].members?.map(\.name) ?? []) == harmless)
        }
    }

    @Test(arguments: [true, false]) func onlyYourOwnAPINamesUsersAndSetsCookies(isThirdParty: Bool) async throws {
        try await withGateway { fixture in
            let upstream = try await fixture.serve { exchange in
                let headers = [("X-Attest-User", "ann"), ("X-Attest-Step-Up", "60"), ("Set-Cookie", "a=b")]
                await exchange.send(Response(status: 200, headers: Headers(headers), body: []))
            }
            try await fixture.reload {
                $0.upstream = "{url: 'http://\(upstream.endpoint)', headers: {set_when_verified: {X-Key: k}}"
                $0.upstream? += isThirdParty ? "}" : ", third_party: false}"
            }
            let app = try await fixture.iPhone().enroll()
            let reply = try await app.call(get("/a"))
            #expect(reply.status == 200 && (reply.headers["set-cookie"] == nil) == isThirdParty)
            #expect(try await (fixture.details(of: app)["step_up_until"] == .null) == isThirdParty)
        }
    }

    @Test func aProtectedReplyIsPrivateUnlessTheRouteSaysOtherwise() async throws {
        try await withGateway { fixture in
            let upstream = try await fixture.serve { exchange in
                let headers = [
                    ("Cache-Control", "public, max-age=5, S-MaxAge=60"), ("X-Accel-Expires", "60"),
                    ("CDN-Cache-Control", "max-age=60"), ("Surrogate-Control", "max-age=60"),
                ]
                await exchange.send(Response(status: 200, headers: Headers(headers), body: []))
            }
            try await fixture.reload {
                $0.upstream = "'http://\(upstream.endpoint)'"
                $0.routes = "- {path: /shared, shared_cache: true}\n- {path: /**}"
            }
            let app = try await fixture.iPhone().enroll()
            let (own, shared) = try await (app.call(get("/a")), app.call(get("/shared")))
            #expect(own.headers["cache-control"]?.text == "private, max-age=5")
            #expect(!own.headers.pairs.contains { $0.value.hasSuffix("60") })
            #expect(shared.headers.pairs.count { $0.value.hasSuffix("60") } == 4)
        }
    }

    @Test func theAPIsTokenIsMadeOnceAndOpensNothing() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            var seen: Set<String> = []
            for level in [SimulatedApp.Level.token, .dpop, .signed, .attested] {
                seen.insert(try await app.call(get("/token/a"), level).seen("x-attest-token") ?? "")
            }
            try #require(seen.count == 1)
            let token = try JWS(seen.first ?? "")
            let keys = try await fixture.client.send(get("/attest/v1/jwks.json")).json["keys"].array ?? []
            #expect(P256PublicKey(jwk: keys[0]).flatMap(P256Verifier.init).map(token.isSigned) == true)
            var expected = app.claims.members ?? []
            expected.removeAll { ["cnf", "epoch", "from", "device"].contains($0.name) }
            #expect(try token.payload() == .object(expected))
            #expect(try await fixture.outcome(get("/token/a", ("X-Attest-Token", seen.first ?? ""))) == "token_invalid")
        }
    }

    @Test func theStoreAndATokenDoNotGiveTheSealKey() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.session += ", sealed_methods: [GET]"
        } test: { fixture async throws in
            let redis = try #require(fixture.redis)
            let app = try fixture.iPhone()
            app.asksForSeal = true
            try await app.enroll()
            let name = try await redis.cli("keys", "*:seal:*")
            let script =
                "return (redis.call('GET', KEYS[1]):gsub('.', function(c) return string.format('%02x', c:byte()) end))"
            let stored = try #require(Bytes(hex: try await redis.cli("eval", script, "1", name)))
            let fromStoreAlone = "id".hmacSHA256(key: "".hmacSHA256(key: stored)).prefix(9).base64URL
            #expect(stored.count == 32 && app.claims["seal"].string.map { $0 != fromStoreAlone } == true)

            try fixture.scratch.write("next.pem", PrivateKey(generating: .p256).pem)
            try await fixture.reload { $0.session = "keys: [next.pem, session.pem], sealed_methods: [GET]" }
            #expect(try await fixture.outcome(app.sealed(get("/a"))) == "200")
        }
    }

    @Test func theConsoleNeedsTheTokenThatTheFirstStartMade() async throws {
        try await withPipeline { fixture in
            let path = fixture.scratch.path + "/store.db.admin-token"
            let token = try File.readText(path).trimmed
            #expect(try FileManager.default.attributesOfItem(atPath: path)[.posixPermissions] as? Int == 0o600)
            try await eventually("the log to name the file") { fixture.logText.contains(path) }
            #expect(!fixture.logText.contains(token))
            func status(_ target: String, _ secret: String? = nil) async throws -> Int {
                try await fixture.admins[0].send(get(target).with("Authorization", secret.map { "Bearer " + $0 }))
                    .status
            }
            #expect(try await [status("/healthz"), status("/metrics")] == [200, 200])
            #expect(
                try await [status("/"), status("/api/overview"), status("/api/installs", "0" + token)] == [
                    401, 401, 401,
                ])
            try await fixture.reload()
            #expect(try await status("/api/installs", token) == 200)

            try FileManager.default.setAttributes([.posixPermissions: 0o644], ofItemAtPath: path)
            try await fixture.reload()
            #expect(try await [status("/api/installs", token), status("/healthz")] == [403, 200])
        }
    }

    @Test func aCollectorsKeyGoesToNoOtherCollector() throws {
        let text = "upstreams: {a: 'http://a'}\ncallers: {a: {addresses: [192.0.2.1]}}\nroutes: [{path: /**}]"
        let policy = try Policy(yaml: (text + "\ntelemetry: {otlp: 'http://own:4318'}").bytes, path: "p") { _ in nil }
        for (endpoint, count) in [("http://other:4318", 0), ("http://own:4318/v1", 1), ("", 1)] {
            let variables = ["OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_HEADERS": "key=secret"]
            #expect(
                TraceSettings.read(policy.telemetry, version: "") { variables[$0] }.settings?.headers.count == count)
        }
    }
}
