import Primitives

/// The one decision of a policy, for live traffic, the candidate, `explain` and `test` alike.
///
/// It does no I/O and reads no clock. What it needs and lacks, it asks for; the caller adds the answer to the input
/// and calls again.
package final class Judge: Sendable {
    /// Ends an evaluation early.
    enum Stop: Error, @unchecked Sendable {
        case ask(Query)
        case refuse(Failure)
    }

    /// What an evaluation may use up. Each is tried only once the one before it has passed on every route.
    private enum Spending: CaseIterable {
        case nothing, rates, ratesAndGrant
    }

    package let tiers: Tiers
    private let minVersions: [(app: String, platform: Platform, version: Version)]
    private let appNames: [String]
    private let unattestedApps: [String]
    /// By digest.
    private let credentials: [String: App.DebugCredential]
    private let credentialTerms: Set<String>

    package init(_ policy: Policy) {
        tiers = policy.tiers
        appNames = policy.apps.map(\.name)
        unattestedApps = policy.apps.filter(\.takesUnattested).map(\.name)
        let debug = policy.apps.flatMap(\.debug)
        credentials = Dictionary(debug.map { ($0.sha256.base64URL, $0) }) { first, _ in first }
        credentialTerms = Set(debug.map(\.terms))
        minVersions = policy.apps.flatMap { app in
            app.releases.compactMap { entry in entry.release.minVersion.map { (app.name, entry.platform, $0) } }
        }
    }

    // MARK: Requests

    package func decide(_ input: borrowing Input, on match: RouteMatch) -> Step {
        if let fault = match.fault { return applyMode(to: fault, input, on: match.route) }
        guard !match.isOneRoute else { return decide(input, on: match.route, in: match, spending: .ratesAndGrant) }
        var step = Step.decided(.allowPublic)
        for spending in Spending.allCases {
            step = decide(input, onEachOf: match, spending: spending)
            guard case .decided(let decision) = step, !decision.isDenial else { break }
        }
        return step
    }

    private func decide(_ input: borrowing Input, onEachOf match: RouteMatch, spending: Spending) -> Step {
        var joined = Decision.allowPublic
        for part in match.parts where !joined.isDenial {
            let step = decide(input, on: part.route, in: match, spending: spending)
            guard case .decided(let found) = step else { return step }
            let decision = found.explained(by: match, part: part.route)
            let isLenientReading = match.others.contains { $0 === part.route }
            joined = joined.stricter(or: isLenientReading ? decision.asLenientReading(by: part.route) : decision)
        }
        return .decided(joined)
    }

    private func decide(_ input: borrowing Input, on route: Route, in match: RouteMatch, spending: Spending) -> Step {
        guard !route.isPublic else {
            return spending == .nothing ? .decided(.allowPublic) : decideRates(input, onPublic: route, in: match)
        }
        if let step = decideBan(input, on: route) { return step }
        do {
            return .decided(try enforce(input, on: route, in: match, spending: spending))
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

    func applyMode(to failure: Failure, _ input: borrowing Input, on route: Route) -> Step {
        var isEnforced = route.requirements.areEnforced(under: input.relaxation) || failure.kind == .brokenRequest
        if isEnforced, route.requirements.isPartlyEnforced, failure.kind != .brokenRequest {
            guard let answer = input.answer(to: .clientAddress) else { return .ask(.clientAddress) }
            if case .address(let address) = answer { isEnforced = route.requirements.isEnforced(for: address) }
        }
        return .decided(isEnforced ? .deny(failure) : .allowUnverified(failure))
    }

    private func enforce(_ input: borrowing Input, on route: Route, in match: RouteMatch, spending: Spending)
        throws(Stop)
        -> Decision
    {
        switch input.authentication {
        case .failed(let failure):
            throw .refuse(failure)
        case .proved(let principal):
            let stepUpUser = try check(principal, input, on: route)
            do {
                if spending != .nothing { try chargeRates(of: principal, input, on: route, in: match) }
                // Last, because a frozen request that is told to retry cannot get another grant.
                if spending == .ratesAndGrant, principal.app?.grant != nil { _ = try require(.grantUse, in: input) }
            } catch {
                guard case .refuse(let failure) = error, OutageRule.failsOpen(failure, for: principal, on: route)
                else { throw error }
                return .allowUnverified(failure)
            }
            return .allow(principal, stepUpUser: stepUpUser)
        case .unconfirmed(let principal, let outage):
            do {
                _ = try check(principal, input, on: route)
                if spending != .nothing, OutageRule.leavesRateLimits(outage) {
                    try chargeRates(of: principal, input, on: route, in: match)
                }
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
            let forProof = try checkProof(of: app, input, on: route)
            try checkMethod(of: app, input, on: route)
            try checkInstall(app.claims, on: route)
            let forAge = try checkEvidenceAge(of: app.claims, input, on: route)
            // Signals first, so that nobody is asked for a second factor that would not get them in.
            let afterSignal =
                app.claims.standing.signals.isEmpty ? nil : try checkSignals(of: app.claims, input, on: route)
            let afterTier = try checkTier(of: app.claims, input, on: route)
            guard let owed = forProof ?? forAge else { return afterTier ?? afterSignal }
            guard case .stepUpUser(let passed?) = try require(.stepUp, in: input) else { throw .refuse(owed) }
            return passed
        case .caller(let principal):
            guard !route.requirements.callers.contains(where: { $0 === principal.caller }) else { return nil }
            throw .refuse(
                Failure(.callerInvalid, "route", "the route does not list the caller \(principal.caller.name)"))
        }
    }

    /// A proof or a grant covers the method, so nothing that it leaves out may make the API run another.
    private func checkMethod(of app: AppPrincipal, _ input: borrowing Input, on route: Route) throws(Stop) {
        let coverage: Coverage = app.grant != nil ? .target : app.level >= .signed ? .body : .method
        guard app.level >= .dpop || app.grant != nil, !route.requirements.allowsMethodOverride,
            case .flag(true) = try require(.methodOverride(outside: coverage), in: input)
        else { return }
        throw .refuse(
            Failure(
                .requestMismatch, "method_override", "expected no method override on a route without `method_override`")
        )
    }

    private func checkInstall(_ claims: InstallClaims, on route: Route) throws(Stop) {
        if let apps = route.requirements.apps, !apps.contains(claims.app) {
            let expected = apps.isEmpty ? "a caller" : "app " + apps.joined(separator: " or ")
            let reason = apps.isEmpty ? "callers_only" : "app"
            throw .refuse(Failure(.appNotAllowed, reason, "expected \(expected), saw \(claims.app)"))
        }
        // An install whose version is unknown passes.
        for least in minVersions where least.app == claims.app && least.platform == claims.platform {
            guard let version = claims.version.flatMap(Version.init), version.order(to: least.version) < 0 else {
                continue
            }
            throw .refuse(
                Failure(.upgradeRequired, "min_version", "expected version \(least.version) or later, saw \(version)"))
        }

    }

    /// The answer to a query without which the request cannot pass.
    func require(_ query: Query, in input: borrowing Input) throws(Stop) -> Answer {
        guard let answer = input.answer(to: query) else { throw .ask(query) }
        if case .failed(let failure) = answer { throw .refuse(failure) }
        return answer
    }

    // MARK: Installs

    package func hasApp(_ name: String) -> Bool { appNames.contains(name) }

    package func credential(in facts: Facts) -> App.DebugCredential? { facts.credential.flatMap { credentials[$0] } }

    /// The best tier whose conditions the facts meet, or that an exception or a debug credential names.
    package func tier(for facts: Facts, on platform: Platform, of app: String) throws(Failure) -> String {
        if platform == .debug, let named = credential(in: facts)?.tier {
            return facts.exception.flatMap { tiers.tier($0.tier, reaches: named) ? $0.tier : nil } ?? named
        }
        if let tier = tiers.tier(for: facts, on: platform) { return tier }
        // Weak evidence must not fare worse than none.
        if unattestedApps.contains(app) { return Tiers.unproven }
        if tiers.lacksOnlyVerdict(facts, for: Tiers.unproven) { throw .verdictPending(facts) }
        let lowest = tiers.all.last { $0.unmetConditions(of: facts, on: platform) != nil } ?? tiers.all.last
        let why = tiers.why(not: lowest?.name ?? "", for: facts, on: platform)
        throw Failure(.tierInsufficient, why.reason, "expected some tier, saw none (\(why.detail))", remedy: why.remedy)
            .explained(by: facts, on: platform)
    }

    /// Whether the first facts give a better tier than the second.
    package func facts(_ first: Facts, rankAbove second: Facts, on platform: Platform) -> Bool {
        guard let better = tiers.tier(for: first, on: platform) else { return false }
        return tiers.tier(for: second, on: platform).map { !tiers.tier($0, reaches: better) } ?? true
    }

    /// Throws for a token whose app, tier or debug credential this policy does not have.
    package func checkKnown(_ claims: InstallClaims) throws(Failure) {
        guard hasApp(claims.app) else {
            throw Failure(.tokenInvalid, "app_removed", "the policy no longer has the app \(claims.app)")
        }
        guard claims.platform != .unattested || unattestedApps.contains(claims.app) else {
            throw Failure(.tokenInvalid, "app_removed", "\(claims.app) no longer takes installs without evidence")
        }
        guard tiers.names.contains(claims.tier) else {
            throw Failure(.tokenExpired, "tier_removed", "the policy no longer has the tier \(claims.tier)")
        }
        if let terms = claims.credentialTerms, !credentialTerms.contains(terms) {
            throw Failure(.tokenExpired, "credential_changed", "its debug credential has changed, or left the policy")
        }
    }
}

extension Decision {

    /// A client that can cure a failure is told how. For any other, the path is what is wrong.
    fileprivate func asLenientReading(by route: Route) -> Decision {
        guard case .deny(let failure) = self, failure.code == .credentialsMissing || failure.code.answer.action == .stop
        else { return self }
        let detail = "read leniently it selects \(route.name), which refuses it: \(failure.detail)"
        return .deny(Failure(.pathAmbiguous, "readings_differ", detail))
    }

    fileprivate func stricter(or other: Decision) -> Decision {
        switch (self, other) {
        case (_, .deny), (.allowPublic, _), (.allow, .allowUnverified), (.allow(_, nil), .allow): return other
        default: return self
        }
    }
}
