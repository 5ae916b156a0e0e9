import Gateway
import Net
import Policy
import Primitives

/// Stands before a vendor that verifies evidence: it limits the calls in flight, stops them while the vendor keeps
/// failing, and counts them.
struct VendorGuard {
    /// What all loops know of one vendor.
    package struct State: Sendable {
        fileprivate let breakers: CircuitBreakers
        fileprivate let inFlight: ConcurrencyLimit = ConcurrencyLimit()

        init(clock: @escaping WallClock) { breakers = CircuitBreakers(longestPause: .seconds(30), clock: clock) }
    }

    private static let maximumInFlight: Int = 256

    private let label: String
    private let name: String
    private let breakers: CircuitBreakers
    private let inFlight: ConcurrencyLimit
    private let dependencies: PlatformDependencies

    /// `label` is for metrics, and `name` for people.
    init(label: String, name: String, state: State, _ dependencies: PlatformDependencies) {
        self.label = label
        self.name = name
        self.dependencies = dependencies
        inFlight = state.inFlight
        breakers = state.breakers
    }

    /// Each `account` has a breaker of its own. `prepare` is work that costs no budget, such as signing in. `charge`
    /// takes the call from the budget, and is asked only when the call will really be made.
    func call<Answer>(
        for account: String, prepare: () async throws(Failure) -> Void, charge: () async throws(Failure) -> Void,
        ask: () async throws(Failure) -> Answer
    ) async throws(Failure) -> Answer {
        let breaker = breakers[account]
        let paused = Failure.vendorOutage("breaker_open", "\(name) has kept failing, and is not called for a moment")
        guard !breaker.isPausing else { throw paused }
        guard inFlight.acquire(limit: Self.maximumInFlight) else {
            throw Failure(
                .vendorUnavailable, "too_many_calls",
                "expected at most \(Self.maximumInFlight) calls to \(name) at once")
        }
        defer { inFlight.release() }
        do { try await prepare() } catch { throw counted(error, by: breaker) }
        try await charge()
        // After the charge, or a caller with no share left could take every trial call and never make it.
        guard breaker.admit() else { throw paused }
        do {
            let answer = try await ask()
            breaker.succeeded()
            dependencies.counters.count(.vendorCalls, label, "ok")
            return answer
        } catch { throw counted(error, by: breaker) }
    }

    /// For a call that needs no preparing and has no budget.
    func call<Answer>(for account: String, ask: () async throws(Failure) -> Answer) async throws(Failure) -> Answer {
        try await call(
            for: account, prepare: { () async throws(Failure) in }, charge: { () async throws(Failure) in }, ask: ask)
    }

    func client() throws(Failure) -> any VendorClient {
        guard let vendors = dependencies.vendors else { throw .vendorOutage("unreachable", "no vendor is called here") }
        return vendors
    }

    func send(_ request: VendorRequest) async throws(Failure) -> VendorReply {
        let client = try client()
        do { return try await client.send(request) } catch { throw .unanswered(error, "unreachable", by: name) }
    }

    func hasJustFailed(for account: String) -> Bool { breakers[account].hasJustFailed }

    func addHealth(to gauges: inout MetricsRegistry) { gauges.add(.vendorUp, [label], breakers.areAllClosed ? 1 : 0) }

    /// Any answer but an outage shows that the vendor is there.
    private func counted(_ failure: Failure, by breaker: CircuitBreaker) -> Failure {
        guard failure.code != .overloaded else { return failure }
        if failure.kind == .outage { breaker.failed() } else { breaker.succeeded() }
        dependencies.counters.count(.vendorCalls, label, failure.reason)
        return failure
    }
}
