import Policy
import Primitives

/// The rates at which the gateway's own endpoints may be called.
package final class EndpointLimits {
    private let limits: Policy.Limits
    private let tokenLifetime: TimeSpan
    private let rates: RateLimiter
    private let revocations: RevocationCache

    package init(_ policy: Policy, rates: RateLimiter, revocations: RevocationCache) {
        limits = policy.limits
        tokenLifetime = policy.session.ttl
        self.rates = rates
        self.revocations = revocations
    }

    func chargeChallenge(for purpose: Challenge.Purpose, _ context: RequestContext) async throws(Failure) {
        // The address first, so that one address cannot use up the fleet's enrolments.
        try await chargeAddress(of: context, bucket: purpose == .request ? "request" : "challenge")
        if purpose == .enroll || purpose == .signedRequests {
            try await rates.charge("enrollments", at: limits.enrollments, reason: "enrollments", spread: .seconds(10))
        } else if purpose == .session, revocations.hasEpochChanged(within: tokenLifetime, of: context.now) {
            try await rates.charge("renewals", at: limits.renewals, reason: "renewals", spread: .seconds(10))
        }
    }

    /// Calls that cost a verification are counted apart from those for a challenge, so that the limit means enrolments.
    func chargeVerification(_ context: RequestContext) async throws(Failure) {
        try await chargeAddress(of: context, bucket: "call")
    }

    private func chargeAddress(of context: RequestContext, bucket: String) async throws(Failure) {
        try await rates.charge(
            "\(bucket):\(context.client.subscriber)", at: limits.perAddress, reason: "per_address", spread: .seconds(5))
    }
}
