import Policy
import Primitives
import Synchronization

/// Bounds the spent proofs that one install can make the store keep. Each replica counts for itself, which costs no
/// round trip.
package final class ProofAllowance: Sendable {
    /// In microseconds, when each install's allowance is full again. An install near its limit is too busy to be evicted.
    private let fullAt: Mutex<BoundedCache<String, Int>> = Mutex(BoundedCache(capacity: 8000))

    package init() {}

    /// `now` is on a clock that never steps, in microseconds.
    func charge(_ installID: String, at rate: Rate, now: Int) throws(Failure) {
        let period = rate.period.milliseconds * 1000
        let wait = fullAt.withLock { times in
            times.update(installID, initial: now) { fullAt in
                let next = max(fullAt, now) + period / rate.count
                if next - period <= now { fullAt = next }
                return next - period - now
            }
        }
        guard wait > 0 else { return }
        throw Failure(
            .rateLimited, "proofs_per_install", "expected at most \(rate) proofs from one install",
            retryAfter: .milliseconds(wait / 1000 + 1))
    }

    /// For a replay, which stores nothing and may be anyone's.
    func refund(_ installID: String, at rate: Rate) {
        fullAt.withLock { fullAt in
            guard let time = fullAt.value(for: installID) else { return }
            fullAt.insert(time - rate.period.milliseconds * 1000 / rate.count, for: installID)
        }
    }
}
