import Net
import Policy
import Primitives
import Store

/// One of the gateway's own rates, which the whole fleet shares.
struct FleetRate {
    let bucket: StoreKey.RateBucket
    let rate: Rate
    let reason: String
    /// Keeps those who wait from returning together.
    var spread: TimeSpan = .zero
    /// As for a `RateDraw`.
    var reserved: TimeSpan = .zero

    var draw: RateDraw { RateDraw(bucket.name, count: rate.count, period: rate.period, reserved: reserved) }
}

extension Array where Element == FleetRate {
    /// For the first that asks to wait.
    func refusal(waiting waits: [TimeSpan]) -> Failure {
        let index = waits.firstIndex { $0 > .zero } ?? 0
        return Failure(
            .rateLimited, self[index].reason, "expected at most \(self[index].rate)",
            retryAfter: waits[index] + .milliseconds(.random(in: 0...self[index].spread.milliseconds)))
    }
}

/// Charges and refunds the gateway's own rates.
package final class RateLimiter {
    private let store: any Store
    private let loop: EventLoop

    package init(store: any Store, on loop: EventLoop) {
        self.store = store
        self.loop = loop
    }

    /// Charges all or none. Throws `rate_limited` when one is used up.
    func charge(_ rates: FleetRate...) async throws(Failure) {
        let waits = try await fromStore { try await store.draw(rates.map(\.draw)) }
        if let waits { throw rates.refusal(waiting: waits) }
    }

    /// Nobody waits for the store's answer: a refund that fails costs only the allowance that it would have restored.
    func refund(_ rates: FleetRate...) async {
        await SideTask(on: loop) { [store] in try await store.refund(rates.map(\.draw)) }
    }
}

extension Store {
    /// For work that is put off or left out, where a request would be refused. Nil admits it.
    package func wait(for bucket: StoreKey.RateBucket, at rate: Rate) async throws -> TimeSpan? {
        try await rateLimit(bucket.name, count: rate.count, period: rate.period)
    }
}
