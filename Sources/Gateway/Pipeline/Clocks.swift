import Primitives

/// The time of day, and a clock that never steps. Tests move both by hand.
package struct Clocks: Sendable {
    package let wall: WallClock
    /// In microseconds.
    package let monotonic: @Sendable () -> Int

    package static let system: Clocks = Clocks(wall: { .now })

    package init(wall: @escaping WallClock, monotonic: @escaping @Sendable () -> Int = monotonicMicroseconds) {
        self.wall = wall
        self.monotonic = monotonic
    }
}
