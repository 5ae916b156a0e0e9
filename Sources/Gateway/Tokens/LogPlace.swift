import Primitives
import Store

/// How far a replica has read the log of revocations, with marks along the way.
///
/// A store loses the end of its log, never the middle. So in a new epoch the reading goes on from the newest mark that
/// the store still has, and a long log holds no request.
struct LogPlace {
    struct Mark {
        let cursor: String?
        /// The entry that follows `cursor`.
        let first: Revocation
    }

    /// The least number of entries between two marks.
    private static let spacing: Int = 500

    private(set) var cursor: String?
    /// Set from the start of a new epoch until `resume`: the marks to try, newest first.
    private(set) var candidates: [Mark]?
    private var marks: [Mark] = []
    /// The later marks may be of a log that had been replaced before that was noticed.
    private var confirmedCount: Int = 0
    private var sinceMark: Int = spacing

    var markCount: Int { marks.count }

    mutating func advance(over entries: [Revocation], to next: String?) {
        if sinceMark >= Self.spacing, let first = entries.first {
            marks.append(Mark(cursor: cursor, first: first))
            sinceMark = 0
        }
        sinceMark += entries.count
        cursor = next
    }

    /// The epoch is known to have outlasted the first `count` marks. Those that the store has let go are dropped.
    mutating func confirm(_ count: Int, at now: Timestamp) {
        let expired = marks.prefix(count).prefix { now - $0.first.at >= Revocation.lifetime }.count
        marks.removeFirst(expired)
        confirmedCount = count - expired
    }

    /// The steps back double, so that a store that has lost much costs few reads.
    mutating func doubt() {
        marks.removeLast(marks.count - confirmedCount)
        candidates = sequence(first: 1) { $0 * 2 }.prefix { $0 <= marks.count }.map { marks[marks.count - $0] }
    }

    static func newestShared(of candidates: [Mark], with store: any Store) async throws -> Mark? {
        for mark in candidates where try await store.revocations(after: mark.cursor).entries.first == mark.first {
            return mark
        }
        return nil
    }

    /// With nil, from the start.
    mutating func resume(at mark: Mark?) {
        marks.removeAll { $0.first.position >= mark?.first.position ?? .min }
        (cursor, candidates, confirmedCount, sinceMark) = (mark?.cursor, nil, marks.count, Self.spacing)
    }
}
