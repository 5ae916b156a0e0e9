import CPOSIX
import Primitives

/// Wakes tasks between the whole milliseconds that a loop's timers count. It must be stopped.
package final class PreciseTimer: Sendable {
    /// About what a sleeping thread overshoots by, in microseconds.
    private static let lead: Int = 100

    private let thread: WorkerThread<(due: Int, waiter: UnsafeContinuation<Void, Never>)>

    /// `capacity` is how many tasks may wait at once; a further one is not held back.
    package init(capacity: Int) throws {
        thread = try WorkerThread(capacity: capacity) { beats in
            for (due, waiter) in beats {
                let pause = due - Self.lead - monotonicMicroseconds()
                if pause > 0 { usleep(UInt32(clamping: pause)) }
                waiter.resume()
            }
        }
    }

    /// Waits until about `due` on the monotonic clock. Calls must come in the order of their times.
    package func wait(until due: Int) async {
        guard due - Self.lead > monotonicMicroseconds() else { return }
        await withUnsafeContinuation { if !thread.submit((due, $0)) { $0.resume() } }
    }

    package func stop() { thread.stop() }
}
