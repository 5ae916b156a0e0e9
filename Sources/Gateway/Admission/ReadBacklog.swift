import Net
import Primitives

/// Connections whose input waits to be parsed. It has no clock of its own.
///
/// They go in order until some have waited too long. Then the newest go first for a part of each turn, so that there
/// are requests to serve whose senders are still waiting for them.
package struct ReadBacklog<Item> {
    private typealias Entry = (item: Item, byteCount: Int, since: Deadline)

    /// Input that has waited for longer is late.
    private static var lateAfter: TimeSpan { .milliseconds(300) }

    private var recent: ArraySlice<Entry> = []
    private var late: ArraySlice<Entry> = []

    package init() {}

    package var isEmpty: Bool { recent.isEmpty && late.isEmpty }

    /// `since` is when the input arrived, which may have been in its socket.
    package mutating func add(_ item: Item, byteCount: Int, since: Deadline) { recent.append((item, byteCount, since)) }

    /// Those that may now parse about `limit` bytes between them.
    package mutating func next(upTo limit: Int, at now: Deadline) -> [(item: Item, isLate: Bool)] {
        func isLate(_ entry: Entry) -> Bool { now - entry.since > Self.lateAfter }
        while let oldest = recent.first, isLate(oldest) { late.append(recent.removeFirst()) }
        var released: [(item: Item, isLate: Bool)] = []
        var used = 0
        func release(_ entry: Entry) {
            released.append((entry.item, isLate(entry)))
            used += entry.byteCount
        }
        while !late.isEmpty, used < limit / 4, let entry = recent.popLast() {
            if isLate(entry) { late.append(entry) } else { release(entry) }
        }
        while used < limit, let entry = late.popFirst() { release(entry) }
        while used < limit, let entry = recent.popFirst() { release(entry) }
        return released
    }
}
