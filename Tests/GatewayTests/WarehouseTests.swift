import Store
import TestSupport
import Testing

/// What the API and a reader of the log learn.
struct WarehouseTests {
    @Test func anObservedInstallIsNamedAndGetsNoToken() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, tier: strong, mode: observe}"
            $0.upstream = "{url: \"http://127.0.0.1:9000\", send_facts: true}"
        } test: { fixture async throws in
            let app = try await fixture.android { $0.isLocked = false }.enroll()
            let request = try await app.sign(get("/a"))
            let seen = try await fixture.client.send(request)
            #expect(
                ["status", "reason", "install", "app", "platform", "tier", "proof", "token"].map {
                    seen.seen("x-attest-" + $0)
                }
                    == ["unverified", "tier_insufficient", app.installID, "shop", "android", "low", "signed", nil])
            #expect(seen.seen("x-attest-facts")?.contains("attestation_key") == true)
            let replayed = try await fixture.client.send(request)
            #expect(
                ["reason", "install", "facts"].map { replayed.seen("x-attest-" + $0) } == ["proof_replayed", nil, nil])

            try await fixture.reload {
                $0.upstream =
                    "{url: \"http://127.0.0.1:9000\", send_facts: true, third_party: true, headers: {keep: [X-Attest-Install]}}"
            }
            let names = try await app.call(get("/a")).json["headers"].members?.map(\.name) ?? []
            #expect(!names.isEmpty && !names.contains { $0.contains("attest") || $0.contains("request-id") })
        }
    }

    @Test func anOutageLeavesOnlyTheTokenToVouchForAnInstall() async throws {
        try await withPipeline {
            ($0.store, $0.storeWait, $0.routes) = (.redis, "0s", "- {path: /**, on_outage: forward}")
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            try await fixture.redis?.kill()
            let seen = try await app.call(get("/a"))
            #expect(
                ["status", "install", "proof", "token"].map { seen.seen("x-attest-" + $0) }
                    == ["unverified", app.installID, "token", nil])
        }
    }

    @Test func forwardAuthNamesAnObservedInstallAndCannotLimitByABodyThatItLacks() async throws {
        try await withPipeline {
            $0.top = "forward_auth: {listen: \"127.0.0.1:8081\", dialect: envoy, send_facts: true}"
            $0.routes = """
                - {path: /login, proof: none, rate_limit: [{by: body.username, rate: 9/h}]}
                - {path: /otp, proof: none, rate_limit: [{by: query.to, rate: 1/h, count: [401]}]}
                - {path: /**, proof: token, tier: strong, mode: observe}
                """
        } test: { fixture async throws in
            let proxy = HTTPClient(
                fixture.client.url, calling: try await fixture.runtimes[0].handlers(forwardAuthIndex: 0)[0])
            let app = try await fixture.android { $0.isLocked = false }.enroll()
            let answer = try await proxy.send(app.sign(get("/a"), .token)).headers
            #expect(answer["x-attest-status"]?.text == "unverified" && answer["x-attest-token"]?.isEmpty == true)
            #expect(answer["x-attest-install"]?.text == app.installID && answer["x-attest-tier"]?.text == "low")
            #expect(answer["x-attest-facts"]?.isEmpty == false && answer["x-attest-request-id"]?.count == 15)
            #expect(try await proxy.send(get("/a", ("X-Attest-Facts", "{}"))).outcome == "request_malformed")
            #expect(try await proxy.send(Request("POST", "/login")).outcome == "body_unavailable")
            #expect(
                try await [proxy.send(get("/otp?to=a")), proxy.send(get("/otp?to=a"))].map(\.outcome) == [
                    "200", "rate_limited",
                ])
        }
    }

    @Test func theLogFollowsAnInstallFromItsEnrolmentToItsUser() async throws {
        try await withPipeline { fixture async throws in
            func events(_ name: String) -> [JSON] { fixture.log.filter { $0["event"].string == name } }
            let app = try await fixture.android().enroll()
            try await app.renew()
            var ids: [String?] = []
            for (user, given) in [("ann", nil), ("ann", String(repeating: "x", count: 500)), ("bob", nil)] {
                let seen = try await app.call(get("/a", ("X-Sample-User", user)).with("X-Request-Id", given))
                ids.append(seen.seen("x-attest-request-id"))
                #expect(seen.seen("x-request-id") == (given ?? seen.seen("x-attest-request-id")))
            }
            try await eventually("the log") { events("request").count { $0["path"].string == "/a" } == 3 }
            let lines = events("request").suffix(3)
            #expect(
                lines.map { $0["request_id"].string } == ids
                    && lines.map { $0["user"].string } == ["ann", "ann", "bob"])
            #expect(lines.map { $0["client_request_id"].string?.count } == [nil, 128, nil])
            #expect(events("user_linked").map { $0["user"].string } == ["ann", "bob"])
            #expect(events("enrolled").map { $0["install"].string } == [app.installID])
            let enrolled = events("enrolled").first ?? .null
            #expect(enrolled["network"].string == "127.0.0.0/24" && enrolled["attestation_key"].string?.count == 64)
            #expect(enrolled["facts"]["boot"].string == "verified")
        }
    }

    @Test(arguments: StoreKind.allCases) func aCommandsChangeIsLoggedOnceByTheFleet(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
        } test: { fixture async throws in
            if store == .redis { try await fixture.addGateway() }
            for action in ["ban", "unban"] {
                #expect(try await attestgate("users", action, "ann", "--policy", fixture.writePolicy()).status == 0)
                for runtime in fixture.runtimes { try await runtime.catchUp() }
            }
            try await eventually("the log") { fixture.logText.contains("unbanned") }
            let lines = fixture.log.filter { $0["event"].string == "admin" }
            #expect(lines.map { $0["action"].string } == ["banned", "unbanned"])
            #expect(lines.allSatisfy { $0["target"].string == StoreKey.digest("ann") })
        }
    }
}
