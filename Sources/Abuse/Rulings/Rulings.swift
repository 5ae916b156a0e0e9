import Primitives
import Store

/// An operator's word that a finding was honest.
struct Dismissal: Equatable, Sendable {
    let finding: UInt64
    let at: Timestamp
    /// It is not raised again until then.
    let until: Timestamp
}

/// What operators have decided about links. Two copies merge to the later word on each, so a replica can write back
/// what the store has lost, and neither a block nor its lifting is undone.
package struct Rulings: Equatable, Sendable {
    /// Of blocks, and of dismissals.
    package static let capacity: Int = 5000
    /// How long a block's end is remembered, for a replica that has missed it.
    private static let endsKept: TimeSpan = .days(30)

    private(set) var blocks: [UInt64: Block] = [:]
    /// When each block that has ended did so.
    private var ends: [UInt64: Timestamp] = [:]
    private(set) var dismissals: [UInt64: Dismissal] = [:]

    init() {}

    /// Newest first.
    package func blocks(at now: Timestamp) -> [Block] {
        blocks.values.filter { $0.isInForce(at: now) }.sorted { ($0.changedAt, $0.number) > ($1.changedAt, $1.number) }
    }

    /// Takes the place of the block with its id. False if there is no room.
    package mutating func add(_ new: Block) -> Bool {
        guard blocks[new.number] != nil || blocks.count < Self.capacity else { return false }
        var block = new
        block.aliases.formUnion(blocks[new.number]?.aliases ?? [])
        let before = max(blocks[new.number]?.changedAt ?? .distantPast, ends[new.number] ?? .distantPast)
        block.changedAt = max(new.changedAt, before + .milliseconds(1))
        (blocks[new.number], ends[new.number]) = (block, nil)
        return true
    }

    /// Gives the block, if it was in force.
    package mutating func lift(id: String, at now: Timestamp) -> Block? {
        guard let number = UInt64(id: id), let block = blocks.removeValue(forKey: number) else { return nil }
        ends[number] = max(now, block.changedAt)
        return block
    }

    mutating func add(alias: UInt64, of link: Link) {
        for block in blocks.values where block.link == link && block.aliases.count < 100 {
            blocks[block.number]?.aliases.insert(alias)
        }
    }

    /// False if there is no room.
    package mutating func dismiss(_ finding: Finding, until: Timestamp, at now: Timestamp) -> Bool {
        if dismissals.count >= Self.capacity {
            guard let first = dismissals.values.min(by: { $0.until < $1.until }), first.until <= now else {
                return false
            }
            dismissals[first.finding] = nil
        }
        dismissals[finding.number] = Dismissal(finding: finding.number, at: now, until: max(until, finding.lastSeen))
        return true
    }

    /// Takes in another copy, and drops what has ended.
    mutating func merge(_ other: Rulings, at now: Timestamp) {
        blocks.merge(other.blocks) { own, other in
            var later = other.changedAt > own.changedAt ? other : own
            later.aliases = own.aliases.union(other.aliases)
            return later
        }
        ends.merge(other.ends, uniquingKeysWith: max)
        for (number, block) in blocks {
            if !block.isInForce(at: now) {
                ends[number] = max(ends[number] ?? .distantPast, block.changedAt, block.until ?? now)
            }
            if ends[number].map({ $0 >= block.changedAt }) == true { blocks[number] = nil } else { ends[number] = nil }
        }
        ends = ends.filter { now - $0.value < Self.endsKept }
        if ends.count > 4 * Self.capacity {
            ends = Dictionary(
                uniqueKeysWithValues: ends.map { ($0, $1) }.sorted { $0.1 > $1.1 }.prefix(4 * Self.capacity))
        }
        dismissals.merge(other.dismissals) { $1.at > $0.at ? $1 : $0 }
        // The feed still has what was dismissed, for a replica that starts.
        dismissals = dismissals.filter { now - $0.value.until < Feed.signals.lifetime }
    }

    // MARK: In the store

    package var bytes: Bytes {
        JSON.of([
            "blocks": blocks.sorted { $0.key < $1.key }.map(\.value.document),
            "ends": ends.sorted { $0.key < $1.key }.map { [Int($0.key), $0.value.milliseconds] },
            "dismissals": dismissals.sorted { $0.key < $1.key }.map {
                [Int($0.key), $0.value.at.milliseconds, $0.value.until.milliseconds]
            },
        ]).encoded
    }

    package init(decoding stored: Bytes?) throws {
        guard let stored else { return }
        // Damage lifts no block.
        let damaged = StoreUnavailable(
            "the stored blocks are damaged; restore the store, or delete `\(StoreKey.rulings)` in it")
        guard let json = try? JSON(parsing: stored), let documents = json["blocks"].array else { throw damaged }
        func rows(_ name: String, size: Int) -> [(number: UInt64, times: [Timestamp])] {
            (json[name].array ?? []).compactMap { row in
                guard let numbers = row.array?.compactMap(\.int), numbers.count == size, numbers[0] >= 0 else {
                    return nil
                }
                return (UInt64(numbers[0]), numbers.dropFirst().map(Timestamp.init(milliseconds:)))
            }
        }
        for document in documents {
            guard let block = Block(document: document) else { throw damaged }
            blocks[block.number] = block
        }
        for row in rows("ends", size: 2) { ends[row.number] = row.times[0] }
        for row in rows("dismissals", size: 3) {
            dismissals[row.number] = Dismissal(finding: row.number, at: row.times[0], until: row.times[1])
        }
    }

    /// Changes the stored ones, and gives what they have become.
    static func modify(in store: any Store, at now: Timestamp, _ change: (inout Rulings) -> Void) async throws
        -> Rulings
    {
        var result: Result<Rulings, any Error> = .success(Rulings())
        try await store.modifyValue(StoreKey.rulings, ttl: .forever) { stored in
            result = Result { try Rulings(decoding: stored) }
            guard case .success(let old) = result else { return stored }
            var new = old
            new.merge(Rulings(), at: now)
            change(&new)
            result = .success(new)
            return new == old ? stored : new.bytes
        }
        return try result.get()
    }
}
