import Primitives

/// Each link's share of one platform's earlier enrolments, by the time of day.
///
/// Links are hashed into 32,768 rows. That bounds its size and keeps no network, and a share can only come out too high.
package struct PastShares: Equatable, Sendable {
    private static let slots: Int = 8
    private static let rows: UInt32 = 1 << 15
    /// Before this, a link that is busy on some days or at some hours could seem new.
    static let leastAge: TimeSpan = .days(2)

    /// By row and slot. The row after the last has each slot's total.
    private var counts: [UInt32: UInt32] = [:]
    /// The times of the first and the last enrolment that it has counted.
    private(set) var first: Timestamp?
    private(set) var through: Timestamp = .distantPast

    init() {}

    private static func row(of link: UInt64) -> UInt32 { UInt32((link &* 0x9e37_79b9_7f4a_7c15) >> 49) }
    private static func cell(_ row: UInt32, _ slot: Int) -> UInt32 { row * UInt32(slots) + UInt32(slot) }

    private func counts(in row: UInt32) -> [Double] { (0..<Self.slots).map { Double(counts[Self.cell(row, $0)] ?? 0) } }

    mutating func add(_ links: [UInt64], at time: Timestamp) {
        // Each week counts half as much as the next, where that leaves enough to go by.
        if time.day / 7 > through.day / 7, counts(in: Self.rows).reduce(0, +) > 10000 {
            counts = counts.compactMapValues { $0 > 1 ? $0 / 2 : nil }
        }
        let slot = time.seconds % 86400 * Self.slots / 86400
        for row in links.map(Self.row) + [Self.rows] { counts[Self.cell(row, slot), default: 0] &+= 1 }
        first = first ?? time
        through = max(through, time)
    }

    func isKnown(at now: Timestamp) -> Bool { first.map { now - $0 >= Self.leastAge } ?? false }

    /// The most that the link's share may have been, at its busiest time of day. Nil while too little is known.
    func highestShare(of link: UInt64, at now: Timestamp) -> Double? {
        guard isKnown(at: now) else { return nil }
        let (own, all) = (counts(in: Self.row(of: link)), counts(in: Self.rows))
        let sum = own.reduce(0, +)
        // What was counted may have fallen short by chance.
        let overall = (sum + 2 * sum.squareRoot() + 3) / max(1, all.reduce(0, +))
        // A handful at a quiet hour may be one phone whose data was cleared, and must not excuse any share.
        let bySlot = zip(own, all).map { own, all in own < 5 ? 0 : own / max(1, own < 10 ? all + 20 : all)
        }
        return min(1, bySlot.reduce(overall, max))
    }

    package var bytes: Bytes {
        var bytes = Bytes(first ?? .distantPast) + Bytes(through)
        for (cell, count) in counts { bytes += Bytes(bigEndian: UInt64(cell) << 32 | UInt64(count), count: 7) }
        return bytes
    }

    package init(decoding bytes: Bytes) throws {
        var reader = ByteReader(bytes)
        first = try reader.time()
        through = try reader.time()
        while !reader.rest.isEmpty {
            let cell = UInt32(try reader.number(size: 3))
            guard cell < Self.cell(Self.rows + 1, 0) else { throw Malformed("no such row") }
            counts[cell] = UInt32(try reader.number(size: 4))
        }
    }
}
