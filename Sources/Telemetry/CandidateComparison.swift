import Gateway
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
    private let counters: Counters
    private let versions: VersionLabels
    private let stats: StatsCollector?
    private let loop: EventLoop
    private var inFlight: Int = 0

    package init(
        _ candidate: Policy, apps: AppAuthenticators, callers: CallerAuthenticator, reads: ReadOnlyResolver,
        counters: Counters,
        versions: VersionLabels, stats: StatsCollector?, on loop: EventLoop
    ) {
        revision = candidate.revision
        self.stats = stats
        routes = candidate.routes
        judge = Judge(candidate)
        self.apps = apps
        self.callers = callers
        self.reads = reads
        self.counters = counters
        self.versions = versions
        self.loop = loop
    }

    package func take(_ record: RequestRecord, of context: RequestContext) {
        // No route table has a say in the gateway's own endpoints, or in a request that was never admitted.
        guard let live = record.decision else { return }
        guard inFlight < Self.maximumInFlight else { return counters.count(.candidateSkipped) }
        inFlight += 1
        loop.spawn { [self] in
            await compare(live, record, context)
            inFlight -= 1
        }
    }

    private func compare(_ live: Decision, _ record: RequestRecord, _ context: RequestContext) async {
        var name = record.route?.name ?? ""
        let decision: Decision?
        do {
            let match = try routes.match(context)
            name = match.route.name
            decision = await decide(on: match, record, context)
        } catch { decision = .deny(error) }
        counters.count(.candidateRequests, name)
        stats?.take(decision, by: revision, record, of: context)
        guard Verdict(decision) != Verdict(live) || decision?.failure?.code != live.failure?.code else { return }
        let cause = decision.flatMap { $0.failure ?? live.failure }
        counters.count(
            .candidateDifferences, name, record.claims?.platform.rawValue ?? "", versions.label(for: record.claims),
            Verdict(live).rawValue, Verdict(decision).rawValue, cause?.code.rawValue ?? "", cause?.reason ?? "")
    }

    /// Nil when it cannot be known.
    private func decide(on match: RouteMatch, _ record: RequestRecord, _ context: RequestContext) async -> Decision? {
        var match = match
        if match.graphQLRoute != nil {
            guard let operation = record.operation else { return nil }
            match.addRules(for: operation)
        }
        guard !match.strictest.isPublic else { return .allowPublic }
        guard let authentication = await authentication(on: match.strictest, record, context) else { return nil }
        var input = Judge.Input(authentication, at: context.now)
        return await judge.decide(&input, on: match) { query in
            if let known = record.input?.answer(to: query) ?? context.answer(to: query) { return known }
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
        if judge.tiers != context.snapshot.judge.tiers {
            guard let answer = await read(.facts, about: principal, at: context.now) else { return nil }
            if case .failed(let failure) = answer { throw failure }
            guard case .facts(let facts) = answer else { return nil }
            app.claims = app.claims.with(tier: try judge.tier(for: facts, on: app.claims.platform))
        }
        try judge.checkKnown(app.claims)
        return .app(app)
    }
}
