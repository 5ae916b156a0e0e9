import Net
import Primitives

/// The store that replicas share, on Redis or Valkey: alone, behind Sentinel or as a Cluster. One for each loop.
package final class RedisStore: Store {

    let client: RedisClient
    let prefix: String
    let proofPrefix: String
    let clock: WallClock

    package init(_ settings: RedisTarget, tls: TLSClient? = nil, on loop: EventLoop, clock: @escaping WallClock) {
        client = RedisClient(settings, tls: tls, on: loop, clock: ClockWatch(clock))
        prefix = settings.keyPrefix
        proofPrefix = prefix + "p:"
        self.clock = clock
    }

    package var knownEpoch: Epoch? { client.watch.view?.epoch }
    package func epoch() async throws -> Epoch { try await client.watch.view(for: .epoch, fresh: true).epoch }
    package func sweep() async throws {}
    package func close() async { client.watch.close() }

    package var knownRisks: [String] { client.watch.view?.risks ?? [] }

    package func warnings() async throws -> [String] {
        let view = try await client.freshView()
        var found = view.risks
        for link in view.shards.map(\.link) {
            let info = try await RedisInfo(link.call(RedisCommand("INFO")))
            if info["run_id"].isEmpty != info["master_replid"].isEmpty {
                found.append(
                    "Redis at \(link.endpoint) lacks run_id or master_replid in its INFO, so some failovers may go unnoticed"
                )
            }
        }
        return found
    }

    package func confirmWrites(since epoch: Epoch) async throws {
        try await RedisConfirmation(client: client, epoch: epoch).wait()
    }

    /// Where Redis forbids this, or is rewriting the file already, its next rewrite does it.
    package func scrub() async throws {
        for link in try await client.watch.view(for: .everyShard).shards.map(\.link)
        where try await RedisInfo(link.call(RedisCommand("INFO", "persistence")))["aof_enabled"] == "1" {
            _ = try await link.call(RedisCommand("BGREWRITEAOF"))
        }
    }

    // MARK: Installs

    package func advanceCounter(of id: String, to value: UInt32, window: Int, ttl: TimeSpan) async throws
        -> CounterOutcome
    {
        switch try await client.run(.advanceCounter, on: installKey(id), String(value), String(window), ttl.argument)
            .number(in: -2...Int(UInt32.max))
        {
        case -1: .advanced
        case -2: .unknownInstall
        case let highest: .stale(highest: UInt32(highest))
        }
    }

    private func installKey(_ id: String) -> String { prefix + "i:" + id }

    package func install(_ id: String) async throws -> InstallRecord? {
        func read() async throws -> RedisReply {
            try await client.read("HMGET", on: installKey(id), "d", "c", "x", "f")
        }
        var found = try await read()
        if found[0] == .null {
            try await client.confirmPrimaries()
            found = try await read()
        }
        guard found.items.count == 4 else { throw found.unexpected }
        return try found[0].stringOrNull().map {
            guard let counter = try? found[1].number(in: 0...Int(UInt32.max)) else {
                throw StoreUnavailable.damaged(install: id)
            }
            // A time that cannot be read lifts no revocation.
            return try InstallRecord(
                id: id, stored: $0, counter: counter,
                revokedAt: found[2] == .null ? nil : found[2].int ?? 0, counterFaults: found[3].int)
        }
    }

    package func addInstall(_ record: InstallRecord, ttl: TimeSpan) async throws -> Bool {
        try await client.run(
            .addInstall, on: installKey(record.install.id), record.stored, String(record.counter),
            record.revokedAt?.argument ?? "", String(record.counterFaults), ttl.argument
        ).flag()
    }

    package func replaceInstall(_ old: InstallRecord, with install: Install, ttl: TimeSpan?) async throws -> Bool {
        try await client.run(
            resending: .replaceInstall, on: installKey(install.id), old.stored, install.document.encoded,
            ttl?.argument ?? ""
        ).wasSwapped()
    }

    package func revokeInstall(_ id: String) async throws -> Bool {
        guard try await client.run(.revokeInstall, on: installKey(id), clock().argument).flag() else { return false }
        try await announce(.revoked, of: id)
        return true
    }

    package func unrevokeInstall(_ id: String, ttl: TimeSpan, announcing: Bool) async throws -> Bool {
        guard try await client.run(.unrevokeInstall, on: installKey(id), ttl.argument).flag() else { return false }
        if announcing { try await announce(.restored, of: id) }
        return true
    }

    package func deleteInstall(_ id: String) async throws -> Bool {
        guard try await client.read("EXISTS", on: installKey(id)).flag() else { return false }
        // Announced first: after a failure in between, the command can be repeated.
        try await announce(.deleted, of: id)
        _ = try await client.run("DEL", on: installKey(id))
        return true
    }

    package func announce(_ kind: Revocation.Kind, of id: String, detail: String?, repeating original: Timestamp?)
        async throws
    {
        let (name, flag) = Revocation.stored(kind, of: id, detail: detail)
        _ = try await client.run(
            .announce, on: prefix + "revocations", name, (original ?? clock()).argument, String(flag),
            Revocation.lifetime.argument, original == nil ? "0" : "1")
    }

    package func revocations(after cursor: String?) async throws -> (entries: [Revocation], cursor: String?) {
        let rows = try await client.read(
            "XRANGE", on: prefix + "revocations", cursor.map { "(" + $0 } ?? "-", "+", "COUNT", "1000")
        guard case .array = rows else { throw rows.unexpected }
        let entries = rows.items.map { row -> Revocation in
            Revocation(
                name: row[1][1].text ?? "", flag: row[1][5].int, at: Timestamp(milliseconds: row[1][3].int ?? 0),
                position: row[0].streamPosition, isRepeat: row[1][7].int == 1)
        }
        return (entries, rows.items.last?[0].text ?? cursor)
    }

    // MARK: Values

    package func value(_ name: String) async throws -> Bytes? {
        try await client.read("GET", on: prefix + "v:" + name).stringOrNull()
    }

    package func compareAndSwap(_ name: String, from old: Bytes?, to new: Bytes?, ttl: TimeSpan) async throws -> Bool {
        func marked(_ value: Bytes?) -> Bytes { value.map { "=".bytes + $0 } ?? [] }
        let lifetime = ttl == .forever ? "" : ttl.argument
        return try await client.run(
            resending: .compareAndSwap, on: prefix + "v:" + name, marked(old), marked(new), lifetime
        )
        .wasSwapped()
    }

    package func increment(_ name: String, limit: Int, ttl: TimeSpan) async throws -> Int? {
        let key = prefix + "v:" + name
        let arguments = [String(limit).bytes, ttl.argument.bytes]
        let sum = try await client.run(on: key, epochChecked: true) {
            RedisScript.increment.command(key, arguments, loading: $1)
        }.reply
        return sum == .null ? nil : try sum.number(in: 1...max(1, limit))
    }

    package func schedule(_ id: String, at time: Timestamp?, in queue: WorkQueue) async throws {
        if let time {
            _ = try await client.run("ZADD", on: prefix + queue.rawValue, time.argument, id)
        } else {
            _ = try await client.run("ZREM", on: prefix + queue.rawValue, id)
        }
    }

    package func leaseDue(for lease: TimeSpan, in queue: WorkQueue) async throws -> String? {
        let now = clock()
        return try await client.run(.leaseDue, on: prefix + queue.rawValue, now.argument, (now + lease).argument).text
    }

    /// The cursor is the shard's number and Redis's own cursor.
    package func scan(_ keyspace: Keyspace, prefix start: String, after cursor: String?) async throws -> (
        names: [String], cursor: String?
    ) {
        let shards = try await client.watch.view(for: .everyShard).shards
        let (number, position) = cursor?.cut(at: ":") ?? ("0", "0")
        guard let index = Int(number), shards.indices.contains(index), UInt64(position) != nil else { return ([], nil) }
        let lead = prefix + (keyspace == .installs ? "i:" : "v:")
        let page = try await shards[index].link.call(
            RedisCommand("SCAN", position, "MATCH", lead + start + "*", "COUNT", "1000")
        ).checked()
        let names = page[1].items.compactMap { $0.bytes?.dropFirst(lead.utf8.count).text }
        if let next = page[0].text, next != "0" { return (names, "\(index):\(next)") }
        return (names, index + 1 < shards.count ? "\(index + 1):0" : nil)
    }
}

extension RedisClient.Outcome {
    /// A swap that meets its own first attempt must not look lost, or its caller would make the change twice.
    fileprivate func wasSwapped() throws -> Bool {
        if try reply.flag() { return true }
        try requireSentOnce()
        return false
    }
}

extension TimeSpan {
    var argument: String { String(max(1, milliseconds)) }
}

extension Timestamp {
    fileprivate var argument: String { String(milliseconds) }
}
