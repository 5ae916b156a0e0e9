import Policy
import Primitives
import Synchronization

/// An operator's order to relax enforcement for a time, or to stop doing so.
package struct Override: Equatable, Sendable {
    package static let longest: TimeSpan = .days(1)

    /// Nil ends an earlier one.
    package let relaxation: Relaxation?
    /// Of two orders, the later holds.
    package var givenAt: Timestamp
    package var until: Timestamp

    package init(_ relaxation: Relaxation?, givenAt: Timestamp, until: Timestamp) {
        self.relaxation = relaxation
        self.givenAt = givenAt
        self.until = until
    }

    package func relaxation(at now: Timestamp) -> Relaxation? { now < until ? relaxation : nil }
}

/// The latest override that a replica knows of.
package final class OverrideSwitch: Sendable {
    private let known: Mutex<(order: Override, adoptedAt: Timestamp)?> = Mutex(nil)
    /// In milliseconds. It spares requests the lock while nothing is relaxed.
    private let end: Atomic<Int> = Atomic(0)

    package init() {}

    package var latest: Override? { known.withLock { $0?.order } }

    package func relaxation(at now: Timestamp) -> Relaxation? {
        now.milliseconds < end.load(ordering: .acquiring) ? latest?.relaxation(at: now) : nil
    }

    /// The latest order, for as long as it could overrule another.
    package func worthKeeping(at now: Timestamp) -> Override? {
        known.withLock { $0.flatMap { now - min($0.order.givenAt, $0.adoptedAt) < Override.longest ? $0.order : nil } }
    }

    /// Does nothing if a later order is known.
    package func adopt(_ order: Override, at now: Timestamp) {
        known.withLock { known in
            guard order.givenAt > known?.order.givenAt ?? .distantPast else { return }
            var order = order
            // Whoever gave it may have a wrong clock.
            order.until = min(order.until, now + Override.longest)
            known = (order, now)
            end.store(order.relaxation == nil ? 0 : order.until.milliseconds, ordering: .releasing)
        }
    }
}
