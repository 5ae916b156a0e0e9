import Primitives

/// The signatures that are asked of one device: a few that it works on, and a bounded line behind them.
/// Times are monotonic microseconds.
package struct SigningQueue<Job: Sendable>: Sendable {
    /// How many the device is given at once.
    package static var width: Int { 16 }
    package static var capacity: Int { 1024 }
    /// How long a job may wait in line, and how long the device may then take.
    package static var timeout: TimeSpan { .seconds(2) }

    private typealias Entry = (job: Job, since: Int)

    private var waiting: [Entry] = []
    private var started: [Int: Entry] = [:]
    private var lastID: Int = 0

    package init() {}

    /// False when the line is full.
    package mutating func add(_ job: Job, at now: Int) -> Bool {
        guard waiting.count < Self.capacity else { return false }
        waiting.append((job, now))
        return true
    }

    /// The next job, if the device has room for it.
    package mutating func start(at now: Int) -> (id: Int, job: Job)? {
        guard started.count < Self.width, !waiting.isEmpty else { return nil }
        let job = waiting.removeFirst().job
        lastID += 1
        started[lastID] = (job, now)
        return (lastID, job)
    }

    package mutating func finish(_ id: Int) -> Job? { started.removeValue(forKey: id)?.job }

    /// The device has owed an answer for too long, which is an outage.
    package func isStalled(at now: Int) -> Bool { started.values.contains { Self.isOverdue($0, at: now) } }

    /// Those that have stood in line for too long behind a device that works, which is overload.
    package mutating func removeOverdue(at now: Int) -> [Job] {
        let overdue = waiting.prefix { Self.isOverdue($0, at: now) }.map(\.job)
        waiting.removeFirst(overdue.count)
        return overdue
    }

    package mutating func removeAll() -> [Job] {
        defer { (waiting, started) = ([], [:]) }
        return started.values.map(\.job) + waiting.map(\.job)
    }

    private static func isOverdue(_ entry: Entry, at now: Int) -> Bool {
        now - entry.since > timeout.milliseconds * 1000
    }
}
