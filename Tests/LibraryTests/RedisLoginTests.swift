import Store
import TestSupport
import Testing

struct RedisLoginTests {
    private func withPasswordFile(_ body: @escaping @Sendable (RedisStore, RedisServer, Scratch) async throws -> Void)
        async throws
    {
        let scratch = try Scratch()
        let server = try await RedisServer { _ in ["--user", "gate", "on", ">first", "~*", "+@all"] }
        let path = try scratch.write("password", "first\r\n")
        try await Loops.gateway[0].run {
            var target = RedisTarget(seeds: [server.endpoint])
            target.username = "gate"
            target.passwordFile = path
            let store = RedisStore(target, on: Loops.gateway[0]) { .now }
            try await run {
                try await body(store, server, scratch)
            } finally: {
                await store.close()
            }
        }
    }

    @Test func aChangedPasswordReachesOpenAndNewConnections() async throws {
        try await withPasswordFile { store, server, scratch in
            let epoch = try await store.epoch()
            try await server.cli("acl", "setuser", "gate", "resetpass", ">second")
            try scratch.write("password", "second\n")
            try await eventually("the open connection to log in again") {
                try await server.cli("info", "commandstats").contains(/cmdstat_auth:calls=2,.*failed_calls=0/)
            }
            try await server.cli("acl", "setuser", "gate", "resetpass", ">third")
            try scratch.write("password", "third")
            try await server.cli("client", "kill", "user", "gate")
            try await eventually("a new connection") { (try? await store.epoch()) == epoch }
        }
    }

    @Test func anEmptyFileIsNamed() async throws {
        try await withPasswordFile { store, _, scratch in
            let path = try scratch.write("password", "\n")
            let error = await #expect(throws: StoreUnavailable.self) { try await store.epoch() }
            #expect(error?.description.contains("\(path) is empty") == true)
        }
    }
}
