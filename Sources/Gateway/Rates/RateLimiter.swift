import Policy
import Primitives
import Store

/// Rates that the whole fleet shares.
package final class RateLimiter {
    private let store: any Store

    package init(store: any Store) { self.store = store }

    /// Throws `rate_limited` when the rate is used up. `spread` keeps those who wait from returning together.
    func charge(_ bucket: StoreKey.RateBucket, at rate: Rate, reason: String, spread: TimeSpan = .zero)
        async throws(Failure)
    {
        let wait = try await fromStore {
            try await store.rateLimit(bucket.name, count: rate.count, period: rate.period)
        }
        guard let wait else { return }
        throw Failure(
            .rateLimited, reason, "expected at most \(rate)",
            retryAfter: wait + .milliseconds(.random(in: 0...spread.milliseconds)))
    }

    /// A refund that fails costs only the allowance that it would have restored.
    func refund(_ bucket: StoreKey.RateBucket, at rate: Rate) async {
        try? await store.refund([RateDraw(bucket.name, count: rate.count, period: rate.period)])
    }
}
