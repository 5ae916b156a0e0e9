import Primitives

/// The one decision of a policy, for live traffic, the candidate and `explain` alike.
///
/// It does no I/O and reads no clock. What it needs and lacks, it asks for; the caller adds the answer to the input
/// and calls again.
package final class Judge: Sendable {
    /// Ends an evaluation early.
    private enum Stop: Error, @unchecked Sendable {
        case ask(Query)
        case refuse(Failure)
    }

    package let tiers: Tiers
    private let appNames: [String]

    package init(_ policy: Policy) {
        tiers = policy.tiers
        appNames = policy.apps.map(\.name)
    }

    // MARK: Requests

    package func decide(_ input: borrowing Input, on match: RouteMatch) -> Step {
        if let fault = match.fault { return applyMode(to: fault, input, on: match.route) }
        var step = decide(input, on: match.route)
        for other in match.others {
            guard case .decided(let sofar) = step, !sofar.isDenial else { break }
            step = decide(input, on: other)
            if case .decided(let decision) = step { step = .decided(sofar.joined(with: decision, on: other)) }
        }
        return step
    }

    private func decide(_ input: borrowing Input, on route: Route) -> Step {
        guard !route.isPublic else { return .decided(.allowPublic) }
        do {
            return .decided(try enforce(input, on: route))
        } catch {
            switch error {
            case .ask(let query): return .ask(query)
            case .refuse(let failure): return applyMode(to: failure, input, on: route)
            }
        }
    }

    /// Runs `decide` to its end with `answer` for its queries. Nil if one of them gets no answer.
    package func decide(_ input: inout Input, on match: RouteMatch, asking answer: (Query) async -> Answer?) async
        -> Decision?
    {
        while true {
            switch decide(input, on: match) {
            case .decided(let decision): return decision
            case .ask(let query):
                guard let found = await answer(query) else { return nil }
                input.add(found, to: query)
            }
        }
    }

    private func applyMode(to failure: Failure, _ input: borrowing Input, on route: Route) -> Step {
        var isEnforced = route.requirements.enforcedShare > 0 || failure.kind == .brokenRequest
        if route.requirements.isPartlyEnforced, failure.kind != .brokenRequest {
            guard let answer = input.answer(to: .clientAddress) else { return .ask(.clientAddress) }
            if case .address(let address) = answer { isEnforced = route.requirements.isEnforced(for: address) }
        }
        return .decided(isEnforced ? .deny(failure) : .allowUnverified(failure))
    }

    private func enforce(_ input: borrowing Input, on route: Route) throws(Stop) -> Decision {
        switch input.authentication {
        case .failed(let failure):
            throw .refuse(failure)
        case .proved(let principal):
            let stepUpUser = try check(principal, input, on: route)
            do {
                try chargeRates(of: principal, input, on: route)
                // Last, because a frozen request that is told to retry cannot get another grant.
                if principal.app?.grant != nil { _ = try require(.grantUse, in: input) }
            } catch {
                guard case .refuse(let failure) = error, OutageRule.failsOpen(failure, for: principal, on: route)
                else { throw error }
                return .allowUnverified(failure)
            }
            return .allow(principal, stepUpUser: stepUpUser)
        case .unconfirmed(let principal, let outage):
            do {
                _ = try check(principal, input, on: route)
                if OutageRule.leavesRateLimits(outage) { try chargeRates(of: principal, input, on: route) }
            } catch {
                guard case .refuse(let other) = error else { throw error }
                throw .refuse(OutageRule.failure(other, during: outage, for: principal))
            }
            guard OutageRule.failsOpen(outage, for: principal, on: route) else { throw .refuse(outage) }
            return .allowUnverified(outage)
        }
    }

    /// Holds a principal against the route's requirements. Gives the user whose step-up let it in, if one did.
    private func check(_ principal: Principal, _ input: borrowing Input, on route: Route) throws(Stop) -> String? {
        switch principal {
        case .app(let app):
            try checkProof(of: app, on: route)
            try checkMethod(of: app, input, on: route)
            try checkInstall(app.claims, at: input.now, on: route)
            return try checkTier(of: app.claims, input, on: route)
        }
    }

    private func checkProof(of app: AppPrincipal, on route: Route) throws(Stop) {
        let needed = route.requirements.proof
        if app.grant != nil {
            guard route.requirements.grants != nil else { throw .refuse(.routeTakesNoGrants) }
        } else if app.level < needed {
            let code: RefusalCode = app.level == .signed ? .evidenceRequired : .proofMissing
            throw .refuse(Failure(code, "proof_level", "expected proof \(needed), saw \(app.level)"))
        }
    }

    /// A proof or a grant covers the method, and not a header that would make the API run another.
    private func checkMethod(of app: AppPrincipal, _ input: borrowing Input, on route: Route) throws(Stop) {
        guard app.level >= .dpop || app.grant != nil, !route.requirements.allowsMethodOverride,
            case .flag(true) = try require(.methodOverride, in: input)
        else { return }
        throw .refuse(
            Failure(
                .requestMismatch, "method_override", "expected no method override on a route without `method_override`")
        )
    }

    private func checkInstall(_ claims: InstallClaims, at now: Timestamp, on route: Route) throws(Stop) {
        if let apps = route.requirements.apps, !apps.contains(claims.app) {
            throw .refuse(
                Failure(.appNotAllowed, "app", "expected app \(apps.joined(separator: " or ")), saw \(claims.app)"))
        }
        if let limit = route.requirements.maxAttestationAge, claims.platform.hasTiers, now - claims.attestedAt > limit {
            throw .refuse(
                Failure(
                    .attestationStale, "max_attestation_age",
                    "expected evidence from the last \(limit), saw some from \(claims.attestedAt)"))
        }
    }

    private func checkTier(of claims: InstallClaims, _ input: borrowing Input, on route: Route) throws(Stop) -> String?
    {
        let needed = route.requirements.tier
        if tiers.tier(claims.tier, reaches: needed) { return nil }
        let mayStepUp = route.requirements.allowsStepUp && tiers[claims.tier] != nil
        if mayStepUp, case .stepUpUser(let user?) = try require(.stepUp, in: input) { return user }

        // The facts only explain the refusal, so it stands without them.
        guard let answer = input.answer(to: .facts) else { throw .ask(.facts) }
        let code: RefusalCode = mayStepUp ? .stepUpRequired : .tierInsufficient
        let detail = "expected tier \(needed), saw \(claims.tier)"
        guard case .facts(let facts) = answer else { throw .refuse(Failure(code, "tier", detail)) }
        let why = tiers.why(not: needed, for: facts, on: claims.platform)
        throw .refuse(Failure(code, why.reason, "\(detail) (\(why.detail))"))
    }

    private func chargeRates(of principal: Principal, _ input: borrowing Input, on route: Route) throws(Stop) {
        guard !route.requirements.rateLimits.isEmpty, let tier = principal.app?.claims.tier,
            let rate = route.requirements.rateLimits[tier]
        else { return }
        _ = try require(.rateLimit(.route(route.name), rate), in: input)
    }

    /// The answer to a query without which the request cannot pass.
    private func require(_ query: Query, in input: borrowing Input) throws(Stop) -> Answer {
        guard let answer = input.answer(to: query) else { throw .ask(query) }
        if case .failed(let failure) = answer { throw .refuse(failure) }
        return answer
    }

    // MARK: Installs

    package func hasApp(_ name: String) -> Bool { appNames.contains(name) }

    /// The best tier whose conditions the facts meet.
    package func tier(for facts: Facts, on platform: Platform) throws(Failure) -> String {
        if let tier = tiers.tier(for: facts, on: platform) { return tier }
        let lowest = tiers.all.last { $0.unmetConditions(of: facts, on: platform) != nil } ?? tiers.all.last
        let why = tiers.why(not: lowest?.name ?? "", for: facts, on: platform)
        throw Failure(.tierInsufficient, why.reason, "expected some tier, saw none (\(why.detail))")
    }

    /// Whether the first facts give a better tier than the second.
    package func facts(_ first: Facts, rankAbove second: Facts, on platform: Platform) -> Bool {
        guard let better = tiers.tier(for: first, on: platform) else { return false }
        return tiers.tier(for: second, on: platform).map { !tiers.tier($0, reaches: better) } ?? true
    }

    /// Throws for a token whose app or tier this policy does not have.
    package func checkKnown(_ claims: InstallClaims) throws(Failure) {
        guard hasApp(claims.app) else {
            throw Failure(.tokenInvalid, "app_removed", "the policy no longer has the app \(claims.app)")
        }
        guard tiers.names.contains(claims.tier) else {
            throw Failure(.tokenExpired, "tier_removed", "the policy no longer has the tier \(claims.tier)")
        }
    }
}

extension Decision {
    fileprivate var isDenial: Bool { if case .deny = self { true } else { false } }

    /// The stricter of this and the decision on a route that a lenient reading of the path selects.
    fileprivate func joined(with other: Decision, on route: Route) -> Decision {
        switch (self, other) {
        case (_, .deny(let failure)):
            // A client that can cure the failure is told how. For any other, the path is what is wrong.
            guard failure.code == .credentialsMissing || failure.code.answer.action == .stop else { return other }
            let detail = "read leniently it selects \(route.name), which refuses it: \(failure.detail)"
            return .deny(Failure(.pathAmbiguous, "readings_differ", detail))
        case (.allowPublic, _), (.allow, .allowUnverified), (.allow(_, nil), .allow): return other
        default: return self
        }
    }
}
