import Primitives

/// The primaries as one loop last saw them, and the epoch that they stand for.
///
/// Each primary holds a marker key, rewritten whenever the node's run id, replication id or count of evictions
/// has changed, and gone after a flush. The epoch is a hash of all markers. A command runs only on a connection
/// whose marker went into the epoch, so two nodes never accept proofs for the same slot in the same epoch.
struct RedisView {
    let shards: [Shard]
    let epoch: Epoch

    init(_ shards: [Shard], prefix: String, clock: WallClock) async throws {
        self.shards = shards
        let formatKey = prefix + "format"
        let formatLink = Self.link(for: formatKey, among: shards)
        let format = try await formatLink.call(RedisCommand("GET", formatKey))
        if let found = format.text, Int(found) ?? .max > storeFormat { throw StoreUnavailable.newerFormat(found) }

        // A lone server with no format key is new or flushed, and has no count that could have gone back.
        let isNew = format == .null && shards.count == 1
        var markers: [RedisLink.EpochMarker] = []
        for shard in shards {
            markers.append(try await Self.marker(of: shard, prefix: prefix, isNew: isNew, now: clock()))
        }
        if format == .null { _ = try await formatLink.call(RedisCommand("SET", formatKey, String(storeFormat), "NX")) }

        let values = markers.map(\.value.text).sorted()
        epoch = Epoch(
            id: values.joined(separator: "\n").sha256.prefix(9).base64URL,
            lostAt: Timestamp(milliseconds: values.compactMap { $0.pieces(" ").last.flatMap { Int($0) } }.max() ?? 0))
        // No wait lies between this and the caller's use of the view, so the two change together.
        for (shard, marker) in zip(shards, markers) { shard.link.marker = marker }
    }

    var isBroken: Bool { shards.contains { $0.link.failure != nil } }

    func link(for key: String) -> RedisLink { Self.link(for: key, among: shards) }

    private static func link(for key: String, among shards: [Shard]) -> RedisLink {
        guard shards.count > 1, case let slot = Shard.slot(of: key) else { return shards[0].link }
        return (shards.first { $0.serves(slot) } ?? shards[0]).link
    }

    private static func marker(of shard: Shard, prefix: String, isNew: Bool, now: Timestamp) async throws
        -> RedisLink.EpochMarker
    {
        let info = try await RedisInfo(shard.link.call(RedisCommand("INFO")))
        guard info["role"] == "master" else {
            shard.link.close(because: "it is a replica")
            throw StoreUnavailable(
                "Redis at \(shard.link.endpoint) is not a primary; name the primary, or set store.sentinel")
        }
        let version = info["redis_version"].pieces(".").compactMap { Int($0) }
        guard !version.lexicographicallyPrecedes([6, 2]) else {
            throw StoreUnavailable("Redis \(info["redis_version"]) is too old; use 6.2 or later")
        }
        let identity = [info["run_id"], info["master_replid"], info["evicted_keys"]].joined(separator: "/")
        // The first tag that the node serves, so that moving other slots leaves the marker where it is.
        for tag in (0..<200_000).lazy.filter({ shard.serves(Shard.slot(of: String($0))) }).prefix(4) {
            let key = "\(prefix)witness:{\(tag)}"
            let arguments = [identity, Bytes.random(9).base64URL, String(now.milliseconds), isNew ? "1" : "0"].map(
                \.bytes)
            let reply = try await shard.link.call(RedisScript.marker.command(key, arguments, loading: true))
            if case .error(let message) = reply, message.hasPrefix("ASK ") { continue }
            return RedisLink.EpochMarker(
                key: key, value: try reply.checked().bytes ?? [], evictions: info.mayEvict ? info["evicted_keys"] : nil)
        }
        throw StoreUnavailable("Redis at \(shard.link.endpoint) is giving all its slots away")
    }
}
