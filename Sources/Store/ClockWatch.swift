import Primitives
import Synchronization

/// A wall clock that notices when it has been set back.
///
/// A spent proof is forgotten once its token has ended. A clock that goes back revives the token, so it ends the epoch.
final class ClockWatch: Sendable {
    /// A proof is kept longer than its token lasts, by much more than this.
    static let tolerance: TimeSpan = .seconds(5)

    private let clock: WallClock
    private let highest: Atomic<Int> = Atomic(0)
    private let steps: Atomic<Int> = Atomic(0)

    init(_ clock: @escaping WallClock) { self.clock = clock }

    /// How often `now` has found the clock set back.
    var stepsBack: Int { steps.load(ordering: .sequentiallyConsistent) }
    /// The latest time that `now` has given since the last step back.
    var latest: Timestamp { Timestamp(milliseconds: highest.load(ordering: .sequentiallyConsistent)) }

    @discardableResult
    func now() -> Timestamp {
        // Read before the clock, so that a thread that is held up sees no step.
        let before = latest
        let now = clock()
        if now > before {
            highest.max(now.milliseconds, ordering: .sequentiallyConsistent)
        } else if before - now > Self.tolerance {
            // Counted first, so that no thread finds the lower time with the old count.
            steps.add(1, ordering: .sequentiallyConsistent)
            highest.store(now.milliseconds, ordering: .sequentiallyConsistent)
        }
        return now
    }
}
