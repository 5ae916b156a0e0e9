import Primitives

/// One platform's enrolments of the last day, in the fleet's order. Those of each link are chained, newest first.
struct RecentEnrolments {
    /// An enrolment, and how many of the platform's came before it.
    struct Numbered {
        let ordinal: Int
        let entry: Enrolled
    }

    private struct Record {
        let install: InstallID
        let at: Timestamp
        let network: UInt64
        let key: UInt64
        /// How far back the network's, and the key's, enrolment before this one lies. Zero if there is none.
        var networkStep: UInt32
        var keyStep: UInt32

        var entry: Enrolled { Enrolled(install: install, at: at, network: Network(id: network), key: key) }
    }

    private struct Chain {
        /// The low bits of the newest one's ordinal.
        var newest: UInt32
        var count: UInt32
    }

    private static let chunkSize: Int = 512

    /// In chunks, so that neither end is ever copied.
    private var chunks: [[Record]] = []
    private var chains: [UInt64: Chain] = [:]
    /// Each with the ordinal from which on no record is its own.
    private var deleted: [UInt64: Int] = [:]
    private var first: Int = 0
    private(set) var next: Int = 0
    private(set) var withoutNetwork: Int = 0

    var count: Int { next - first }
    var oldest: Enrolled? { count > 0 ? self[first].entry : nil }

    private subscript(ordinal: Int) -> Record {
        chunks[ordinal / Self.chunkSize - first / Self.chunkSize][ordinal % Self.chunkSize]
    }

    mutating func add(_ entry: Enrolled) {
        // Neither a repeat of the feed's, nor an install that enrols again, is a new install.
        let link = entry.key != 0 ? entry.key : entry.network?.id ?? 0
        guard !latest(32, of: link).contains(where: { $0.entry.install == entry.install }) else { return }
        deleted[entry.install.short] = nil
        let record = Record(
            install: entry.install, at: entry.at, network: entry.network?.id ?? 0, key: entry.key,
            networkStep: extend(entry.network?.id ?? 0), keyStep: extend(entry.key))
        if next % Self.chunkSize == 0 { chunks.append([]) }
        chunks[chunks.count - 1].append(record)
        next += 1
        if record.network == 0 { withoutNetwork += 1 }
    }

    private mutating func extend(_ link: UInt64) -> UInt32 {
        guard link != 0 else { return 0 }
        let (own, old) = (UInt32(truncatingIfNeeded: next), chains[link])
        chains[link] = Chain(newest: own, count: (old?.count ?? 0) + 1)
        return old.map { own &- $0.newest } ?? 0
    }

    mutating func removeOldest() {
        let record = self[first]
        for link in [record.network, record.key] {
            chains[link]?.count -= 1
            if chains[link]?.count == 0 { chains[link] = nil }
        }
        if record.network == 0 { withoutNetwork -= 1 }
        first += 1
        if first % Self.chunkSize == 0 { chunks.removeFirst() }
        if first % Self.chunkSize == 0 || count == 0 { deleted = deleted.filter { [first] in $0.value > first } }
    }

    /// It no longer counts for its links, and no finding takes it in.
    mutating func delete(_ install: InstallID) { if count > 0 { deleted[install.short] = next } }

    /// Newest first.
    func latest(_ limit: Int, of link: UInt64) -> [Numbered] {
        guard let chain = chains[link] else { return [] }
        var found: [Numbered] = []
        var ordinal = next - Int(UInt32(truncatingIfNeeded: next) &- chain.newest)
        while ordinal >= first, found.count < limit {
            let record = self[ordinal]
            if deleted[record.install.short] == nil { found.append(Numbered(ordinal: ordinal, entry: record.entry)) }
            let step = record.key == link ? record.keyStep : record.networkStep
            guard step != 0 else { break }
            ordinal -= Int(step)
        }
        return found
    }

    /// Of every link, newest first.
    func latestInstalls(_ limit: Int) -> [(ordinal: Int, install: InstallID)] {
        (max(first, next - limit)..<next).reversed().map { ($0, self[$0].install) }
    }

    /// The links with two enrolments or more, and how many each has.
    var sharedLinks: [(link: UInt64, count: Int)] { chains.compactMap { $1.count > 1 ? ($0, Int($1.count)) : nil } }

    /// Replicas' clocks may differ a little, and so may this.
    func count(before time: Timestamp) -> Int {
        var (low, high) = (first, next)
        while low < high {
            let middle = (low + high) / 2
            if self[middle].at < time { low = middle + 1 } else { high = middle }
        }
        return low - first
    }
}
