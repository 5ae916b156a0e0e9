import Net
import Primitives

/// The time of day, a clock that never steps, and how far a loop is behind. Tests move them by hand.
package struct Clocks: Sendable {
    package let wall: WallClock
    /// In microseconds.
    package let monotonic: @Sendable () -> Int
    package let lag: @Sendable (EventLoop) -> TimeSpan
    /// What the waits for admission are timed by.
    package let queueTime: @Sendable (EventLoop) -> Deadline

    package static let system: Clocks = Clocks(wall: { .now })

    package init(
        wall: @escaping WallClock, monotonic: @escaping @Sendable () -> Int = monotonicMicroseconds,
        lag: @escaping @Sendable (EventLoop) -> TimeSpan = { $0.lag },
        queueTime: @escaping @Sendable (EventLoop) -> Deadline = { $0.now }
    ) {
        self.wall = wall
        self.monotonic = monotonic
        self.lag = lag
        self.queueTime = queueTime
    }
}
