import HTTP
import Net
import Policy

/// The requests that a replica is serving.
package final class InFlightRequests: Sendable {
    /// The first eighth of the limit is only counted, since fair shares cost a lock and matter only near the limit.
    fileprivate let unaccounted: ConcurrencyLimit = ConcurrencyLimit()
    fileprivate let shares: FairShare = FairShare()
    /// Places beyond the limit, for what does not go to the upstreams that have filled it.
    fileprivate let reserve: FairShare = FairShare()
    /// Counts the requests of both by their upstream.
    fileprivate let byUpstream: FairShare = FairShare()

    package init() {}

    package var count: Int { unaccounted.used + shares.used + reserve.used }
}

/// The first step of a request. It comes before any signature is checked, and refuses what would not be finished.
package final class AdmissionControl {
    enum Destination {
        case gateway
        case upstream(Int)
    }

    struct Permit {
        fileprivate let share: EvictableShare?
        fileprivate var atUpstream: FairShare.Lease?
    }

    private static let smallestReserve: Int = 64

    private let queue: AdmissionQueue
    private let inFlight: InFlightRequests
    private let tokens: TokenCache
    private let workload: Workload
    /// In the order of the policy's upstreams.
    private let upstreams: [FairShare.Holder]
    private let policyLimit: Int
    /// Those in which grants, signed requests and the policy's callers bring credentials.
    private let credentialHeaders: [HeaderName]
    /// Set where each request in flight takes a connection to an upstream.
    private let descriptors: DescriptorBudget?
    private let loop: EventLoop

    package init(
        _ policy: Policy, queue: AdmissionQueue, inFlight: InFlightRequests, workload: Workload, tokens: TokenCache,
        on loop: EventLoop
    ) {
        self.queue = queue
        self.inFlight = inFlight
        self.tokens = tokens
        self.workload = workload
        upstreams = policy.upstreams.map { .identity($0.name) }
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

    /// `destination` is asked only when there is no room, and is nil for a request that nothing would answer.
    func admit(_ context: RequestContext, destination: () -> Destination?) throws(Failure) -> Permit {
        var limit = policyLimit
        // Another upstream needs descriptors for its part of the reserve.
        if let most = descriptors?.upstreamLimit { limit = min(limit, upstreams.count > 1 ? most - most / 8 : most) }
        var share: EvictableShare?
        if !inFlight.unaccounted.acquire(limit: limit / 8) {
            let holder = identify(context).holder
            share = EvictableShare(1, of: inFlight.shares, for: holder, limit: limit - limit / 8, context, on: loop)
            let reserve = max(limit / 8, Self.smallestReserve)
            if share == nil, let destination = destination(), isCrowdedOut(destination, limit: limit, reserve: reserve)
            {
                share = EvictableShare(1, of: inFlight.reserve, for: holder, limit: reserve, context, on: loop)
            }
            if share == nil { throw Failure(.overloaded, "requests", "expected at most \(limit) requests in flight") }
        }
        workload.begin(context)
        return Permit(share: share)
    }

    func note(_ permit: inout Permit, goesTo route: Route) {
        guard permit.share != nil, let index = route.forwarding.upstream else { return }
        permit.atUpstream = inFlight.byUpstream.acquire(for: upstreams[index], limit: .max) {}
    }

    func release(_ permit: Permit, of context: RequestContext) {
        workload.end(context)
        guard let share = permit.share else { return inFlight.unaccounted.release() }
        share.release()
        if let lease = permit.atUpstream { inFlight.byUpstream.release(lease) }
    }

    /// Nothing is cut off to make room, or any stranger could have that done by asking for a challenge.
    private func isCrowdedOut(_ destination: Destination, limit: Int, reserve: Int) -> Bool {
        var own = 0
        if case .upstream(let index) = destination { own = inFlight.byUpstream.held(by: upstreams[index]) }
        return own < reserve / 2 && inFlight.byUpstream.used - own > limit / 2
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
