import TestSupport
import Testing

/// What a gateway acknowledges, and what it does when its Redis has lost writes.
struct StoreLossTests {
    @Test func everyKindOfChangeIsWrittenBack() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.apple = [Simulation.deviceCheckSetting]
        } test: { fixture in
            var apps: [String: SimulatedApp] = [:]
            for name in ["revoked", "unrevoked", "deleted", "banned", "unbanned", "erased"] {
                apps[name] = try await fixture.iPhone { $0.deviceName = name }.enroll().signIn(as: name)
            }
            apps["linked"] = try await fixture.iPhone().enroll()
            apps["allowed"] = try await fixture.android { $0.root() }.enroll()
            func path(_ name: String) -> String { "/api/installs/" + (apps[name]?.installID ?? "") }
            try await fixture.post(path("unrevoked") + "/revoke", .of(["device": true]))
            try await fixture.post("/api/users/unbanned/ban")
            try await fixture.catchUp()
            try await fixture.redis?.cli("save")

            fixture.clock.advance(.seconds(1))
            try await fixture.post(path("revoked") + "/revoke", .of(["device": true]))
            try await fixture.post(path("unrevoked") + "/unrevoke")
            try await fixture.post(path("allowed") + "/allow", .of(["tier": "strong", "for": "1d"]))
            _ = try await fixture.admin("DELETE", path("deleted"))
            _ = try await fixture.admin("DELETE", "/api/users/erased")
            try await fixture.post("/api/users/banned/ban")
            try await fixture.post("/api/users/unbanned/unban")
            _ = try await apps["linked"]?.signingIn(as: "banned")
            try await fixture.catchUp()
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            try await eventually("the store") { (try? await fixture.catchUp()) != nil }

            // A replica that remembers nothing.
            let fresh = try await fixture.addGateway()
            var outcomes: [String: String] = [:]
            for (name, app) in apps {
                (app.client, app.origin) = (fresh, fresh.url.origin)
                do {
                    try await app.renew()
                    outcomes[name] = try await app.call(get("/a")).outcome
                } catch { outcomes[name] = "\(error)" }
            }
            #expect(
                outcomes == [
                    "revoked": "install_revoked", "unrevoked": "200", "deleted": "install_unknown", "allowed": "200",
                    "banned": "user_banned", "linked": "user_banned", "unbanned": "200", "erased": "200",
                ])
            for (name, mark) in [("revoked", "marked"), ("unrevoked", "lifted")] {
                #expect(try await fixture.admin("GET", path(name)).json["device_mark"].string == mark)
            }
            #expect(try await fixture.admin("GET", "/api/users/erased").status == 404)
            let entries = try await fixture.admin("GET", "/api/audit").json["entries"].array ?? []
            let actions = entries.filter { $0["actor"].string == "attestgate" }.compactMap { $0["action"].string }
            #expect(Set(actions) == ["revoked", "unrevoked", "allowed", "deleted", "banned", "unbanned"])
        }
    }

    @Test func aLaterChangeStandsAgainstAnEarlierOneThatIsWrittenBack() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            try await fixture.redis?.cli("save")
            try await fixture.post("/api/installs/\(app.installID)/revoke")
            try await fixture.catchUp()
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            try await fixture.addGateway()
            #expect(
                try await fixture.admin("POST", "/api/installs/\(app.installID)/unrevoke", replica: 1).status == 200)
            try await eventually("the store") { (try? await fixture.catchUp()) != nil }
            #expect(try await fixture.details(of: app)["revoked_at"] == .null)
        }
    }

    @Test(arguments: [true, false]) func nothingIsAcknowledgedBeforeAReplicaHasIt(mayWait: Bool) async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let primary = try #require(fixture.redis)
            try await primary.cli("config", "set", "repl-diskless-sync-delay", "0")
            if !mayWait { try await primary.cli("acl", "setuser", "default", "-wait") }
            let replica = try await RedisServer { _ in ["--replicaof", "127.0.0.1", String(primary.endpoint.port)] }
            try await eventually("the replica") { try await primary.cli("info").contains("state=online") }
            #expect(try await fixture.post("/api/users/first/ban").status == 200)
            #expect(try await replica.cli("keys", "*ban:*").pieces("\n").count == 1)

            replica.freeze(true)
            // It lags in one case, and has lost its connection in the other.
            if !mayWait { try await primary.cli("client", "kill", "type", "replica") }
            let refused = try await fixture.post("/api/users/second/ban")
            #expect(refused.status == 503 && refused.json["error"].string?.contains("repeat it") == true)
            replica.freeze(false)
            try await eventually("the replica") { try await fixture.post("/api/users/second/ban").status == 200 }
            try await replica.kill()
        }
    }

    @Test func aLoneRedisHasSyncedAChangeBeforeItIsAcknowledged() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            try await fixture.redis?.cli("config", "set", "appendfsync", "everysec")
            let began = Timestamp.now
            #expect(try await fixture.post("/api/users/cheat/ban").status == 200)
            #expect(Timestamp.now - began > .seconds(1))
        }
    }

    @Test(arguments: [["appendonly", "no"], ["maxmemory", "1gb"]])
    func noStoreIsMadeWhereBansCouldBeLost(setting: [String]) async throws {
        try await withGateway(binary: true) {
            $0.store = .redis
        } test: { fixture in
            let redis = try #require(fixture.redis)
            try await redis.cli("config", "set", "maxmemory-policy", "volatile-lru", setting[0], setting[1])
            let refused = try await attestgate("users", "ban", "cheat", "--policy", fixture.writePolicy())
            #expect(refused.status == 1 && refused.errors.contains("store.may_lose_data: true"))
            #expect(try await redis.cli("dbsize") == "0")
            fixture.setup.edit = { $0.replacing(redis.url, with: "{url: '\(redis.url)', may_lose_data: true}") }
            #expect(try await attestgate("users", "ban", "cheat", "--policy", fixture.writePolicy()).status == 0)
            // The `volatile` rules evict only what expires.
            #expect(try await redis.cli("ttl", redis.cli("keys", "*ban:*")) == "-1")
        }
    }

    @Test func aStoreThatBecomesLossyIsServedWithAnAlert() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            try await fixture.redis?.cli("config", "set", "appendonly", "no")
            try await fixture.addGateway()
            try await fixture.catchUp()
            try await eventually("the alert") { fixture.alerts(.storeMayLoseData).count == 1 }
            #expect(try await fixture.iPhone().enroll().call(get("/a")).outcome == "200")
        }
    }
}
