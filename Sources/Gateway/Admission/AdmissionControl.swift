import Net
import Policy

/// The first step of a request, which refuses it cheaply when the replica is full.
package final class AdmissionControl {
    struct Permit {}

    private let inFlight: ConcurrencyLimit

    package init(inFlight: ConcurrencyLimit) { self.inFlight = inFlight }

    func admit(_ context: RequestContext) throws(Failure) -> Permit {
        let limit = context.snapshot.policy.limits.requests
        guard inFlight.acquire(limit: limit) else {
            throw Failure(.overloaded, "requests", "expected at most \(limit) requests in flight")
        }
        return Permit()
    }

    func release(_ permit: Permit) { inFlight.release() }
}
