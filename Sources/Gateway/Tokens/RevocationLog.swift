import Primitives
import Store

/// One replica's copy of the log of revocations: the latest entry of each topic and subject, for 25 hours. It outlasts
/// what the store loses, and says which entries must then be held against the store.
///
/// Requests wait while it is changed, so no step passes over more than a few of its buckets.
struct RevocationLog {
    private struct Known {
        let entry: Revocation
        /// The reading of the log in which the entry was last found, and that in which its subject was first.
        let reading: Int32
        let firstReading: Int32
    }

    private struct Bucket {
        var latest: [String: Known] = [:]
        /// Written back lately. An operator's change may have crossed that, so it is checked when its entry comes.
        var watched: [String: Timestamp] = [:]
    }

    /// A replica that starts later checks the entries of this long before the last loss.
    private static let lossWindow: TimeSpan = .minutes(10)
    private static let topics: Int = Revocation.Topic.allCases.count
    private static let bucketsPerTopic: Int = 512
    /// About how many entries one step passes over.
    private static let stride: Int = 10000
    /// An entry from an older reading than these is taken for lost, and logged again.
    private static let rememberedReadings: Int32 = 1000

    /// Topic after topic.
    private var buckets: [Bucket] = Array(repeating: Bucket(), count: topics * bucketsPerTopic)
    /// For each topic, the subjects in doubt, and the buckets whose subjects have yet to join them.
    private var doubted: [[String]] = Array(repeating: [], count: topics)
    private var doubtedBuckets: [[Int]] = Array(repeating: [], count: topics)
    private var reading: Int32 = 0
    /// For each earlier reading, the position before which the store's log still has what was read.
    private var keptBefore: [Int32: Int] = [:]
    private var prunedAt: Timestamp = .distantPast
    private var unpruned: Range<Int> = 0..<0

    var hasDoubts: Bool { firstDoubtedTopic != nil }

    private var firstDoubtedTopic: Int? {
        (0..<Self.topics).first { !doubted[$0].isEmpty || !doubtedBuckets[$0].isEmpty }
    }

    private static func index(_ topic: Int, _ subject: String) -> Int {
        topic * bucketsPerTopic + (subject.hashValue & (bucketsPerTopic - 1))
    }

    subscript(topic: Revocation.Topic, subject: String) -> Revocation? {
        buckets[Self.index(topic.rawValue, subject)].latest[subject]?.entry
    }

    /// With `loss`, an entry from just before that time is doubted.
    mutating func apply(_ entry: Revocation, doubtingBefore loss: Timestamp?) {
        let index = Self.index(entry.kind.topic.rawValue, entry.subject)
        let known = buckets[index].latest[entry.subject]
        if let known, isOutdated(entry, by: known) { return }
        buckets[index].latest[entry.subject] = Known(
            entry: entry, reading: reading, firstReading: known?.firstReading ?? reading)
        let isNearLoss = loss.map { entry.at <= $0 && $0 - entry.at < Self.lossWindow } ?? false
        if isNearLoss || buckets[index].watched[entry.subject] != nil { doubt(entry) }
    }

    /// Entries come in order, except repeats, and those of a log that is read again and has lost its end.
    private func isOutdated(_ entry: Revocation, by known: Known) -> Bool {
        if entry.isRepeat { return entry.at < known.entry.at }
        return known.reading != reading && entry.position < known.entry.position && entry.at <= known.entry.at
    }

    /// For a store that may have lost writes. A new reading of its log begins.
    mutating func doubtAll() {
        keptBefore[reading] = .max
        keptBefore[reading &- Self.rememberedReadings] = nil
        reading &+= 1
        doubtedBuckets = (0..<Self.topics).map { topic in
            (topic * Self.bucketsPerTopic..<(topic + 1) * Self.bucketsPerTopic).filter { !buckets[$0].latest.isEmpty }
        }
    }

    /// The new reading begins at `position`, or with nil at the start. What lies before need not be read again.
    mutating func noteKept(before position: Int?) { keptBefore = keptBefore.mapValues { min($0, position ?? .min) } }

    mutating func doubt(_ entry: Revocation) { doubted[entry.kind.topic.rawValue].append(entry.subject) }

    mutating func watch(_ entry: Revocation, at now: Timestamp) {
        buckets[Self.index(entry.kind.topic.rawValue, entry.subject)].watched[entry.subject] = now
        if self[entry.kind.topic, entry.subject] != entry { doubt(entry) }
    }

    /// Some doubted entries, all of the first topic that has any.
    mutating func takeDoubted(limit: Int) -> [DoubtedChange] {
        while let topic = firstDoubtedTopic {
            while doubted[topic].count < limit, let index = doubtedBuckets[topic].popLast() {
                doubted[topic] += buckets[index].latest.compactMap { [reading] in $1.firstReading == reading ? nil : $0
                }
            }
            let subjects = Set(doubted[topic].suffix(limit))
            doubted[topic].removeLast(min(limit, doubted[topic].count))
            let found = subjects.compactMap { buckets[Self.index(topic, $0)].latest[$0] }
            if !found.isEmpty { return found.map { DoubtedChange(entry: $0.entry, isLogged: isLogged($0)) } }
        }
        return []
    }

    private func isLogged(_ known: Known) -> Bool {
        known.reading == reading || known.entry.position < keptBefore[known.reading] ?? .min
    }

    /// At most once a minute. `pruneSome` does the work.
    mutating func beginPruning(at now: Timestamp) {
        guard unpruned.isEmpty, now - prunedAt >= .minutes(1) else { return }
        (prunedAt, unpruned) = (now, buckets.indices)
    }

    mutating func pruneSome(at now: Timestamp) {
        var seen = 0
        while seen < Self.stride, let index = unpruned.popFirst() {
            seen += buckets[index].latest.count + buckets[index].watched.count
            if buckets[index].latest.values.contains(where: { now - $0.entry.at >= Revocation.lifetime }) {
                buckets[index].latest = buckets[index].latest.filter { now - $0.value.entry.at < Revocation.lifetime }
            }
            buckets[index].watched = buckets[index].watched.filter { now - $0.value < .minutes(1) }
        }
    }
}

/// A change that this replica knows of, and that the store may have lost.
package struct DoubtedChange: Sendable {
    package let entry: Revocation
    /// The store's log still has the entry.
    package let isLogged: Bool
}
