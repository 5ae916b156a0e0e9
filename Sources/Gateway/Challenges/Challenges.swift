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
        let rates = limits.rates(ofChallengeFor: purpose, in: store.knownEpoch, context)
        let challenge = Challenge(newFor: purpose)
        let waits = try await fromStore {
            try await store.addChallenge(challenge.name, ttl: lifetime, drawing: rates.map(\.draw))
        }
        if let waits { throw rates.refusal(waiting: waits) }
        limits.noteIssued(for: purpose, context)
        return challenge
    }

    /// An enrolled install has used it, so its address gets it back.
    func giveBack(_ challenge: Challenge, _ context: RequestContext) async {
        await limits.refundChallenge(for: challenge.purpose, context)
    }

    /// For an enrolment without evidence, which is moved from the limits of attested phones to its own.
    func consume(withoutEvidence challenge: Challenge, _ context: RequestContext) async throws(Failure) {
        try await consume(challenge)
        await limits.refundEnrolment(context)
        try await limits.chargeUnattested(context)
    }

    package func consume(_ challenge: Challenge) async throws(Failure) {
        try challenge.require(await fromStore { try await store.consumeChallenge(challenge.name) })
    }
}
