import Primitives

/// A point on a loop's own clock, which never steps.
package struct Deadline: Comparable, Sendable {
    let milliseconds: Int

    package static let never: Deadline = Deadline(milliseconds: 1 << 60)
    package static let longAgo: Deadline = Deadline(milliseconds: -(1 << 40))

    package static func < (left: Deadline, right: Deadline) -> Bool { left.milliseconds < right.milliseconds }
    package static func + (time: Deadline, span: TimeSpan) -> Deadline {
        Deadline(milliseconds: time.milliseconds + span.milliseconds)
    }
    package static func - (left: Deadline, right: Deadline) -> TimeSpan {
        .milliseconds(left.milliseconds - right.milliseconds)
    }
}

/// Where one task waits for an event on its own loop. Every wait has a deadline.
///
/// A waiter has no memory: check the condition, then wait, then check again.
package final class Waiter {
    private let loop: EventLoop
    private let keepsTimer: Bool
    private var suspended: UnsafeContinuation<Bool, Never>?
    private var deadline: Deadline = .never
    /// When its timer rings, which may be before the deadline. Nil while it has none.
    private var ringsAt: Deadline?
    fileprivate var position: Int = 0

    package convenience init(on loop: EventLoop) { self.init(on: loop, keepsTimer: false) }

    /// With `keepsTimer`, one timer serves many waits, and is moved only when it rings. `dropTimer` must come after
    /// the last wait.
    init(on loop: EventLoop, keepsTimer: Bool) {
        self.loop = loop
        self.keepsTimer = keepsTimer
    }

    /// True when fired, false when the deadline came first.
    package func wait(until deadline: Deadline) async -> Bool {
        assert(loop.isCurrent && suspended == nil)
        self.deadline = deadline
        if ringsAt.map({ $0 > deadline }) ?? true { setTimer() }
        // `withUnsafeContinuation` would first ask for the executor that it is already on, which takes a lock.
        return await _unsafeInheritExecutor_withUnsafeContinuation { suspended = $0 }
    }

    package func fire() {
        if !keepsTimer { dropTimer() }
        suspended.take()?.resume(returning: true)
    }

    func ring() {
        guard suspended == nil || deadline <= loop.now else { return setTimer() }
        dropTimer()
        suspended.take()?.resume(returning: false)
    }

    private func setTimer() {
        dropTimer()
        ringsAt = deadline
        loop.timers.insert(self, at: deadline)
    }

    func dropTimer() { if ringsAt.take() != nil { loop.timers.remove(self) } }
}

/// The waiters' timers, the earliest first. Each waiter is kept alive by the task that waits on it, or by its open
/// connection.
struct TimerHeap {
    private typealias Entry = (deadline: Deadline, waiter: Unmanaged<Waiter>)
    private var entries: [Entry] = []

    var earliest: Deadline? { entries.first?.deadline }

    func first(dueAt now: Deadline) -> Waiter? {
        entries.first.flatMap { $0.deadline <= now ? $0.waiter.takeUnretainedValue() : nil }
    }

    mutating func insert(_ waiter: Waiter, at deadline: Deadline) {
        entries.append((deadline, .passUnretained(waiter)))
        settle(entries[entries.count - 1], from: entries.count - 1)
    }

    mutating func remove(_ waiter: Waiter) {
        let last = entries.removeLast()
        if waiter.position < entries.count { settle(last, from: waiter.position) }
    }

    private mutating func settle(_ entry: Entry, from start: Int) {
        var index = start
        while index > 0, entry.deadline < entries[(index - 1) / 2].deadline {
            place(entries[(index - 1) / 2], at: index)
            index = (index - 1) / 2
        }
        while case var child = index * 2 + 1, child < entries.count {
            if child + 1 < entries.count, entries[child + 1].deadline < entries[child].deadline { child += 1 }
            guard entries[child].deadline < entry.deadline else { break }
            place(entries[child], at: index)
            index = child
        }
        place(entry, at: index)
    }

    private mutating func place(_ entry: Entry, at index: Int) {
        entries[index] = entry
        entry.waiter._withUnsafeGuaranteedRef { $0.position = index }
    }
}
