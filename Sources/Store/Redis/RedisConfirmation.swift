import Net
import Primitives

/// Waits until what has been written can outlast its primary: on the replicas, or with none, on the disk.
/// It goes by `INFO`, since many services forbid `WAIT`.
struct RedisConfirmation {
    /// Replicas report once a second unasked.
    private static let patience: TimeSpan = .seconds(3)
    /// With `appendfsync everysec`, the next sync begins within a second and one tick.
    private static let syncInterval: TimeSpan = .milliseconds(1150)

    let client: RedisClient
    /// The one before the writes.
    let epoch: Epoch

    func wait() async throws {
        let view = try await unchangedView()
        if !client.settings.isDurable { _ = try await client.loop.map(view.shards) { try await awaitCopy($0.link) } }
        // Afterwards: in a planned failover the old primary goes on taking writes, and may still have a replica.
        try await client.discovery.requireNoFailover()
        _ = try await unchangedView()
    }

    private func unchangedView() async throws -> RedisView {
        let view = try await client.freshView()
        guard view.epoch == epoch else { throw StoreUnavailable("Redis restarted, failed over or evicted meanwhile") }
        return view
    }

    private func awaitCopy(_ link: RedisLink) async throws {
        let first = try await RedisInfo(link.call(RedisCommand("INFO")))
        guard try await hasReplica(link, first) else { return try await awaitDisk(link, first) }
        let written = Int(first["master_repl_offset"]) ?? .max
        hurryReplicas(of: link, count: first.replicaCount)
        let fault = "no replica of Redis at \(link.endpoint) has confirmed it; bring one back, or remove it for good"
        try await poll(link, "replication", else: fault) { info in
            // All of them, since any may be promoted.
            let offsets = info.replicaOffsets
            return !offsets.isEmpty && offsets.allSatisfy { $0 >= written }
        }
    }

    /// A replica that has lost its connection can still be promoted, so it counts.
    private func hasReplica(_ link: RedisLink, _ info: RedisInfo) async throws -> Bool {
        if info.replicaCount > 0 { return true }
        if let isKnown = try await client.discovery.knowsReplica(of: link) { return isKnown }
        // A node that was not itself promoted has a backlog only for a replica that has left lately.
        return info["repl_backlog_active"] == "1" && info["second_repl_offset"] == "-1"
    }

    /// A `WAIT` that cannot be met makes replicas report at once. It blocks its connection, so it gets its own.
    private func hurryReplicas(of link: RedisLink, count: Int) {
        client.loop.spawn { [discovery = client.discovery] in
            guard let own = try? await discovery.newLink(to: link.endpoint) else { return }
            _ = try? await own.call(RedisCommand("WAIT", String(count + 1), "1"))
            own.close(because: "it has served")
        }
    }

    private func awaitDisk(_ link: RedisLink, _ info: RedisInfo) async throws {
        guard info["aof_enabled"] == "1" else { return }
        // With `always` it is there, and with `no` Redis never sees to it.
        let rule = try await link.call(RedisCommand("CONFIG", "GET", "appendfsync")).field("appendfsync")
        guard rule != "always", rule != "no" else { return }
        let fault = "Redis at \(link.endpoint) has not synced its append-only file; check its disk"
        func isIdle(_ info: RedisInfo) -> Bool { Int(info["aof_pending_bio_fsync"]) ?? 0 == 0 }
        // A sync that is under way may have begun before the writes.
        try await poll(link, "persistence", else: fault, until: isIdle)
        await client.loop.sleep(Self.syncInterval)
        try await poll(link, "persistence", else: fault, until: isIdle)
    }

    private func poll(_ link: RedisLink, _ section: String, else fault: String, until holds: (RedisInfo) -> Bool)
        async throws
    {
        let end = client.loop.now + Self.patience
        var pause = 2
        while try await !holds(RedisInfo(link.call(RedisCommand("INFO", section)))) {
            guard client.loop.now < end else { throw StoreUnavailable(fault) }
            await client.loop.sleep(.milliseconds(pause))
            pause = min(pause * 2, 100)
        }
    }
}
