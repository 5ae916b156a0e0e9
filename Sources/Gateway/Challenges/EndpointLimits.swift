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

    /// What a new challenge is charged to.
    func rates(ofChallengeFor purpose: Challenge.Purpose, in epoch: Epoch?, _ context: RequestContext) -> [FleetRate] {
        let ofAddress = rate(of: context, kind: Self.bucket(for: purpose))
        if purpose.isForEnrolment {
            // An address that leaves most of its challenges unused draws only on the first half of the fleet's allowance.
            let counts = use.update(context.client.subscriber, at: context.now)
            let rate = counts.issued <= 2 * counts.used ? limits.enrollments : limits.enrollments.withHalfTheBurst
            return [ofAddress, enrolments(at: rate)]
        }
        guard purpose == .session, revocations.hasEpochChanged(within: tokenLifetime, of: context.now, seeing: epoch)
        else { return [ofAddress] }
        return [
            ofAddress, FleetRate(bucket: .renewals, rate: limits.renewals, reason: "renewals", spread: .seconds(10)),
        ]
    }

    private func enrolments(at rate: Rate) -> FleetRate {
        FleetRate(
            bucket: .enrollments, rate: rate, reason: "enrollments", spread: .seconds(10),
            reserved: .milliseconds(limits.enrollments.period.milliseconds - rate.period.milliseconds))
    }

    func noteIssued(for purpose: Challenge.Purpose, _ context: RequestContext) {
        if purpose.isForEnrolment { use.update(context.client.subscriber, at: context.now) { $0.issued += 1 } }
    }

    package func noteEnrolled(_ context: RequestContext) {
        use.update(context.client.subscriber, at: context.now) { $0.used += 1 }
    }

    /// For a challenge that an enrolled install has used.
    func refundChallenge(for purpose: Challenge.Purpose, _ context: RequestContext) async {
        await rates.refund(rate(of: context, kind: Self.bucket(for: purpose)))
    }

    /// Undoes all that an `enroll` challenge was charged.
    func refundEnrolment(_ context: RequestContext) async {
        await refundChallenge(for: .enroll, context)
        await rates.refund(enrolments(at: limits.enrollments))
        use.update(context.client.subscriber, at: context.now) { $0.issued = max(0, $0.issued - 1) }
    }

    private static func bucket(for purpose: Challenge.Purpose) -> String {
        purpose == .request ? "request" : "challenge"
    }

    // MARK: Installs without evidence

    /// A site has a share, so that it cannot use up the fleet's.
    func chargeUnattested(_ context: RequestContext) async throws(Failure) {
        let site = context.client.network.description
        try await rates.charge(
            unattested(.address(site, kind: "unattested"), at: limits.unattested.share(oneIn: 20, atLeast: 10)),
            unattested(.unattested(kind: "pace"), at: limits.enrollments.share(oneIn: 2, atLeast: 1)),
            unattested(.unattested(kind: "new"), at: limits.unattested))
    }

    private func unattested(_ bucket: StoreKey.RateBucket, at rate: Rate) -> FleetRate {
        FleetRate(bucket: bucket, rate: rate, reason: "unattested", spread: .seconds(10))
    }

    // MARK: Calls

    /// For an enrolment, or a renewal that fails. They are counted apart from challenges, so that the limit means enrolments.
    package func chargeUnproven(_ context: RequestContext) async throws(Failure) {
        try await rates.charge(rate(of: context, kind: "call"))
    }

    func rates(ofRenewalBy installID: String, on platform: Platform) -> [FleetRate] {
        guard platform == .unattested else { return [renewals(of: installID)] }
        // Each renewal has a proof stored and a token signed, and anyone can have thousands of these installs.
        let shared = unattested(.unattested(kind: "renewals"), at: limits.renewals.share(oneIn: 5, atLeast: 1))
        return [renewals(of: installID), shared]
    }

    /// For a replayed renewal, which may be anyone's.
    func refundRenewal(of installID: String) async { await rates.refund(renewals(of: installID)) }

    private func renewals(of installID: String) -> FleetRate {
        FleetRate(
            bucket: .renewal(install: installID), rate: limits.perAddress, reason: "per_install", spread: .seconds(5))
    }

    private func rate(of context: RequestContext, kind: String) -> FleetRate {
        FleetRate(
            bucket: .address(context.client.subscriber, kind: kind), rate: limits.perAddress, reason: "per_address",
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
