import Net
import Primitives

/// The primaries as one loop last saw them, and the epoch that they stand for.
///
/// Each primary holds a marker key, rewritten whenever the node's run id, replication id or count of evictions
/// has changed, and gone after a flush. The epoch is a hash of all markers. A command runs only on a connection
/// whose marker went into the epoch, so two nodes never accept proofs for the same slot in the same epoch.
///
/// A shard that is down counts with its last marker, and runs no command until that has been read again.
final class RedisView {
    /// What one refresh found out about one primary.
    private struct NodeStatus {
        let marker: RedisLink.EpochMarker
        /// The least and the most that the node's wall clock can be ahead of our monotonic one, in milliseconds.
        let clockOffset: ClosedRange<Int>?
    }

    private(set) var shards: [Shard]
    private(set) var epoch: Epoch = Epoch(id: "", lostAt: .distantPast)
    /// How the primaries could lose data, unless the policy accepts that.
    private(set) var risks: [String] = []
    /// The shards that are down.
    private(set) var faults: [HostPort: RedisFault] = [:]
    private var statuses: [HostPort: NodeStatus] = [:]

    /// Asks all shards together. With `endingEpoch`, the markers of `previous` are replaced where they still stand.
    init(
        _ shards: [Shard], settings: RedisTarget, after previous: RedisView?, endingEpoch: Bool, at now: Timestamp,
        on loop: EventLoop
    ) async throws {
        self.shards = shards
        let began = loop.now
        let formatKey = settings.keyPrefix + "format"
        let formatLink = shard(for: formatKey).link
        let questions = shards.map { ($0.link, RedisCommand("INFO")) } + [(formatLink, RedisCommand("GET", formatKey))]
        let asked = monotonicMicroseconds() / 1000
        let answers = try await loop.map(questions) { link, command in await attempt { try await link.call(command) } }
        let answered = monotonicMicroseconds() / 1000
        let format = try? answers[shards.count].get()
        if let found = format?.text, Int(found) ?? .max > storeFormat { throw StoreUnavailable.newerFormat(found) }

        var infos: [(shard: Shard, info: RedisInfo)] = []
        for (shard, answer) in zip(shards, answers) {
            do {
                let info = try RedisInfo(answer.get())
                let isNamed = shards.count == 1 && settings.sentinelName == nil
                try Self.requireUsable(shard.link, info: info, isDurable: settings.isDurable, isNamed: isNamed)
                infos.append((shard, info))
            } catch { try doWithout(shard, for: RedisFault(error, since: began), after: previous) }
        }
        if previous == nil { _ = try answers[shards.count].get().checked() }
        if !settings.mayLoseData, !settings.isDurable {
            risks = infos.flatMap { shard, info in info.risks.map { "Redis at \(shard.link.endpoint) \($0)" } }
        }
        // A store that was in use is served even once it is emptied, so that its bans can be written back.
        if format == .null, previous == nil, let risk = risks.first {
            throw StoreUnavailable(
                "no store is made where bans could be lost: \(risk), or accept the loss with `store.may_lose_data: true`",
                isMisconfigured: true)
        }

        // A lone server with no format key is new or flushed, and has no count that could have gone back.
        let isNew = format == .null && shards.count == 1
        let found = try await loop.map(infos) { shard, info in
            let offset = Int(info["server_time_usec"]).map { $0 / 1000 - answered...$0 / 1000 - asked }
            let before = previous?.statuses[shard.link.endpoint]
            let isEnding = endingEpoch || Self.hasJumpedOn(from: before?.clockOffset, to: offset)
            return await attempt {
                let marker = try await Self.marker(
                    of: shard, info: info, prefix: settings.keyPrefix, isNew: isNew,
                    replacing: isEnding ? before?.marker.value : nil, now: now)
                return NodeStatus(marker: marker, clockOffset: offset)
            }
        }
        for ((shard, _), status) in zip(infos, found) {
            do { statuses[shard.link.endpoint] = try status.get() } catch {
                try doWithout(shard, for: RedisFault(error, since: began), after: previous)
            }
        }
        if format == .null, faults[formatLink.endpoint] == nil {
            _ = try await formatLink.call(
                RedisScript.setFormat.command(formatKey, [String(storeFormat).bytes], loading: true))
        }

        let values = statuses.values.map(\.marker.value.text).sorted()
        epoch = Epoch(
            id: values.joined(separator: "\n").sha256.prefix(9).base64URL,
            lostAt: Timestamp(milliseconds: values.compactMap { $0.pieces(" ").last.flatMap { Int($0) } }.max() ?? 0))
        // No wait lies between this and the caller's use of the view, so the two change together.
        for link in self.shards.map(\.link) { link.marker = statuses[link.endpoint]?.marker }
    }

