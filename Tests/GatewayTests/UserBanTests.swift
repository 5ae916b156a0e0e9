import TestSupport
import Testing

struct UserBanTests {
    @Test(arguments: StoreKind.allCases) func aBanOutlastsAReinstallOnBothPlatforms(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
        } test: { fixture in
            var banned = try await [
                fixture.iPhone().enroll().signIn(as: "cheat"), fixture.android().enroll().signIn(as: "cheat"),
            ]
            let passedOn = try await fixture.iPhone().enroll().signIn(as: "cheat").signIn(as: "ann")
            #expect(try await fixture.post("/api/users/cheat/ban").json["installs"].int == 2)
            for app in try await [fixture.iPhone().enroll(), fixture.android().enroll()] {
                #expect(try await app.signingIn(as: "cheat").outcome == "user_banned")
                banned.append(app)
            }
            try await fixture.catchUp()
            for app in banned {
                #expect(try await fixture.why(app.sign(get("/token/a"), .token)) == "user_banned banned")
                #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == "user_banned")
            }
            #expect(try await passedOn.call(get("/a")).outcome == "200")

            #expect(try await fixture.post("/api/users/cheat/unban").json["was_banned"].bool == true)
            try await fixture.catchUp()
            for app in banned { #expect(try await app.call(get("/a")).outcome == "200") }
        }
    }

    @Test func aBanEndsGrantsAndOutlastsTheLogOfRevocations() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, grants: {max_lifetime: 30d}}"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "cheat")
            let reply = try await app.call(Request(post: "/attest/v1/grant", .of(["method": "GET", "target": "/a"])))
            try await fixture.post("/api/users/cheat/ban")
            fixture.clock.advance(.days(20))
            #expect(
                try await fixture.outcome(get("/a").with("X-Attest-Grant", reply.json["grant"].string)) == "user_banned"
            )
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == "user_banned")
        }
    }

    @Test func aBanMayComeFirstAndOutlastsTheUsersDeletion() async throws {
        try await withPipeline { fixture in
            #expect(try await fixture.post("/api/users/cheat/ban").json["installs"].int == 0)
            #expect(try await fixture.admin("GET", "/api/users/cheat").json["banned_at"].time == fixture.clock.now)
            let app = try await fixture.iPhone().enroll()
            #expect(try await app.signingIn(as: "cheat").outcome == "user_banned")
            #expect(try await fixture.admin("DELETE", "/api/users/cheat").status == 200)
            try await fixture.catchUp()
            #expect(try await app.call(get("/a")).outcome == "user_banned")
        }
    }

    @Test func anOutageExcusesNoKnownBan() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.routes = "- {path: /**, on_outage: forward}"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll().signIn(as: "cheat")
            try await fixture.post("/api/users/cheat/ban")
            try await fixture.catchUp()
            try await fixture.redis?.kill()
            #expect(try await app.call(get("/a")).outcome == "user_banned")
        }
    }

    @Test func aUsersInstallsShareTheUsersRate() async throws {
        try await withPipeline {
            $0.routes = "- {path: /low/**, tier: low}\n- {path: /**, user_rate_limit: 3/m}"
        } test: { fixture in
            let own = try await [
                fixture.iPhone().enroll().signIn(as: "ann"), fixture.android().enroll().signIn(as: "ann"),
            ]
            for app in [own[0], own[1], own[0]] { #expect(try await app.call(get("/a")).outcome == "200") }
            for app in own { #expect(try await fixture.why(app.sign(get("/a"))) == "rate_limited user") }
            let unnamed = try await fixture.iPhone().enroll()
            for _ in 0..<3 { #expect(try await unnamed.call(get("/a")).outcome == "200") }
            #expect(try await own[1].signIn(as: "bo").call(get("/a")).outcome == "200")
            fixture.clock.advance(.seconds(20))
            #expect(try await own[0].call(get("/a")).outcome == "200")
        }
    }
}
