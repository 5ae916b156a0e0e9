import Policy
import Primitives

/// What a policy does with a request.
struct Decision: Equatable {
    enum Kind: String, Sendable {
        case allow, refuse
        /// Refused if enforced.
        case observe
        /// Hangs on something that the live policy did not check.
        case unchecked
    }

    let kind: Kind
    var refusal: Refusal?

    static func == (left: Decision, right: Decision) -> Bool {
        left.kind == right.kind && left.refusal?.code == right.refusal?.code
    }
}

extension Worker {
    private static let maximumComparisons: Int = 1000

    /// Lets the candidate policy judge a finished request from what the live one verified. It consumes nothing.
    func compareWithCandidate(_ visit: Visit) {
        guard let candidate = visit.configuration.candidate, let live = Self.liveDecision(visit) else { return }
        guard comparisons < Self.maximumComparisons else { return count(.candidateSkipped) }
        comparisons += 1
        loop.spawn { [self] in
            defer { comparisons -= 1 }
            let (route, decision) = await decide(visit, under: candidate)
            let name = route?.name ?? visit.route?.name ?? ""
            count(.candidateRequests, name)
            guard decision != live else { return }
            let cause = decision.refusal ?? (decision.kind == .unchecked ? nil : live.refusal)
            count(
                .candidateDifferences, name, visit.subject?.platform.rawValue ?? "", visit.subject?.versionLabel ?? "",
                live.kind.rawValue, decision.kind.rawValue, cause?.code.rawValue ?? "", cause?.reason ?? "")
        }
    }

    /// Nil for a request that no route table had a say in.
    private static func liveDecision(_ visit: Visit) -> Decision? {
        guard let refusal = visit.judgement else { return visit.wasAdmitted ? Decision(kind: .allow) : nil }
        return Decision(kind: visit.wasAdmitted ? .observe : .refuse, refusal: refusal)
    }

    private func decide(_ visit: Visit, under candidate: Policy) async -> (Route?, Decision) {
        var route: Route?
        do {
            let matched = try candidate.routes.route(for: visit.request)
            route = matched
            return (
                route,
                Decision(
                    kind: try await isKnownToPass(visit, matched.requirements, under: candidate) ? .allow : .unchecked)
            )
        } catch {
            let refusal = Refusal(error)
            if refusal.isOutage { return (route, Decision(kind: .unchecked)) }
            return (
                route,
                Decision(
                    kind: route?.requirements.isEnforced(for: visit.client) == false ? .observe : .refuse,
                    refusal: refusal)
            )
        }
    }

    /// False when it cannot be known; throws when the candidate would refuse.
    private func isKnownToPass(_ visit: Visit, _ demands: Route.Requirements, under candidate: Policy) async throws
        -> Bool
    {
        guard demands.proof != .none else { return true }
        guard let live = visit.identity else {
            guard visit.presentsCredentials else { throw Refusal.noCredentials }
            // Failed credentials fail on any route, unless the live route turned them away unchecked.
            guard visit.route != nil, let failure = visit.judgement, failure.code != .grantNotAllowed else {
                return false
            }
            throw failure
        }
        let subject = live.subject
        guard candidate.app(named: subject.app) != nil else {
            throw Refusal(.tokenInvalid, "app_removed", "the candidate lacks this app")
        }
        let tier = candidate.tiers.tier(for: try await facts(of: subject), on: subject.platform) ?? "none"
        let identity = Identity(
            subject: subject.with(tier: tier), level: live.level, token: live.token, spendGrant: live.spendGrant)
        _ = try await judge(identity, by: demands, visit, tiers: candidate.tiers)

        // Counting against another rate would consume it.
        guard let rate = demands.rateLimits[identity.subject.tier] else { return true }
        guard rate == visit.route?.requirements.rateLimits[subject.tier] else { return false }
        if let limited = visit.judgement, limited.code == .rateLimited { throw limited }
        return visit.judgement == nil
    }
}
