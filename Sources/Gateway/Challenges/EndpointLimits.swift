import Policy
import Primitives
import Store
import Synchronization

/// Which addresses use the challenges that they take for enrolment, as far as this replica has seen lately.
package final class ChallengeUse: Sendable {
    struct Counts {
        let since: Timestamp
        var issued: Int = 0
        var used: Int = 0
    }

    private static let memory: TimeSpan = .minutes(5)
    private let all: Mutex<BoundedCache<String, Counts>> = Mutex(BoundedCache(capacity: 20000))

    @discardableResult
    func update(_ address: String, at now: Timestamp, _ change: (inout Counts) -> Void = { _ in }) -> Counts {
        all.withLock { all in
            let known = all.value(for: address).flatMap { now - $0.since < Self.memory ? $0 : nil }
            var counts = known ?? Counts(since: now)
            change(&counts)
            all.insert(counts, for: address)
            return counts
        }
    }

    package init() {}
}

/// The rates at which the gateway's own endpoints may be called.
///
/// An address pays for what proves nothing. A challenge that an enrolled install goes on to use is given back, and
/// that install is limited by itself, so that many phones can share one address.
package final class EndpointLimits {

    private let limits: Policy.Limits
    private let tokenLifetime: TimeSpan
    private let rates: RateLimiter
    private let revocations: RevocationCache
    private let use: ChallengeUse

    package init(_ policy: Policy, rates: RateLimiter, revocations: RevocationCache, use: ChallengeUse) {
        limits = policy.limits
        tokenLifetime = policy.session.ttl
        self.rates = rates
        self.revocations = revocations
        self.use = use
    }

    // MARK: Challenges

    func chargeChallenge(for purpose: Challenge.Purpose, in epoch: Epoch?, _ context: RequestContext)
        async throws(Failure)
    {
        // The address first, so that one address cannot use up the fleet's enrolments.
        try await chargeAddress(of: context, bucket: Self.bucket(for: purpose))
        if purpose == .enroll || purpose == .signedRequests {
            try await chargeEnrolment(context)
        } else if purpose == .session,
            revocations.hasEpochChanged(within: tokenLifetime, of: context.now, seeing: epoch)
        {
            try await rates.charge(.renewals, at: limits.renewals, reason: "renewals", spread: .seconds(10))
        }
    }

    /// An address that leaves most of its challenges unused draws only on the first half of the fleet's allowance.
    private func chargeEnrolment(_ context: RequestContext) async throws(Failure) {
        let address = context.client.subscriber
        let counts = use.update(address, at: context.now)
        let rate = counts.issued <= 2 * counts.used ? limits.enrollments : limits.enrollments.withHalfTheBurst
        try await rates.charge(.enrollments, at: rate, reason: "enrollments", spread: .seconds(10))
        use.update(address, at: context.now) { $0.issued += 1 }
    }

    package func noteEnrolled(_ context: RequestContext) {
        use.update(context.client.subscriber, at: context.now) { $0.used += 1 }
    }

    /// For a challenge that an enrolled install has used.
    func refundChallenge(for purpose: Challenge.Purpose, _ context: RequestContext) async {
        await rates.refund(.address(context.client.subscriber, kind: Self.bucket(for: purpose)), at: limits.perAddress)
    }

    /// Undoes all that an `enroll` challenge was charged.
    func refundEnrolment(_ context: RequestContext) async {
        await refundChallenge(for: .enroll, context)
        await rates.refund(.enrollments, at: limits.enrollments)
        use.update(context.client.subscriber, at: context.now) { $0.issued = max(0, $0.issued - 1) }
    }

    private static func bucket(for purpose: Challenge.Purpose) -> String {
        purpose == .request ? "request" : "challenge"
    }

    // MARK: Installs without evidence

    /// The narrowest share first, so that one site cannot use up the fleet's. A refused one gives back what it took.
    func chargeUnattested(_ context: RequestContext) async throws(Failure) {
        let site = context.client.network.description
        let shares: [(bucket: StoreKey.RateBucket, rate: Rate)] = [
            (.address(site, kind: "unattested"), limits.unattested.share(oneIn: 20, atLeast: 10)),
            (.unattested(kind: "pace"), limits.enrollments.share(oneIn: 2, atLeast: 1)),
            (.unattested(kind: "new"), limits.unattested),
        ]
        for (index, share) in shares.enumerated() {
            do {
                try await rates.charge(share.bucket, at: share.rate, reason: "unattested", spread: .seconds(10))
            } catch {
                for taken in shares[..<index] { await rates.refund(taken.bucket, at: taken.rate) }
                throw error
            }
        }
    }

    /// Each renewal has a proof stored and a token signed, and anyone can have thousands of these installs.
    func chargeUnattestedRenewal() async throws(Failure) {
        try await rates.charge(
            .unattested(kind: "renewals"), at: limits.renewals.share(oneIn: 5, atLeast: 1), reason: "unattested",
            spread: .seconds(10))
    }

    // MARK: Calls

    /// For an enrolment, or a renewal that fails. They are counted apart from challenges, so that the limit means enrolments.
    package func chargeUnproven(_ context: RequestContext) async throws(Failure) {
        try await chargeAddress(of: context, bucket: "call")
    }

    func chargeRenewal(of installID: String) async throws(Failure) {
        try await rates.charge(
            .renewal(install: installID), at: limits.perAddress, reason: "per_install", spread: .seconds(5))
    }

    /// For a replayed renewal, which may be anyone's.
    func refundRenewal(of installID: String) async {
        await rates.refund(.renewal(install: installID), at: limits.perAddress)
    }

    private func chargeAddress(of context: RequestContext, bucket: String) async throws(Failure) {
        try await rates.charge(
            .address(context.client.subscriber, kind: bucket), at: limits.perAddress, reason: "per_address",
            spread: .seconds(5))
    }
}

extension Rate {
    fileprivate func share(oneIn parts: Int, atLeast least: Int) -> Rate {
        Rate(count: max(count / parts, min(least, count)), period: period)
    }

    /// The same pace, with room for half as many at once.
    fileprivate var withHalfTheBurst: Rate {
        let half = (count + 1) / 2
        return Rate(
            count: half, period: .milliseconds(max(1, Int(Double(period.milliseconds) * Double(half) / Double(count)))))
    }
}
