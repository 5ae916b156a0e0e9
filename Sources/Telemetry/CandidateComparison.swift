import Gateway
import HTTP
import Net
import Policy
import Primitives

/// Lets the candidate policy judge each finished request from what the live one verified. It consumes nothing.
package final class CandidateComparison: TelemetrySink {
    private static let maximumInFlight: Int = 1000

    /// A decision as the metric names it.
    private enum Verdict: String {
        case allow, refuse
        /// Refused if enforced.
        case observe
        /// Hangs on something that the live policy did not check.
        case unchecked

        init(_ decision: Decision?) {
            switch decision {
            case .allowPublic, .allow: self = .allow
            case .allowUnverified: self = .observe
            case .deny: self = .refuse
            case nil: self = .unchecked
            }
        }
    }

    private let revision: String
    private let routes: RouteTable
    private let judge: Judge
    private let apps: AppAuthenticators
    /// The candidate's own. Checking a caller consumes nothing, so it is simply done again.
    private let callers: CallerAuthenticator
    private let reads: ReadOnlyResolver
    private let identities: CandidateIdentities
    private let counters: Counters
    private let versions: VersionLabels
    private let stats: StatsCollector?
    private let loop: EventLoop
    private var inFlight: Int = 0

    package init(
        _ candidate: Policy, apps: AppAuthenticators, callers: CallerAuthenticator, reads: ReadOnlyResolver,
        installs: InstallRepository, counters: Counters, versions: VersionLabels, stats: StatsCollector?,
        on loop: EventLoop
    ) {
        revision = candidate.revision
        self.stats = stats
        routes = candidate.routes
        judge = Judge(candidate)
        self.apps = apps
        self.callers = callers
        self.reads = reads
        identities = CandidateIdentities(candidate, installs: installs)
        self.counters = counters
        self.versions = versions
        self.loop = loop
    }

    package func take(_ record: RequestRecord, of context: RequestContext) {
        guard record.endpoint == nil else { return }
        if context.isPreflight, comparePreflight(record, context) { return }
        // No route table has a say in a request that was never admitted.
        guard let live = record.decision else { return }
        guard inFlight < Self.maximumInFlight else {
            counters.count(.candidateSkipped)
            return count(nil, on: try? routes.match(context), record, context)
        }
        inFlight += 1
        loop.spawn { [self] in
            await compare(live, record, context)
            inFlight -= 1
        }
    }

    /// Notes a preflight that the candidate would refuse. True if it would answer it, and so ask no route.
    private func comparePreflight(_ record: RequestRecord, _ context: RequestContext) -> Bool {
        let answer = routes.preflight(context.request)
        let route = answer?.route ?? (try? routes.match(context.request).route)
        let isRefused = answer.map { $0.refusal != nil } ?? (route?.isPublic != true)
        if isRefused, record.outcome == .answered || context.isPreflightOfAnApp,
            let name = (route ?? record.route)?.name
        {
            stats?.takeRefusedPreflight(on: name, by: revision, of: context)
        }
        return answer != nil
    }

    private func count(_ decision: Decision?, on match: RouteMatch?, _ record: RequestRecord, _ context: RequestContext)
    {
        var client = CountedClient(of: record, context)
        // The live route did not look at an app's credentials, and the candidate would not let them pass unseen.
        if record.input == nil, Verdict(decision) != .allow, apps.presented(in: context) != nil {
            client = .claimed(in: context) ?? CountedClient(addressOf: context, isInstall: true)
        }
        stats?.take(decision, by: revision, on: match, from: client, record, of: context)
    }

    /// Counts an install as locked out if curing this refusal would not get it in.
    private func forecast(
        after failure: Failure, on match: RouteMatch, _ record: RequestRecord, _ context: RequestContext
    )
        async
    {
        guard let stats, let claims = record.claims,
            Forecast.isNeeded(after: failure, isGraphQL: record.operation != nil)
        else { return }
        var outlook = Forecast.Outlook.unknown
        do throws(Failure) {
            if let judged = try await reclassified(.app(AppPrincipal(claims, level: .signed)), context)?.app {
                outlook = await Forecast(judge: judge, reads: reads).outlook(of: judged.claims, on: match, context)
            }
        } catch { outlook = error.isLasting ? .lockedOut(error) : .recovers }
        stats.take(outlook, by: revision, on: match, record, of: context)
    }

    private func compare(_ live: Decision, _ record: RequestRecord, _ context: RequestContext) async {
        var match: RouteMatch?
        let decision: Decision?
        do {
            var found = try routes.match(context)
            if found.graphQLRoute != nil, let operation = record.operation { found.addRules(for: operation) }
            match = found
            decision = await decide(on: found, record, context)
        } catch { decision = .deny(error) }
        count(decision, on: match, record, context)
        if let match, let failure = decision?.failure { await forecast(after: failure, on: match, record, context) }
        let name = (match?.route ?? record.route)?.name ?? ""
        counters.count(.candidateRequests, name)
        guard Verdict(decision) != Verdict(live) || decision?.failure?.code != live.failure?.code else { return }
        let cause = decision.flatMap { $0.failure ?? live.failure }
        counters.count(
            .candidateDifferences, name, record.claims?.platform.rawValue ?? "", versions.label(for: record.claims),
            Verdict(live).rawValue, Verdict(decision).rawValue, cause?.code.rawValue ?? "", cause?.reason ?? "")
    }

    /// Nil when it cannot be known.
    private func decide(on match: RouteMatch, _ record: RequestRecord, _ context: RequestContext) async -> Decision? {
        guard match.graphQLRoute == nil || record.operation != nil else { return nil }
        guard !match.checksNothing else { return .allowPublic }
        guard let authentication = await authentication(on: match.strictest, record, context) else { return nil }
        var input = Judge.Input(authentication, at: context.now)
        return await judge.decide(&input, on: match) { query in
            if let known = record.input?.answer(to: query) ?? context.knownAnswer(to: query) { return known }
            return await read(query, about: authentication.principal, at: context.now)
        }
    }

    /// A read that fails only now says nothing about the request.
    private func read(_ query: Judge.Query, about principal: Principal?, at now: Timestamp) async -> Judge.Answer? {
        let answer = await reads.answer(query, about: principal, at: now)
        if case .failed(let failure) = answer, failure.kind == .outage { return nil }
        return answer
    }

    /// What the credentials would have come to under the candidate.
    private func authentication(on route: Route, _ record: RequestRecord, _ context: RequestContext) async
        -> Authentication?
    {
        guard !route.isPublic else { return .unexamined }
        guard apps.presented(in: context) != nil else {
            return await callers.authenticate(context, among: route.requirements.callers, cors: route.requirements.cors)
        }
        do throws(Failure) {
            switch record.input?.authentication {
            case nil:
                return nil
            case .failed(let failure):
                // Failed credentials fail on any route, unless the live route turned them away unchecked.
                return failure.code == .grantNotAllowed && route.requirements.grants != nil ? nil : .failed(failure)
            case .proved(let principal):
                return try await reclassified(principal, context).map(Authentication.proved)
            case .unconfirmed(let principal, let outage):
                return try await reclassified(principal, context).map { .unconfirmed($0, outage: outage) }
            }
        } catch { return .failed(error) }
    }

    /// The principal with the tier that the candidate would have given it.
    private func reclassified(_ principal: Principal, _ context: RequestContext) async throws(Failure) -> Principal? {
        guard var app = principal.app else { return principal }
        guard try await identities.confirm(app.claims, context) else { return nil }
        if judge.tiers != context.snapshot.judge.tiers || app.claims.tier == Tiers.unproven
            || app.claims.platform == .debug
        {
            guard let answer = await read(.facts, about: principal, at: context.now) else { return nil }
            if case .failed(let failure) = answer { throw failure }
            guard case .facts(let facts) = answer else { return nil }
            let tier = try judge.tier(for: facts, on: app.claims.platform, of: app.claims.app)
            app = app.with(app.claims.with(tier: tier))
            app.claims.credentialTerms = nil
        }
        try judge.checkKnown(app.claims)
        return .app(app)
    }
}
