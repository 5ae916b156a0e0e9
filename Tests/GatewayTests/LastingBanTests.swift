import Simulator
import TestSupport
import Testing

/// A ban stays until it is lifted, gives its user nothing, and spares everyone else.
struct LastingBanTests {
    @Test(arguments: [true, false]) func erasureEndsNoBan(isBannedFirst: Bool) async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "cheat")
            if isBannedFirst { try await fixture.post("/api/users/cheat/ban") }
            #expect(try await fixture.admin("DELETE", "/api/users/cheat").status == 200)
            if !isBannedFirst { #expect(try await fixture.post("/api/users/cheat/ban").json["installs"].int == 1) }
            try await fixture.catchUp()
            #expect(try await app.call(get("/a")).outcome == "user_banned")
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == "user_banned")
            #expect(try await fixture.details(of: app)["users"] == .array([]))

            try await fixture.post("/api/users/cheat/unban")
            try await fixture.catchUp()
            #expect(try await app.call(get("/a")).outcome == "200")
        }
    }

    @Test func aBanStopsARequestThatAwaitsItsVerdict() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.android().enroll().signIn(as: "cheat")
            let request = try await app.sign(get("/attested/a"), .attested)
            let before = fixture.mock.with { $0.calls[.decode] }
            fixture.mock.with { $0.faults[.decode] = [.delay(.seconds(2))] }
            let outcome = Task { try await fixture.outcome(request) }
            try await eventually("Google to be called") { fixture.mock.with { $0.calls[.decode] } != before }
            try await fixture.post("/api/users/cheat/ban")
            try await fixture.catchUp()
            #expect(try await outcome.value == "user_banned")
        }
    }

    @Test func retentionEndsNoBan() async throws {
        try await withPipeline { fixture in
            let early = try await fixture.iPhone().enroll().signIn(as: "early")
            let late = try await fixture.iPhone().enroll().signIn(as: "late")
            try await fixture.post("/api/users/early/ban")
            fixture.clock.advance(.days(91))
            for _ in 0..<2 { #expect(try await fixture.outcome(early.renewal(withEvidence: true)) == "user_banned") }
            try await late.renew(withEvidence: true)
            #expect(try await fixture.post("/api/users/late/ban").json["installs"].int == 1)
            try await fixture.catchUp()
            #expect(try await late.call(get("/a")).outcome == "user_banned")
        }
    }

    @Test func aBanReachesInstallsBeyondTheHistory() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, tier: debug}"
        } test: { fixture in
            let first = try await fixture.debug().enroll().signIn(as: "farm")
            for _ in 0..<100 { try await fixture.debug().enroll().signIn(as: "farm") }
            #expect(try await fixture.post("/api/users/farm/ban").json["installs"].int == 101)
            try await fixture.catchUp()
            #expect(try await first.call(get("/a")).outcome == "user_banned")
        }
    }

    @Test(arguments: StoreKind.allCases) func aBannedUsersSignInGivesNothing(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
        } test: { fixture in
            try await fixture.post("/api/users/cheat/ban")
            let app = try await fixture.iPhone().enroll()
            let reply = try await app.signingIn(as: "cheat")
            #expect(reply.outcome == "user_banned" && reply.json["headers"] == .null)
            // No background job has run since.
            #expect(try await app.signingIn(as: "new account").outcome == "user_banned")
            #expect(try await app.call(get("/token/a"), .token).outcome == "user_banned")
            #expect(fixture.arrivals.items.count == 1)
            #expect(
                try await fixture.client.send(get("/public/login", ("X-Sample-User", "cheat"))).outcome == "user_banned"
            )
            #expect(try await fixture.client.send(get("/public/login", ("X-Sample-User", "ann"))).outcome == "200")
        }
    }

    @Test func aDamagedInstallKeepsNoBanFromTheOthers() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            var apps: [SimulatedApp] = []
            for _ in 0..<4 { apps.append(try await fixture.iPhone().enroll().signIn(as: "cheat")) }
            _ = try await fixture.redis?.cli("HSET", "attestgate:i:" + apps[0].installID, "d", "junk")
            #expect(try await fixture.post("/api/users/cheat/ban").json["installs"].int == 3)
            try await fixture.catchUp()
            for app in apps.dropFirst() { #expect(try await app.call(get("/a")).outcome == "user_banned") }
            #expect(try await fixture.admin("DELETE", "/api/users/cheat").status == 503)
            #expect(try await fixture.admin("DELETE", "/api/installs/" + apps[0].installID).status == 200)
            #expect(try await fixture.admin("DELETE", "/api/users/cheat").status == 200)
        }
    }

    @Test func aBannedUsersSignInLeavesAPhoneToItsOwner() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "ann")
            try await fixture.post("/api/users/cheat/ban")
            #expect(try await app.signingIn(as: "cheat").outcome == "user_banned")
            try await fixture.catchUp()
            #expect(try await app.call(get("/a")).outcome == "200")
        }
    }

    @Test func anEarlierUserTakesAPhoneBackAndNobodyElseDoes() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "ann").signIn(as: "cheat")
            try await fixture.post("/api/users/cheat/ban")
            // Long enough for the log of revocations to have dropped the ban.
            fixture.clock.advance(.days(2))
            try await fixture.post("/api/users/other/ban")
            try await fixture.catchUp()
            try await app.renew(withEvidence: true)
            let before = fixture.arrivals.items.count
            #expect(try await app.call(get("/a")).outcome == "user_banned")
            #expect(fixture.arrivals.items.count == before)
            #expect(try await app.call(get("/low/login")).outcome == "user_banned")
            for user in ["cheat", "new account"] { #expect(try await app.signingIn(as: user).outcome == "user_banned") }
            #expect(try await app.signingIn(as: "ann").outcome == "200")
            #expect(try await app.call(get("/a")).outcome == "200")
        }
    }

    @Test func anOutageDoesNotBanTheEarlierUser() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.routes = "- {path: /**, proof: token}"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "ann").signIn(as: "cheat")
            try await fixture.post("/api/users/cheat/ban")
            try await fixture.catchUp()
            fixture.redis?.freeze(true)
            defer { fixture.redis?.freeze(false) }
            let reply = try await app.call(get("/low/login", ("X-Sample-User", "ann")), .token)
            #expect(reply.outcome == "store_unavailable")
        }
    }

    @Test func aSharedInstallHasFewTriesAtSigningIn() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "ann").signIn(as: "cheat")
            try await fixture.post("/api/users/cheat/ban")
            try await fixture.catchUp()
            for _ in 0..<25 { _ = try await app.signingIn(as: "cheat") }
            #expect(fixture.arrivals.items.count == 2 + 20)
        }
    }

    @Test func aSignInOnAnObservedRouteOpensNoEnforcedOne() async throws {
        try await withPipeline {
            $0.routes = "- {path: /low/**, mode: observe}\n- {path: /**}"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "ann")
            try await fixture.post("/api/users/cheat/ban")
            for user in ["cheat", "new account"] {
                try await app.signIn(as: user)
                #expect(try await app.call(get("/a")).outcome == "user_banned")
            }
            #expect(try await app.signIn(as: "ann").call(get("/a")).outcome == "200")
        }
    }

    @Test func aBanStopsSignedRequests() async throws {
        try await withPipeline {
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            let app = try fixture.iPhone()
            try await app.enrollForSignedRequests()
            try await fixture.post("/api/users/cheat/ban")
            for request in [get("/login", ("X-Sample-User", "cheat")), get("/a")] {
                #expect(
                    try await fixture.client.send(app.assert(request, at: fixture.clock.now)).outcome == "user_banned")
            }
            #expect(fixture.arrivals.items.count == 1)
        }
    }

    /// A token route needs no store before the API has answered.
    @Test(arguments: [1500, 4500]) func aStalledStoreLetsNoBannedUserIn(milliseconds: Int) async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            try await fixture.post("/api/users/cheat/ban")
            try await fixture.catchUp()
            let redis = try #require(fixture.redis)
            redis.freeze(true)
            let thaw = Task {
                try await Task.sleep(for: .milliseconds(milliseconds))
                if milliseconds < 3000 { redis.freeze(false) }
            }
            let reply = try await app.call(get("/token/login", ("X-Sample-User", "cheat")), .token)
            #expect(reply.outcome == (milliseconds < 3000 ? "user_banned" : "store_unavailable"))
            try await thaw.value
            redis.freeze(false)
            try await eventually("the store") { (try? await fixture.catchUp()) != nil }
            #expect(try await app.call(get("/a")).outcome == "user_banned")
        }
    }

    @Test func anOutageWithholdsNoReplyToAnInstallsOwnUser() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "ann")
            try await fixture.catchUp()
            try await fixture.redis?.kill()
            #expect(try await app.call(get("/token/a", ("X-Sample-User", "ann")), .token).outcome == "200")
        }
    }

    @Test func aSecondImportBringsTheUsersAndBansBetween() async throws {
        try await withPipeline { old in
            let app = try await old.iPhone().enroll().signIn(as: "ann")
            let other = try await old.iPhone().enroll().signIn(as: "cheat")
            try await withPipeline { new in
                func move(by name: String) async throws {
                    let file = old.scratch.path + name
                    #expect(try await attestgate("installs", "export", file, "--policy", old.writePolicy()).status == 0)
                    #expect(try await attestgate("installs", "import", file, "--policy", new.writePolicy()).status == 0)
                    try await new.catchUp()
                }
                try await move(by: "/ahead.jsonl")
                old.clock.advance(.seconds(1))
                try await app.signIn(as: "cheat")
                try await old.post("/api/users/cheat/ban")
                for each in [app, other] {
                    each.client = new.client
                    try await each.renew()
                }
                try await move(by: "/switch.jsonl")
                for each in [app, other] { #expect(try await each.call(get("/a")).outcome == "user_banned") }
                #expect(try await new.admin("GET", "/api/users/cheat").json["installs"].array?.count == 2)
                #expect(try await new.details(of: app)["users"].array?.map { $0["id"].string } == ["ann", "cheat"])
            }
            #expect(
                try await old.admin("GET", "/api/audit").json["entries"].array?.first?["action"].string == "exported")
        }
    }

    @Test func aBanSurvivesACSVExport() async throws {
        try await withPipeline { old in
            let apps = try await [old.iPhone().enroll().signIn(as: "cheat"), old.iPhone().enroll().signIn(as: "ann")]
            try await old.post("/api/users/cheat/ban")
            let file = old.scratch.path + "/all.csv"
            #expect(try await attestgate("installs", "export", file, "--policy", old.writePolicy()).status == 0)
            try await withPipeline { new in
                #expect(try await attestgate("installs", "import", file, "--policy", new.writePolicy()).status == 0)
                let stories = try await [new.details(of: apps[0]), new.details(of: apps[1])]
                #expect(stories.map { $0["revoked_at"] != .null } == [true, false])
            }
        }
    }

    @Test func factsAreCurrentWithinTwoSeconds() async throws {
        try await withPipeline {
            $0.upstream = "{url: 'http://127.0.0.1:9000', send_facts: true}"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            func fact(_ name: String) async throws -> Int? {
                try await JSON(parsing: app.call(get("/a")).seen("x-attest-facts") ?? "")[name].int
            }
            for number in 1...5 { try await app.signIn(as: "user \(number)") }
            #expect(try await fact("install_users") == 5)
            try await fixture.iPhone().enroll().signIn(as: "user 5")
            fixture.clock.advance(.seconds(2))
            #expect(try await fact("user_installs") == 2)
        }
    }
}
