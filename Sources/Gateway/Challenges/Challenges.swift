import Policy
import Primitives
import Store

/// Issues challenges at the policy's rates, and consumes each once.
package final class Challenges {
    private let store: any Store
    private let limits: EndpointLimits
    let lifetime: TimeSpan

    package init(store: any Store, limits: EndpointLimits, lifetime: TimeSpan) {
        self.store = store
        self.limits = limits
        self.lifetime = lifetime
    }

    package func issue(for purpose: Challenge.Purpose, to context: RequestContext) async throws(Failure) -> Challenge {
        try await limits.chargeChallenge(for: purpose, in: store.knownEpoch, context)
        let challenge = Challenge(newFor: purpose)
        try await fromStore { try await store.addChallenge(challenge.name, ttl: lifetime) }
        return challenge
    }

    /// For an enrolled install, whose address then gets the challenge back.
    func consume(_ challenge: Challenge, byInstallAt context: RequestContext) async throws(Failure) {
        try await consume(challenge)
        await limits.refundChallenge(for: challenge.purpose, context)
    }

    /// For an enrolment without evidence, which is moved from the limits of attested phones to its own.
    func consume(withoutEvidence challenge: Challenge, _ context: RequestContext) async throws(Failure) {
        try await consume(challenge)
        await limits.refundEnrolment(context)
        try await limits.chargeUnattested(context)
    }

    package func consume(_ challenge: Challenge) async throws(Failure) {
        let wasLive = try await fromStore { try await store.consumeChallenge(challenge.name) }
        guard wasLive else {
            throw Failure(
                .challengeInvalid, "not_live",
                "expected a live \(challenge.purpose.rawValue) challenge, saw one that is unknown, used, expired or of an earlier epoch"
            )
        }
    }
}
