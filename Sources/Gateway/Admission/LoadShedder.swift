import Net
import Primitives

/// How much a request has shown before any work is done for it.
package enum Priority: Int, CaseIterable, Sendable {
    /// A token that this loop has verified before.
    case verified
    /// Credentials that have yet to be checked, or a renewal.
    case unchecked
    /// A challenge, an enrolment, or a request with no credentials.
    case anonymous

    package var name: String {
        switch self {
        case .verified: "verified"
        case .unchecked: "unchecked"
        case .anonymous: "anonymous"
        }
    }

    /// Its share of every sixteen admissions while all priorities have a queue, so that none is starved.
    fileprivate var weight: Int { self == .verified ? 12 : self == .unchecked ? 3 : 1 }
    /// How long a burst may keep its queue filled. Enrolments take longer, and come in crowds.
    fileprivate var burstTolerance: TimeSpan { self == .anonymous ? .seconds(2) : .milliseconds(600) }
    /// How long it may wait once the queue has outlasted any burst.
    fileprivate var maximumWait: TimeSpan { self == .anonymous ? .milliseconds(500) : .milliseconds(250) }
}

/// Decides which of the requests that wait for a busy loop go on, and which are refused. It has no clock of its own.
///
/// As in CoDel, a burst is absorbed and a standing queue is not: once a queue has stayed filled for longer than a burst
/// would, its requests wait only briefly, and a client that has its share waiting is refused at once.
package struct LoadShedder<Item> {
    private struct Lane {
        var queue: FairQueue<(item: Item, arrived: Deadline)> = FairQueue()
        var busySince: Deadline = .longAgo
        var lastUsed: Deadline = .longAgo
        var isShedding: Bool = false
        /// Requests that were let past on arrival, and are not in the queue yet.
        var expected: [FairShare.Holder: Int] = [:]
    }

    /// For each priority. Past it, only clients with few requests waiting are queued, up to twice this number.
    private static var capacity: Int { 10000 }
    /// A queue that has been empty for this long starts afresh.
    private static var calm: TimeSpan { .milliseconds(100) }

    private var lanes: [Lane] = Priority.allCases.map { _ in Lane() }
    /// While shedding, clients divide these places.
    private var allowance: QueueAllowance = QueueAllowance()
    private var senders: RecentSenders = RecentSenders()
    package private(set) var count: Int = 0

    package init() {}

    package var isShedding: Bool { lanes.contains { $0.isShedding } }

    /// The cheap first check, made while shedding and before a request has a task. False if the request would time
    /// out in the queue, or is already late and comes from a heavy sender.
    package mutating func acceptsOnArrival(
        _ holder: FairShare.Holder, _ priority: Priority, isLate: Bool, at now: Deadline
    )
        -> Bool
    {
        let index = priority.rawValue
        noteArrival(in: index, at: now)
        guard lanes[index].isShedding else { return true }
        let own = lanes[index].queue.count(of: holder) + lanes[index].expected[holder, default: 0]
        let holders = max(lanes[index].queue.holderCount, lanes[index].expected.count, 1)
        let hasPlace = own < allowance.places / holders
        if isLate || !hasPlace {
            // Heavy senders can fill every place, so light senders get as many places again.
            let isLightSender = senders.count(holder, at: now)
            guard isLightSender, hasPlace || own == 0 && holders < 2 * allowance.places else { return false }
        }
        lanes[index].expected[holder, default: 0] += 1
        return true
    }

    private mutating func noteArrival(in index: Int, at now: Deadline) {
        if lanes[index].queue.count == 0, now - lanes[index].lastUsed > Self.calm {
            lanes[index].busySince = now
            lanes[index].isShedding = false
        }
        lanes[index].lastUsed = now
    }

    /// The final check, made for every request that is about to be queued. It alone bounds the queue.
    package mutating func hasRoom(for holder: FairShare.Holder, _ priority: Priority, at now: Deadline) -> Bool {
        let index = priority.rawValue
        noteArrival(in: index, at: now)
        let own = lanes[index].queue.count(of: holder)
        let waiting = lanes[index].queue.count
        guard waiting < 2 * Self.capacity else { return false }
        guard lanes[index].isShedding || waiting >= Self.capacity else { return true }
        return own < max(2, allowance.places / max(1, lanes[index].queue.holderCount))
    }

    package mutating func add(_ item: Item, for holder: FairShare.Holder, _ priority: Priority, at now: Deadline) {
        lanes[priority.rawValue].queue.add((item, now), for: holder)
        senders.count(holder, at: now)
        count += 1
    }

    /// Up to about `limit` requests to admit now. What one priority leaves of its part goes to the others.
    package mutating func next(upTo limit: Int, at now: Deadline) -> [Item] {
        for index in lanes.indices { lanes[index].expected.removeAll(keepingCapacity: true) }
        var admitted: [Item] = []
        while admitted.count < limit, admitted.count < count {
            for priority in Priority.allCases {
                for _ in 0..<priority.weight {
                    guard let entry = lanes[priority.rawValue].queue.next() else { break }
                    lanes[priority.rawValue].lastUsed = now
                    admitted.append(entry.item)
                }
            }
        }
        count -= admitted.count
        allowance.noteAdmitted(admitted.count, at: now)
        return admitted
    }

    /// The requests that have waited too long.
    package mutating func expire(at now: Deadline) -> [Item] {
        var expired: [Item] = []
        for priority in Priority.allCases where now - lanes[priority.rawValue].busySince > priority.burstTolerance {
            let late = lanes[priority.rawValue].queue.removeOldest { now - $0.arrived > priority.maximumWait }
            guard !late.isEmpty else { continue }
            lanes[priority.rawValue].isShedding = true
            expired += late.map(\.item)
        }
        count -= expired.count
        return expired
    }
}
