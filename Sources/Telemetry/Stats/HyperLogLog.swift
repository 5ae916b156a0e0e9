import Primitives

/// Counts distinct members in bounded room. It keeps the members themselves, and so is exact, for as long as they take
/// less room than its registers would.
package struct HyperLogLog: Equatable, Sendable {
    /// What is kept of a member's hash: 26 bits that choose a register, and six for the rank of the rest.
    package struct Member: Hashable, Sendable {
        fileprivate static let indexBits: Int = 26
        fileprivate let bits: UInt32

        fileprivate init(bits: UInt32) { self.bits = bits }

        package init(hashing text: String, seed: UInt64 = 0) {
            self = text.withSpan { Member(hashing: $0, seed: seed) }
        }

        /// The same on every replica: FNV-1a, and then MurmurHash3's final mix.
        package init(hashing bytes: Span<UInt8>, seed: UInt64 = 0) {
            var hash = bytes.indices.reduce(0xcbf2_9ce4_8422_2325 ^ seed) {
                ($0 ^ UInt64(bytes[$1])) &* 0x100_0000_01b3
            }
            hash = (hash ^ hash >> 33) &* 0xff51_afd7_ed55_8ccd
            hash = (hash ^ hash >> 33) &* 0xc4ce_b9fe_1a85_ec53
            hash ^= hash >> 33
            let rank = min((hash << Self.indexBits).leadingZeroBitCount, 64 - Self.indexBits) + 1
            bits = UInt32(hash >> (64 - Self.indexBits)) << 6 | UInt32(rank)
        }
    }

    package static let precisions: ClosedRange<Int> = 4...16
    private static let highestRank: Int = 63

    /// There are two to this power registers, of a byte each.
    package private(set) var precision: Int
    private var members: Set<Member> = []
    /// Empty while the count is exact.
    private var registers: Bytes = []

    package init(precision: Int) { self.precision = precision }

    /// The standard error of `count`, as a share of it.
    package var error: Double { registers.isEmpty ? 0 : 1.04 / Double(registers.count).squareRoot() }

    /// By the estimator in Ertl, "New cardinality estimation algorithms for HyperLogLog sketches" (2017).
    package var count: Int {
        guard !registers.isEmpty else { return members.count }
        var histogram = [Int](repeating: 0, count: Self.highestRank + 1)
        for rank in registers { histogram[Int(rank)] += 1 }
        guard histogram[0] < registers.count else { return 0 }
        let size = Double(registers.count)
        let sum = histogram.dropFirst().reversed().reduce(0.0) { ($0 + Double($1)) / 2 }
        let estimate = 0.721_347_520_4 * size * size / (sum + size * Self.sigma(Double(histogram[0]) / size))
        return Int(min(estimate, 1e15).rounded())
    }

    /// What the empty registers add to the sum.
    private static func sigma(_ emptyShare: Double) -> Double {
        var power = emptyShare
        var weight = 1.0
        var sum = emptyShare
        while power > 1e-20 {
            power *= power
            sum += power * weight
            weight *= 2
        }
        return sum
    }

    /// False if it changed nothing.
    @discardableResult
    package mutating func insert(_ member: Member) -> Bool {
        guard registers.isEmpty else {
            return raise(index: Int(member.bits >> 6), width: Member.indexBits, rank: Int(member.bits & 63))
        }
        guard members.insert(member).inserted else { return false }
        if hasOutgrownMembers { useRegisters() }
        return true
    }

    /// The result has the lower of the two precisions.
    package mutating func merge(_ other: HyperLogLog) {
        lowerPrecision(to: other.precision)
        for member in other.members { insert(member) }
        guard !other.registers.isEmpty else { return }
        if registers.isEmpty { useRegisters() }
        raise(to: other.registers, precision: other.precision)
    }

    package mutating func lowerPrecision(to lower: Int) {
        guard lower < precision else { return }
        let (oldRegisters, oldPrecision) = (registers, precision)
        precision = lower
        if hasOutgrownMembers || !oldRegisters.isEmpty { useRegisters() }
        raise(to: oldRegisters, precision: oldPrecision)
    }

    private var hasOutgrownMembers: Bool { members.count * 4 > 1 << precision }

    private mutating func useRegisters() {
        registers = Bytes(repeating: 0, count: 1 << precision)
        for member in members { insert(member) }
        members = []
    }

    private mutating func raise(to others: Bytes, precision width: Int) {
        for (index, rank) in others.enumerated() where rank > 0 { raise(index: index, width: width, rank: Int(rank)) }
    }

    /// The bits of `index` beyond this precision count as the start of the hash's rest.
    @discardableResult
    private mutating func raise(index: Int, width: Int, rank: Int) -> Bool {
        let spare = width - precision
        let rest = index & (1 << spare - 1)
        let leadingZeros = spare - (Int.bitWidth - rest.leadingZeroBitCount)
        let value = UInt8(min(leadingZeros + (rest == 0 ? rank : 1), Self.highestRank))
        guard value > registers[index >> spare] else { return false }
        registers[index >> spare] = value
        return true
    }

    // MARK: Stored form

    var encodedSize: Int { 4 + members.count * 4 + registers.count }

    /// The precision; then one more than the number of members and the members, or zero and the registers.
    func encode(into out: inout Bytes) {
        out.add(varint: precision)
        out.add(varint: registers.isEmpty ? members.count + 1 : 0)
        for member in members {
            for shift in stride(from: 24, through: 0, by: -8) {
                out.append(UInt8(truncatingIfNeeded: member.bits >> shift))
            }
        }
        out += registers
    }

    init(from reader: inout ByteReader) throws {
        precision = try reader.varint()
        guard Self.precisions.contains(precision) else { throw Malformed("a sketch has no such precision") }
        let count = try reader.varint() - 1
        guard count >= 0 else {
            registers = Bytes(try reader.take(1 << precision))
            guard registers.allSatisfy({ $0 <= Self.highestRank }) else { throw Malformed("a rank is too high") }
            return
        }
        let bytes = try reader.take(count * 4)
        members.reserveCapacity(count)
        for start in stride(from: bytes.startIndex, to: bytes.endIndex, by: 4) {
            insert(Member(bits: (start..<start + 4).reduce(0) { $0 << 8 | UInt32(bytes[$1]) }))
        }
    }
}
