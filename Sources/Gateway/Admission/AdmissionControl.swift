import HTTP
import Net
import Policy

/// The requests that a replica is serving.
package final class InFlightRequests: Sendable {
    /// The first eighth of the limit is only counted, since fair shares cost a lock and matter only near the limit.
    fileprivate let unaccounted: ConcurrencyLimit = ConcurrencyLimit()
    fileprivate let shares: FairShare = FairShare()

    package init() {}

    package var count: Int { unaccounted.used + shares.used }
}

/// The first step of a request. It comes before any signature is checked, and refuses what would not be finished.
package final class AdmissionControl {
    struct Permit {
        fileprivate let share: EvictableShare?
    }

    private let queue: AdmissionQueue
    private let inFlight: InFlightRequests
    private let tokens: TokenCache
    private let policyLimit: Int
    /// Those in which grants, signed requests and the policy's callers bring credentials.
    private let credentialHeaders: [HeaderName]
    /// Set where each request in flight takes a connection to an upstream.
    private let descriptors: DescriptorBudget?
    private let loop: EventLoop

    package init(
        _ policy: Policy, queue: AdmissionQueue, inFlight: InFlightRequests, tokens: TokenCache, on loop: EventLoop
    ) {
        self.queue = queue
        self.inFlight = inFlight
        self.tokens = tokens
        self.loop = loop
        policyLimit = policy.limits.requests
        let ofCallers = policy.callers.flatMap(\.conditions).compactMap(\.header)
        credentialHeaders = Set(["X-Attest-Grant", "X-Key-ID"] + ofCallers).map(HeaderName.init)
        descriptors = policy.upstreams.contains { !$0.usesHTTP2 } ? .process : nil
    }

    var isQueueing: Bool { queue.isNeeded }
    var isShedding: Bool { queue.isShedding }

    func waitToRead(_ byteCount: Int, since: Deadline) async -> Bool { await queue.waitToRead(byteCount, since: since) }
    func mayReadAtOnce(_ byteCount: Int) -> Bool { queue.mayReadAtOnce(byteCount) }

    /// Nil for a request that is to wait for its turn.
    func refusalOnArrival(of context: RequestContext, isLate: Bool) -> Failure? {
        let client = identify(context)
        return queue.refusalOnArrival(of: client.holder, client.priority, isLate: isLate)
    }

    func waitForTurn(_ context: RequestContext) async throws(Failure) {
        let client = identify(context)
        try await queue.waitForTurn(as: client.holder, client.priority)
        guard !context.exchange.isAbandoned else { throw .ofTransfer(SocketError.closed) }
    }

    func admit(_ context: RequestContext) throws(Failure) -> Permit {
        let limit = min(policyLimit, descriptors?.upstreamLimit ?? .max)
        if inFlight.unaccounted.acquire(limit: limit / 8) { return Permit(share: nil) }
        let share = EvictableShare(
            1, of: inFlight.shares, for: identify(context).holder, limit: limit - limit / 8, context, on: loop)
        guard let share else { throw Failure(.overloaded, "requests", "expected at most \(limit) requests in flight") }
        return Permit(share: share)
    }

    func release(_ permit: Permit) {
        if let share = permit.share { share.release() } else { inFlight.unaccounted.release() }
    }

    /// An install where that is known without any verification, and otherwise an address.
    private func identify(_ context: RequestContext) -> (holder: FairShare.Holder, priority: Priority) {
        let token = context.request.headers["x-attest-token"]
        if let token, let id = tokens.installID(of: token.withoutScheme, at: context.now) {
            return (.identity(id), .verified)
        }
        let hasCredentials =
            token != nil || context.exchange.clientCertificate != nil
            || context.request.target.starts(withText: "/attest/v1/session")
            || context.request.headers.contains(named: { name in credentialHeaders.contains { $0.matches(name) } })
        return (.address(context.client), hasCredentials ? .unchecked : .anonymous)
    }
}
