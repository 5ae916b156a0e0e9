import Store
import TestSupport
import Testing

struct ErasureTests {
    private let user = "ann.7f3@example.com"

    @Test(arguments: StoreKind.allCases) func anErasedIDIsLeftNowhere(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.top = "log: {access: none}"
        } test: { fixture in
            try await fixture.iPhone().enroll().signIn(as: user)
            for path in ["/avatars/\(user).png", "/files/user_\(user)", "/avatars/bo.png"] {
                _ = try await fixture.client.send(get(path))
            }
            try await fixture.post("/api/users/\(user)/ban", .of(["reason": "\(user) cheats"]))
            try await fixture.catchUp()
            #expect(try await fixture.admin("DELETE", "/api/users/\(user)?reason=\(user)").status == 200)

            // Another process reads the files, since closing one here would drop SQLite's locks.
            var files = ["-r", fixture.scratch.path, "--include=store.db*"]
            if let redis = fixture.redis {
                try await eventually("the rewrite") {
                    try await redis.cli("info").contains("aof_rewrite_in_progress:0")
                }
                files = ["-r", try await redis.cli("config", "get", "dir").pieces("\n")[1]]
            }
            try await eventually("the id to leave the files", within: .seconds(3)) {
                try await Child(["grep", "-qF", user] + files).end() == 1
            }
            try await fixture.catchUp()
            #expect(try await fixture.refusals().map { $0["path"].string } == ["/avatars/bo.png"])
            let digest = StoreKey.digest(user)
            let entries = try await fixture.admin("GET", "/api/audit").json["entries"].array ?? []
            #expect(entries.map { $0["target"].string } == [digest, digest])
            #expect(entries.map { $0["reason"].string } == [digest, digest + " cheats"])
            try await eventually("the log") { fixture.log.count { $0["target"].string == digest } == 2 }
            #expect(
                fixture.log.filter { $0.encoded.text.contains(user) }.allSatisfy { $0["event"].string == "user_linked" }
            )
        }
    }

    @Test func aLargeRevocationNamesEveryID() async throws {
        try await withPipeline { fixture in
            let ids = (0..<1001).map { "install \($0)".sha256.base64URL }
            let store = try SQLiteStore(path: fixture.scratch.path + "/store.db", role: .tool(creating: false)) { .now }
            for id in ids {
                _ = try await store.addInstall(
                    InstallRecord(Install(id: id, app: "shop", platform: "apple", at: .now)), ttl: .days(1))
            }
            await store.close()
            #expect(try await fixture.post("/api/installs/revoke", .of(["ids": ids])).json["revoked"].int == 1001)
            let entries = try await fixture.admin("GET", "/api/audit").json["entries"].array ?? []
            #expect(entries.count == 2 && entries.flatMap { $0["ids"].strings }.sorted() == ids.sorted())
        }
    }
}
