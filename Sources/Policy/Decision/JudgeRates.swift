import Primitives

/// Rate limits.
extension Judge {
    /// More runs of a limited field than this in one request are refused without counting them.
    private static let maximumRuns: Int = 256

    func chargeRates(of principal: Principal, _ input: borrowing Input, on route: Route, runs: Int?)
        throws(Stop)
    {
        let needs = route.requirements
        if !needs.rateLimits.isEmpty, let rate = route.rate(for: principal, among: tiers) {
            try charge(.route(route.name), rate, runs: runs, input)
        }
        // After the route's, so that an install which is over that does not use up its user's.
        if let rate = needs.userRateLimit, principal.caller?.isPartnerWithRate != true {
            try charge(.user(route: route.name), rate, runs: runs, input)
        }
        if case .caller(let principal) = principal, !route.isRule, let rate = principal.caller.rateLimit {
            try charge(.caller(principal.caller.name), rate, runs: runs, input)
        }
    }

    private func charge(_ scope: RateScope, _ rate: Rate, runs: Int?, _ input: borrowing Input) throws(Stop) {
        guard let runs else {
            throw .refuse(
                Failure(
                    .requestMalformed, "graphql_unreadable",
                    "expected a GraphQL request whose runs can be counted against \(rate)"))
        }
        guard runs <= min(rate.count, Self.maximumRuns) else {
            let detail = "expected at most \(min(rate.count, Self.maximumRuns)) runs in one request, saw \(runs)"
            throw .refuse(Failure(.rateLimited, "route", detail, retryAfter: rate.period))
        }
        for run in 0..<runs { _ = try require(.rateLimit(scope, rate, run: run), in: input) }
    }
}

extension Route {
    /// A caller has no tier, so it gets the rate of the least tier that the route admits.
    fileprivate func rate(for principal: Principal, among tiers: Tiers) -> Rate? {
        switch principal {
        case .app(let app): return requirements.rateLimits[app.claims.tier]
        case .caller(let principal):
            guard isRule || !principal.isPartnerWithRate else { return nil }
            return requirements.rateLimits[tiers.names.contains(requirements.tier) ? requirements.tier : Tiers.debug]
        }
    }
}
