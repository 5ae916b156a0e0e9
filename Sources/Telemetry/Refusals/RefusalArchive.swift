import Net
import Primitives
import Store

/// Tells every replica to drop the refusals of a deleted user or install. It names them by digest alone.
struct Erasure: Equatable, Sendable {
    /// Refusals up to this time go.
    let until: Timestamp
    let digests: Set<String>
    /// The sizes of the ids in bytes, by which they are found inside a segment.
    let sizes: Set<Int>

    static func digest(of id: some ByteSource) -> String { id.sha256.prefix(12).base64URL }
}

extension Array where Element == Erasure {
    /// Whether a refusal is of an erased install, or has an erased id in its path, as in `/avatars/ID.png`.
    func covers(time: Timestamp, install: String?, path: String) -> Bool {
        let current = filter { time <= $0.until }
        guard !current.isEmpty else { return false }
        let inner = Self.parts(of: path.percentDecoded, sized: Set(current.flatMap(\.sizes)))
        let digests = (path.pieces("/").map(\.percentDecoded) + inner + [install?.bytes ?? []]).map(Erasure.digest)
        return current.contains { !$0.digests.isDisjoint(with: digests) }
    }

    /// The parts that begin and end where a run of letters or of digits does.
    private static func parts(of path: Bytes, sized sizes: Set<Int>) -> [Bytes] {
        func isEdge(_ index: Int) -> Bool {
            guard index > 0, index < path.count else { return index <= path.count }
            let (before, after) = (path[index - 1], path[index])
            return !(before.isLetter && after.isLetter || before.isDigit && after.isDigit)
        }
        return path.indices.filter(isEdge).flatMap { start in
            sizes.filter { (1...path.count).contains($0) && isEdge(start + $0) }.map { Bytes(path[start..<start + $0]) }
        }
    }
}

/// The fleet's recent refusals in the store, as lines of the log. Each reason has an equal claim on the room, so a
/// flood pushes out only its own kind.
package struct RefusalArchive {
    private struct Refusal {
        let json: JSON
        let time: Timestamp
        let line: ByteSlice

        init?(_ line: ByteSlice) {
            guard let json = try? JSON(parsing: line), let time = json["time"].string.flatMap(Timestamp.init(rfc3339:))
            else { return nil }
            (self.json, self.time, self.line) = (json, time, line)
        }
    }

    private static let room: Int = 2 << 20
    private static let lifetime: TimeSpan = .days(7)

    private let store: any Store
    private let clock: WallClock

    package init(store: any Store, clock: @escaping WallClock) {
        self.store = store
        self.clock = clock
    }

    private func list(without erasures: [Erasure] = []) -> CompactedList {
        let now = clock()
        return CompactedList(name: StoreKey.refusals, lifetime: Self.lifetime, store: store) {
            Self.fitted(Self.refusals(in: $0, without: erasures, at: now))
        }
    }

    func add(_ records: [AccessRecord]) async throws {
        try await list().add(await inBackground { records.reduce(into: Bytes()) { $1.write(into: &$0) } })
    }

    /// Among those stored and `local`. While the store is down, `local` alone is searched if there is any.
    package func search(_ query: RefusalQuery, and local: [AccessRecord]? = nil) async throws -> (
        found: FoundRefusals, isForFleet: Bool
    ) {
        var stored: (pieces: [ByteSlice], erasures: [Erasure])?
        do { stored = try await (list().pieces(), erasures()) } catch { if local == nil { throw error } }
        let found = await inBackground { [stored, now = clock()] in
            let own = (local ?? []).reduce(into: Bytes()) { $1.write(into: &$0) }
            var seen: Set<String> = []
            var found: [JSON] = []
            for refusal in Self.refusals(
                in: (stored?.pieces ?? []) + [own[...]], without: stored?.erasures ?? [], at: now)
            where query.matches(refusal.json) {
                if seen.insert(refusal.json["request_id"].string ?? "").inserted { found.append(refusal.json) }
            }
            return FoundRefusals(newestFirst: found)
        }
        return (found, stored != nil)
    }

    /// Newest first.
    private static func refusals(in pieces: [ByteSlice], without erasures: [Erasure], at now: Timestamp) -> [Refusal] {
        pieces.flatMap { $0.split(separator: 10) }.compactMap(Refusal.init).reversed().filter {
            now - $0.time < lifetime
                && !erasures.covers(
                    time: $0.time, install: $0.json["install"].string, path: $0.json["path"].string ?? "")
        }.sorted { $0.time > $1.time }
    }

    /// Each install's newest, then each one's second, and so on, so that a noisy one pushes out only its own.
    private static func inTurn(_ newestFirst: [Refusal]) -> [Refusal] {
        var counts: [String: Int] = [:]
        let ranked = newestFirst.map { refusal -> (turn: Int, refusal: Refusal) in
            guard let install = refusal.json["install"].string else { return (1, refusal) }
            counts[install, default: 0] += 1
            return (counts[install] ?? 1, refusal)
        }
        return ranked.sorted { $0.turn < $1.turn }.map(\.refusal)
    }

    /// The rarest reasons are served first, and what they leave of their share goes to the others.
    private static func fitted(_ newestFirst: [Refusal]) -> Bytes {
        let groups = Dictionary(grouping: newestFirst) { [$0.json["code"].string, $0.json["reason"].string] }.values
            .map { (lines: inTurn($0).map(\.line), size: $0.reduce(0) { $0 + $1.line.count + 1 }) }
        var out = Bytes()
        for (index, group) in groups.sorted(by: { $0.size < $1.size }).enumerated() {
            var share = (room - out.count) / (groups.count - index)
            let kept = group.lines.prefix {
                share -= $0.count + 1
                return share >= 0
            }
            for line in kept.reversed() { out += line + [10] }
        }
        return out
    }

    // MARK: Erasing

    /// Removes the refusals that name any of these users or installs, here and from each replica's memory.
    package func erase(_ ids: [String]) async throws {
        // A little ahead, for a replica whose clock is.
        let erasure = Erasure(
            until: clock() + .seconds(2), digests: Set(ids.map(Erasure.digest)), sizes: Set(ids.map(\.utf8.count)))
        let item = JSON.of([
            "until": erasure.until.milliseconds, "digests": Array(erasure.digests), "sizes": Array(erasure.sizes),
        ]).encoded
        _ = try await store.append(
            [item], to: StoreKey.erasures, ListOptions(ttl: .minutes(10), capacity: 1000, isDurable: true))
        for _ in 0..<10 where try await list(without: [erasure]).compact(always: true) { return }
        throw StoreUnavailable("too many writers are changing the refusals", isOverload: true)
    }

    func erasures() async throws -> [Erasure] {
        try await store.items(of: StoreKey.erasures).compactMap { try? JSON(parsing: $0) }.map {
            Erasure(
                until: Timestamp(milliseconds: $0["until"].int ?? 0), digests: Set($0["digests"].strings),
                sizes: Set($0["sizes"].array?.compactMap(\.int) ?? []))
        }
    }
}
