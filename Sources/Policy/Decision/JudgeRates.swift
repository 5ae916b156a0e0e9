import Primitives

/// What one request takes from one rate.
package struct RateCharge: Equatable, Sendable {
    /// The name of the route, the rule or the caller whose rate it is.
    package let owner: String
    package let key: RateLimit.Key
    package let label: String
    package let rate: Rate
    package let statuses: [Int]?
    /// A GraphQL request is charged for each of its runs.
    package let runs: Int
    /// The install's, for a rate that goes by it.
    package fileprivate(set) var attestationKey: String?

    fileprivate init(_ limit: RateLimit, of owner: String, runs: Int?) throws(Judge.Stop) {
        guard let runs else {
            let detail = "expected a GraphQL request whose runs can be counted against \(limit.rate)"
            throw .refuse(Failure(.requestMalformed, "graphql_unreadable", detail))
        }
        let most = min(limit.rate.count, Self.maximumRuns)
        guard runs <= most else {
            let detail = "expected at most \(most) runs in one request, saw \(runs)"
            throw .refuse(Failure(.rateLimited, "route", detail, retryAfter: limit.rate.period))
        }
        self.owner = owner
        self.runs = runs
        (key, label, rate, statuses) = (limit.key, limit.label, limit.rate, limit.statuses)
    }

    /// More runs of a limited field than this in one request are refused without counting them.
    private static let maximumRuns: Int = 256

    fileprivate func refusal(for wait: TimeSpan) -> Failure {
        let reason =
            switch key {
            case .install: "route"
            case .route: "whole_route"
            case .value: "value"
            case .user, .network, .attestationKey, .caller: key.description
            }
        return Failure(.rateLimited, reason, "expected at most \(rate) by \(key)", retryAfter: wait)
    }
}

/// Rate limits. The judge says which hold for a request, and what follows when one is used up.
extension Judge {
    @inline(__always)
    func chargeRates(of principal: Principal?, _ input: borrowing Input, on route: Route, in match: RouteMatch)
        throws(Stop)
    {
        guard !route.requirements.rateLimits.isEmpty || principal?.caller?.caller.rateLimit != nil else { return }
        let charges = try charges(of: principal, input, beside: route, in: match)
        guard !charges.isEmpty, case .exceeded(let spent) = try require(.rateLimit(charges), in: input),
            let longest = spent.max(by: { $0.wait < $1.wait })
        else { return }
        throw .refuse(longest.charge.refusal(for: longest.wait))
    }

    /// For a route that asks for no proof.
    func decideRates(_ input: borrowing Input, onPublic route: Route, in match: RouteMatch) -> Step {
        guard !route.checksNothing else { return .decided(.allowPublic) }
        do { try chargeRates(of: input.authentication.principal, input, on: route, in: match) } catch {
            switch error {
            case .ask(let query): return .ask(query)
            case .refuse(let failure):
                let failsOpen = OutageRule.failsOpen(failure, for: input.authentication.principal, on: route)
                return failsOpen ? .decided(.allowUnverified(failure)) : applyMode(to: failure, input, on: route)
            }
        }
        return .decided(.allowPublic)
    }

    /// Those of all the request's routes and rules that have this one's mode, so that each of them asks the same
    /// question. A rate that is only observed must not keep one that is enforced from being charged.
    private func charges(of principal: Principal?, _ input: borrowing Input, beside route: Route, in match: RouteMatch)
        throws(Stop) -> [RateCharge]
    {
        let share = route.requirements.enforcedShare
        let parts = match.parts
        var charges: [RateCharge] = []
        for part in parts where part.route.requirements.enforcedShare == share {
            for limit in part.route.requirements.rateLimits where holds(limit, for: principal, on: part.route) {
                var charge = try RateCharge(limit, of: part.route.name, runs: part.runs)
                if limit.key == .attestationKey, principal?.app?.claims.platform == .android,
                    case .facts(let facts) = try require(.facts, in: input)
                {
                    charge.attestationKey = facts[.attestationKey].first
                }
                charges.append(charge)
            }
        }
        if let caller = principal?.caller?.caller, let rate = caller.rateLimit,
            parts.filter({ !$0.route.isPublic }).map(\.route.requirements.enforcedShare).max() == share
        {
            charges.append(try RateCharge(RateLimit(key: .caller, rate: rate), of: caller.name, runs: match.runs))
        }
        return charges
    }

    private func holds(_ limit: RateLimit, for principal: Principal?, on route: Route) -> Bool {
        switch principal {
        case nil: return limit.key != .install && limit.key != .user && limit.tiers == nil
        case .app(let app): return limit.tiers?.contains(app.claims.tier) ?? true
        case .caller(let principal):
            let isForPhones = limit.tiers != nil || limit.key != .route && limit.key.value == nil
            guard route.isRule || !isForPhones || !principal.isPartnerWithRate else { return false }
            // A caller has no tier, so it counts as the least tier that the route admits.
            let least = route.requirements.tier
            return limit.tiers?.contains(tiers.names.contains(least) ? least : Tiers.debug) ?? true
        }
    }
}
