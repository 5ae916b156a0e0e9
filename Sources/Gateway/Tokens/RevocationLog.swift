import Primitives
import Store

/// One replica's copy of the log of revocations: the latest entry of each topic and subject, for 25 hours. It outlasts
/// what the store loses, and says which entries must then be held against the store.
struct RevocationLog {
    private struct Known {
        let entry: Revocation
        /// The last reading of the log in which the entry was found.
        let reading: Int32
    }

    /// A replica that starts later checks the entries of this long before the last loss.
    private static let lossWindow: TimeSpan = .minutes(10)
    private static let topics: Int = Revocation.Topic.allCases.count

    /// These three are indexed by topic.
    private var latest: [[String: Known]] = Array(repeating: [:], count: topics)
    private var doubted: [[String]] = Array(repeating: [], count: topics)
    /// Written back lately. An operator's change may have crossed that, so it is checked when its entry comes.
    private var watched: [[String: Timestamp]] = Array(repeating: [:], count: topics)
    private var reading: Int32 = 0
    private var prunedAt: Timestamp = .distantPast

    var hasDoubts: Bool { doubted.contains { !$0.isEmpty } }

    subscript(topic: Revocation.Topic, subject: String) -> Revocation? { latest[topic.rawValue][subject]?.entry }

    /// With `loss`, an entry from just before that time is doubted.
    mutating func apply(_ entry: Revocation, doubtingBefore loss: Timestamp?) {
        let topic = entry.kind.topic.rawValue
        if let known = latest[topic][entry.subject], isOutdated(entry, by: known) { return }
        latest[topic][entry.subject] = Known(entry: entry, reading: reading)
        let isNearLoss = loss.map { entry.at <= $0 && $0 - entry.at < Self.lossWindow } ?? false
        if isNearLoss || watched[topic][entry.subject] != nil { doubted[topic].append(entry.subject) }
    }

    /// Entries come in order, except repeats, and those of a log that is read again and has lost its end.
    private func isOutdated(_ entry: Revocation, by known: Known) -> Bool {
        if entry.isRepeat { return entry.at < known.entry.at }
        return known.reading != reading && entry.position < known.entry.position && entry.at <= known.entry.at
    }

    /// For a store that may have lost writes. Its log is to be read again from the start.
    mutating func doubtAll() {
        reading &+= 1
        doubted = latest.map { Array($0.keys) }
    }

    mutating func doubt(_ entry: Revocation) { doubted[entry.kind.topic.rawValue].append(entry.subject) }

    mutating func watch(_ entry: Revocation, at now: Timestamp) {
        watched[entry.kind.topic.rawValue][entry.subject] = now
        if self[entry.kind.topic, entry.subject] != entry { doubt(entry) }
    }

    /// Some doubted entries, all of the first topic that has any.
    mutating func takeDoubted(limit: Int) -> [DoubtedChange] {
        while let topic = doubted.firstIndex(where: { !$0.isEmpty }) {
            let subjects = Set(doubted[topic].suffix(limit))
            doubted[topic].removeLast(min(limit, doubted[topic].count))
            let found = subjects.compactMap { latest[topic][$0] }
            if !found.isEmpty { return found.map { DoubtedChange(entry: $0.entry, isLogged: $0.reading == reading) } }
        }
        return []
    }

    /// At most once a minute, since it passes over every entry.
    mutating func prune(at now: Timestamp) {
        guard now - prunedAt >= .minutes(1) else { return }
        prunedAt = now
        latest = latest.map { $0.filter { now - $0.value.entry.at < Revocation.lifetime } }
        watched = watched.map { $0.filter { now - $0.value < .minutes(1) } }
    }
}

/// A change that this replica knows of, and that the store may have lost.
package struct DoubtedChange: Sendable {
    package let entry: Revocation
    /// The store's log still has the entry.
    package let isLogged: Bool
}
