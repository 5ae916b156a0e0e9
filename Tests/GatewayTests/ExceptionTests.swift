import TestSupport
import Testing

extension GatewayFixture {
    /// Makes an exception for an install or a user, and lets every replica read the log.
    fileprivate func allow(_ path: String, _ tier: String, for span: String) async throws {
        #expect(
            try await post("/api/\(path)/allow", .of(["tier": tier, "for": span, "reason": "ticket"])).status == 200)
        for runtime in runtimes { try await runtime.catchUp() }
    }
}

struct ExceptionTests {
    private let refused = "tier_insufficient"

    @Test(arguments: [true, false]) func itBeginsAndEndsOnEveryReplicaWithNoRenewal(isOfUser: Bool) async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let app = try await fixture.android { $0.root() }.enroll().signIn(as: "ann")
            app.client = try await fixture.addGateway()
            app.origin = app.client.url.origin
            let path = isOfUser ? "users/ann" : "installs/" + app.installID
            #expect(try await app.outcomes("/a", "/low/a") == [refused, "200"])
            try await fixture.allow(path, "standard", for: "1m")
            let reply = try await app.call(get("/a"))
            let told = try JWS(reply.seen("x-attest-token") ?? "")
            #expect(try [reply.seen("x-attest-tier"), told.payload()["tier"].string] == ["standard", "standard"])
            #expect(P256Verifier(simulation.sessionKey.p256!).map(told.isSigned) == true)

            // Only the first request has asked the store.
            try await fixture.redis?.cli("config", "resetstat")
            for _ in 0..<3 { #expect(try await app.call(get("/token/a"), .token).status == 200) }
            #expect(try await fixture.redis?.cli("info", "commandstats").contains("get:") == false)

            fixture.clock.advance(.minutes(1))
            #expect(try await app.outcomes("/a") == [refused])
            try await fixture.allow(path, "strong", for: "1d")
            try await app.renew()
            #expect(try await app.outcomes("/strong/a") == ["200"])
            try await fixture.allow(path, "strong", for: "0s")
            #expect(try await app.outcomes("/a", "/low/a") == [refused, "200"])
        }
    }

    @Test func aUsersFollowsThemToLaterInstallsAndNobodyElse() async throws {
        try await withPipeline {
            $0.openWaysIn()
        } test: { fixture in
            try await fixture.allow("users/ann", "standard", for: "30d")
            let app = try await fixture.unattested().enroll()
            for (user, code) in [("bob", refused), ("ann", "200"), ("bob", refused), ("ann", "200")] {
                #expect(try await app.signIn(as: user).outcomes("/a") == [code])
            }
            // The better of the two counts, and the other outlasts it.
            try await fixture.allow("installs/" + app.installID, "strong", for: "1m")
            #expect(try await app.outcomes("/strong/a") == ["200"])
            fixture.clock.advance(.minutes(1))
            #expect(try await app.outcomes("/strong/a", "/a") == [refused, "200"])
            #expect(try await fixture.explanation(of: app, at: "/a") == "200")
            #expect(try await fixture.admin("GET", "/api/installs?state=excepted").json["installs"].array?.count == 1)
            #expect(try await fixture.admin("GET", "/api/users/ann").json["exception_tier"].string == "standard")
            let entries = try await fixture.admin("GET", "/api/audit").json["entries"].array ?? []
            let first = entries.last { $0["action"].string == "allowed" } ?? .null
            #expect(["action", "target", "reason"].map { first[$0].string } == ["allowed", "ann", "ticket"])

            for (tier, span) in [("unproven", "1d"), ("low", "400d"), ("low", "soon")] {
                #expect(try await fixture.post("/api/users/ann/allow", .of(["tier": tier, "for": span])).status == 400)
            }
            try await fixture.post("/api/users/ann/ban")
            try await fixture.catchUp()
            #expect(try await app.outcomes("/a") == ["user_banned"])
            try await fixture.post("/api/users/ann/unban")
            _ = try await fixture.admin("DELETE", "/api/users/ann")
            try await fixture.catchUp()
            #expect(try await app.outcomes("/a") == [refused])
            #expect(try await fixture.admin("GET", "/api/users/ann").status == 404)
        }
    }

    @Test func aUsersIsMadeByCommandAndSurvivesAnExport() async throws {
        var exported = ""
        try await withPipeline { fixture in
            let policy = try fixture.writePolicy()
            let made = try await attestgate(
                "users", "allow", "ann", "--tier", "standard", "--for", "30d", "--policy", policy)
            #expect(made.status == 0 && made.output.contains("at least the tier standard"))
            exported = try await attestgate("installs", "export", "--policy", policy).output
        }
        try await withPipeline { fixture in
            let app = try await fixture.android { $0.root() }.enroll().signIn(as: "ann")
            let file = try fixture.scratch.write("export.jsonl", exported)
            let result = try await attestgate("installs", "import", file, "--policy", fixture.writePolicy())
            try await fixture.catchUp()
            #expect(try await app.outcomes("/a") == ["200"] && result.output.hasPrefix("Imported 1 new"))
        }
    }

    @Test func aUsersAndItsEndAreWrittenBack() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let ann = try await fixture.android { $0.root() }.enroll().signIn(as: "ann")
            let bob = try await fixture.android { $0.root() }.enroll().signIn(as: "bob")
            try await fixture.allow("users/bob", "standard", for: "1d")
            try await fixture.redis?.cli("save")
            fixture.clock.advance(.seconds(1))
            try await fixture.allow("users/ann", "standard", for: "1d")
            try await fixture.allow("users/bob", "standard", for: "0s")
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            try await eventually("the store") { (try? await fixture.catchUp()) != nil }
            for app in [ann, bob] { try await app.renew() }
            #expect([ann.tier, bob.tier] == ["standard", "low"])
        }
    }
}
