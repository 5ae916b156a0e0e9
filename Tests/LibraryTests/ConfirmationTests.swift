import Store
import TestSupport
import Testing

struct ConfirmationTests {
    @Test func writesFromBeforeALossAreNotConfirmed() async throws {
        try await withStore(.redis) { one, _, _, servers in
            let count = try await one.confirmed { try await one.increment("n", limit: 9, ttl: .hours(1)) }
            #expect(count == 1)
            let failure = await #expect(throws: StoreUnavailable.self) {
                try await one.confirmed { try await servers[0].cli("flushall") }
            }
            #expect(failure?.description.contains("repeat it") == true)
        }
    }

    /// Gives why a write through Sentinels that each watch one of `primaries` is not confirmed, after `fault`.
    private func refusal(watching primaries: [RedisServer], after fault: @escaping @Sendable (Int) async throws -> Void)
        async throws -> String?
    {
        let scratch = try Scratch()
        var sentinels: [Child] = []
        var target = RedisTarget()
        target.sentinelName = "main"
        for primary in primaries {
            let port = try freePort()
            let text = "port \(port)\nbind 127.0.0.1\nsentinel monitor main 127.0.0.1 \(primary.endpoint.port) 2\n"
            let sentinel = try Child(["redis-server", scratch.write("\(port).conf", text), "--sentinel"])
            try await eventually("Sentinel to start") { sentinel.output.contains("+monitor") }
            sentinels.append(sentinel)
            target.seeds.append(HostPort(host: "127.0.0.1", port: port))
        }
        let loop = Loops.gateway[0]
        let found: String? = try await loop.run { [target] in
            let store = RedisStore(target, on: loop) { .now }
            var found: String?
            do { try await store.confirmed { try await fault(target.seeds[0].port) } } catch { found = "\(error)" }
            await store.close()
            return found
        }
        for sentinel in sentinels { try await sentinel.end(by: 9) }
        return found
    }

    @Test func nothingIsConfirmedWhileSentinelsDisagree() async throws {
        let servers = try await [RedisServer(), RedisServer()]
        let agreed = try await refusal(watching: [servers[0], servers[0]]) { _ in }
        let disputed = try await refusal(watching: servers) { _ in }
        #expect(agreed == nil && disputed?.contains("a failover is under way") == true)
        for server in servers { try await server.kill() }
    }

    @Test func aReplicaThatSentinelCouldPromoteIsWaitedFor() async throws {
        let primary = try await RedisServer { _ in ["--repl-diskless-sync-delay", "0"] }
        let replica = try await RedisServer { _ in ["--replicaof", "127.0.0.1", String(primary.endpoint.port)] }
        try await eventually("the replica") { try await primary.cli("info").contains("state=online") }
        let found = try await refusal(watching: [primary]) { port in
            try await eventually("Sentinel to meet the replica") {
                let child = try Child(["redis-cli", "-p", String(port), "sentinel", "replicas", "main"])
                try await child.end()
                return child.output.contains("master-host\n127.0.0.1")
            }
            try await replica.kill()
        }
        #expect(found?.contains("no replica") == true)
        try await primary.kill()
    }

    @Test func aNewStoreIsRefusedWhereItCouldBeLost() async throws {
        try await withStore(.redis) { one, _, _, servers in
            try await servers[0].cli("config", "set", "appendonly", "no")
            let failure = await #expect(throws: StoreUnavailable.self) { try await one.epoch() }
            #expect(failure?.description.contains("appendonly yes") == true)
        }
    }

    @Test(arguments: [Backing.sqlite, .redis]) func oneItemOfAListIsReplaced(backing: Backing) async throws {
        try await withStore(backing) { one, two, _, _ in
            _ = try await one.append([[1], [2], [2]], to: "l", ListOptions(ttl: .hours(1)))
            for old: UInt8 in [2, 9] { try await one.replace([old], with: [7], in: "l") }
            #expect(try await two.items(of: "l") == [[1], [7], [2]])
        }
    }
}
