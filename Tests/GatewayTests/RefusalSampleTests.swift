import TestSupport
import Testing

struct RefusalSampleTests {
    @Test func aFloodPushesOutOnlyItsOwnKind() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.top = "log: {access: none}"
        } test: { fixture in
            let rare = try await fixture.client.send(get("/a", ("X-Attest-Token", "junk")))
            let flood = get("/" + String(repeating: "a", count: 600))
            for _ in 0..<9 {
                fixture.clock.advance(.minutes(2))
                for _ in 0..<600 { _ = try await fixture.client.send(flood) }
                try await fixture.catchUp()
            }
            try await fixture.addGateway()
            #expect(try await fixture.refusals(rare.headers["x-request-id"]?.text ?? "none", replica: 1).count == 1)
            #expect(try await fixture.refusals("credentials_missing", replica: 1).count == 50)
            // Of 5,400, those over the allowance were never sent, and the oldest were dropped to make room.
            let stored = try await fixture.redis?.cli("lrange", "attestgate:l:refusals", "0", "-1") ?? ""
            #expect((2000..<4000).contains(stored.utf8.count { $0 == 10 }))
        }
    }

    @Test func whileTheStoreIsDownAReplicaShowsItsOwn() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            _ = try await fixture.client.send(get("/a"))
            try await fixture.redis?.kill()
            let reply = try await fixture.admin("GET", "/api/refusals").json
            #expect(reply["scope"].string == "replica" && reply["refusals"].array?.count == 1)
            #expect(try await fixture.admin("GET", "/api/impact").status == 503)
        }
    }

    @Test func deletingAUserLeavesNoIDOfTheirsOnAnyReplica() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let other = try await fixture.addGateway()
            let app = try await fixture.android { $0.root() }.enroll().signIn(as: "ann@example.com")
            func beRefused() async throws {
                for client in [fixture.client, other] {
                    #expect(try await client.send(app.sign(get("/token/a"), .token)).outcome == "tier_insufficient")
                    _ = try await client.send(get("/users/ann%40example.com/orders"))
                }
            }
            try await beRefused()
            _ = try await other.send(get("/someone/else"))
            for runtime in fixture.runtimes { try await runtime.catchUp() }
            #expect(try await fixture.admin("GET", "/api/search?q=ann@example.com").json["refusals"].array?.count == 2)
            // These have not reached the store yet.
            try await beRefused()

            #expect(try await fixture.admin("DELETE", "/api/users/ann@example.com").status == 200)
            for runtime in fixture.runtimes { try await runtime.catchUp() }
            _ = try await fixture.redis?.cli("del", "attestgate:l:erasures")
            for replica in 0..<2 {
                #expect(try await fixture.refusals(replica: replica).map { $0["path"].string } == ["/someone/else"])
            }
        }
    }
}
