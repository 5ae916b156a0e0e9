import Primitives

/// What a route asks of an install's evidence, and the ways in for one that falls short.
extension Judge {
    /// Gives the refusal that only a step-up would lift, if there is one.
    @inline(__always)
    func checkProof(of app: AppPrincipal, _ input: borrowing Input, on route: Route) throws(Stop) -> Failure? {
        let needed = route.requirements.proof
        guard app.grant == nil else {
            guard route.requirements.grants != nil else { throw .refuse(.routeTakesNoGrants) }
            return nil
        }
        guard app.level < needed else { return nil }
        let detail = "expected proof \(needed), saw \(app.level)"
        guard app.level == .signed else { throw .refuse(Failure(.proofMissing, "proof_level", detail)) }
        if route.requirements.stepUp == .anyInstall, !app.isSealed, try hasNeverHadFreshEvidence(app.claims, input) {
            return Failure(.stepUpRequired, "proof_level", detail)
        }
        throw .refuse(
            app.hasUnreadEvidence
                ? .verdictPending(app.claims.facts) : Failure(.evidenceRequired, "proof_level", detail))
    }

    /// Likewise.
    @inline(__always)
    func checkEvidenceAge(of claims: InstallClaims, _ input: borrowing Input, on route: Route) throws(Stop) -> Failure?
    {
        guard let limit = route.requirements.maxAttestationAge, claims.platform != .debug,
            input.now - claims.attestedAt > limit
        else { return nil }
        let seen = claims.platform == .unattested ? "none" : "some from \(claims.attestedAt)"
        let detail = "expected evidence from the last \(limit), saw \(seen)"
        if claims.hasException || route.requirements.stepUp == .anyInstall, try hasNeverHadFreshEvidence(claims, input)
        {
            return claims.hasException ? nil : Failure(.stepUpRequired, "max_attestation_age", detail)
        }
        // To be asked for evidence that it cannot have would send it round in circles.
        guard claims.platform != .unattested else { throw .refuse(Failure(.tierInsufficient, "unattested", detail)) }
        throw .refuse(Failure(.attestationStale, "max_attestation_age", detail))
    }

    /// Gives the user whose step-up let the install pass, if one did.
    func checkTier(of claims: InstallClaims, _ input: borrowing Input, on route: Route) throws(Stop) -> String? {
        let needed = route.requirements.tier
        if tiers.tier(claims.tier, reaches: needed) { return nil }
        if claims.platform != .debug, route.requirements.excuses(claims.tier, under: input.relaxation) { return nil }
        let leastStepUp: Route.StepUp = claims.tier == Tiers.unproven ? .anyInstall : .lowerTiers
        let mayStepUp = route.requirements.stepUp >= leastStepUp && claims.tier != Tiers.debug
        if mayStepUp, case .stepUpUser(let user?) = try require(.stepUp, in: input) { return user }

        // The facts only explain the refusal, so it stands without them.
        guard let answer = input.answer(to: .facts) else { throw .ask(.facts) }
        let code: RefusalCode = mayStepUp ? .stepUpRequired : .tierInsufficient
        let detail = "expected tier \(needed), saw \(claims.tier)"
        guard case .facts(let facts) = answer else { throw .refuse(Failure(code, "tier", detail)) }
        if claims.isVerdictPending, facts.canRenewEvidence(on: .android) {
            throw .refuse(Failure(.tokenExpired, "verdict_read", "its verdict has come since the token was made"))
        }
        if !mayStepUp, tiers.lacksOnlyVerdict(facts, for: needed) { throw .refuse(.verdictPending(facts)) }
        let why = tiers.why(not: needed, for: facts, on: claims.platform)
        let failure = Failure(code, why.reason, "\(detail) (\(why.detail))", remedy: why.remedy)
        throw .refuse(failure.explained(by: facts, on: claims.platform))
    }

    /// The store is asked, since a token may be older than the install's first verdict.
    private func hasNeverHadFreshEvidence(_ claims: InstallClaims, _ input: borrowing Input) throws(Stop) -> Bool {
        guard claims.platform == .android else { return claims.platform == .unattested }
        guard !claims.isWithoutVerdict, case .facts(let facts) = try require(.facts, in: input) else { return false }
        return !facts.canRenewEvidence(on: .android)
    }

}

extension Failure {
    /// It is no outage, so no route forwards it: any phone with a trusted chain can claim to await a verdict.
    static func verdictPending(_ facts: Facts?) -> Failure {
        let detail = "Google has yet to give the install's first verdict (\(facts?.verdictPendingReason ?? "unread"))"
        return Failure(.vendorUnavailable, "verdict_pending", detail, retryAfter: .minutes(1))
    }
}