    var isWhole: Bool { faults.isEmpty && shards.allSatisfy(\.link.isUsable) }

    func shard(for key: String) -> Shard {
        guard shards.count > 1, case let slot = Shard.slot(of: key) else { return shards[0] }
        return shards.first { $0.serves(slot) } ?? shards[0]
    }

    /// Takes a shard as `previous` had it, or throws the fault's cause.
    private func doWithout(_ shard: Shard, for fault: RedisFault, after previous: RedisView?) throws {
        let endpoint = shard.link.endpoint
        // Had it lost keys and then given their slots away, their proofs could be spent again in this epoch.
        guard let previous, let old = previous.shards.first(where: { $0.link.endpoint == endpoint }),
            old.slots == shard.slots, faults.count + 1 < shards.count, !fault.cause.isMisconfigured
        else { throw fault.cause }
        shards = shards.map { $0.link === shard.link ? old : $0 }
        statuses[endpoint] = previous.statuses[endpoint]
        faults[endpoint] = RedisFault(fault.cause, since: (previous.faults[endpoint] ?? old.link.stall ?? fault).since)
    }

    /// Redis expires keys by its wall clock, so a jump makes it forget spent proofs early.
    private static func hasJumpedOn(from before: ClosedRange<Int>?, to offset: ClosedRange<Int>?) -> Bool {
        guard let before, let offset else { return false }
        return offset.lowerBound - before.upperBound > ClockWatch.tolerance.milliseconds
    }

    /// `isNamed` says that the policy names this node. One that Sentinel or the Cluster names may just have been deposed.
    private static func requireUsable(_ link: RedisLink, info: RedisInfo, isDurable: Bool, isNamed: Bool) throws {
        guard info["role"] == "master" else {
            link.close(because: "it is a replica")
            throw StoreUnavailable(
                "Redis at \(link.endpoint) is not a primary; name the primary, or set store.sentinel",
                isMisconfigured: isNamed)
        }
        let version = info["redis_version"].pieces(".").compactMap { Int($0) }
        guard !version.lexicographicallyPrecedes([6, 2]) else {
            throw StoreUnavailable("Redis \(info["redis_version"]) is too old; use 6.2 or later", isMisconfigured: true)
        }
        let missing =
            info["run_id"].isEmpty && info["master_replid"].isEmpty
            ? "run_id or master_replid" : info.mayEvict && info["evicted_keys"].isEmpty ? "evicted_keys" : nil
        if let missing, !isDurable {
            throw StoreUnavailable(
                "Redis at \(link.endpoint) has no \(missing) in its INFO, so a loss of data would let replays pass; "
                    + "use another Redis, or set store.durable if this one never loses a write", isMisconfigured: true)
        }
    }

    private static func marker(
        of shard: Shard, info: RedisInfo, prefix: String, isNew: Bool, replacing stale: Bytes?, now: Timestamp
    ) async throws -> RedisLink.EpochMarker {
        let identity = [info["run_id"], info["master_replid"], info["evicted_keys"]].joined(separator: "/")
        // The first tag that the node serves, so that moving other slots leaves the marker where it is.
        for tag in (0..<200_000).lazy.filter({ shard.serves(Shard.slot(of: String($0))) }).prefix(4) {
            let key = "\(prefix)witness:{\(tag)}"
            let arguments = [identity, Bytes.random(9).base64URL, String(now.milliseconds), isNew ? "1" : "0"].map(
                \.bytes)
            let reply = try await shard.link.call(
                RedisScript.marker.command(key, arguments + [stale ?? []], loading: true))
            if case .error(let message) = reply, message.hasPrefix("ASK ") { continue }
            guard let value = try reply.checked().bytes else { throw reply.unexpected }
            return RedisLink.EpochMarker(key: key, value: value, evictions: info.mayEvict ? info["evicted_keys"] : nil)
        }
        throw StoreUnavailable("Redis at \(shard.link.endpoint) is giving all its slots away")
    }
}

private func attempt<Value>(_ work: () async throws -> Value) async -> Result<Value, any Error> {
    do { return .success(try await work()) } catch { return .failure(error) }
}
