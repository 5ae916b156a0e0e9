import Primitives
import Synchronization

/// Stops calling a vendor that keeps failing, and lets one call through now and then to see whether it is back.
final class CircuitBreaker: Sendable {
    static let threshold: Int = 5

    private let state: Mutex<(failures: Int, failedAt: Timestamp, retryAt: Timestamp)> = Mutex(
        (0, .distantPast, .distantPast))
    private let clock: WallClock
    private let longestPause: TimeSpan

    init(longestPause: TimeSpan, clock: @escaping WallClock) {
        self.longestPause = longestPause
        self.clock = clock
    }

    var isOpen: Bool { state.withLock { $0.failures >= Self.threshold } }
    /// Calls are being turned away at this moment.
    var isPausing: Bool { state.withLock { $0.failures >= Self.threshold && clock() < $0.retryAt } }
    var retryAt: Timestamp { state.withLock(\.retryAt) }
    /// The latest call failed, and not long ago.
    var hasJustFailed: Bool { state.withLock { $0.failures > 0 && clock() - $0.failedAt < .minutes(1) } }

    /// Whether a call may go now.
    func admit() -> Bool {
        state.withLock { state in
            guard state.failures >= Self.threshold else { return true }
            guard clock() >= state.retryAt else { return false }
            state.retryAt = clock() + .seconds(10)
            return true
        }
    }

    func succeeded() { state.withLock { $0.failures = 0 } }

    func failed() {
        state.withLock { state in
            let pause = TimeSpan.seconds(2).backedOff(
                failures: state.failures + 1 - Self.threshold, limit: longestPause)
            state = (state.failures + 1, clock(), clock() + pause)
        }
    }
}

/// A breaker for each app, since one app's bad credentials say nothing about another's.
final class CircuitBreakers: Sendable {
    private let breakers: Registry<CircuitBreaker> = Registry()
    private let longestPause: TimeSpan
    private let clock: WallClock

    init(longestPause: TimeSpan, clock: @escaping WallClock) {
        self.longestPause = longestPause
        self.clock = clock
    }

    var areAllClosed: Bool { !breakers.all.contains(where: \.isOpen) }

    subscript(app: String) -> CircuitBreaker {
        breakers.object(named: app) { CircuitBreaker(longestPause: longestPause, clock: clock) }
    }
}
