import Policy

/// What lets a request go on. Forwarding demands one, and only the authorizer can make one.
package struct Authorized {
    enum Status {
        case `public`
        case verified(Principal, stepUpUser: String?)
        /// Let through by observe mode or an outage rule. `proved` is whom it is known to be from all the same.
        case unverified(Failure, proved: Principal?)
    }

    let route: Route
    let status: Status

    fileprivate init(_ decision: Decision, proved: Principal?, on route: Route) throws(Failure) {
        self.route = route
        switch decision {
        case .allowPublic: status = .public
        case .allow(let principal, let stepUpUser): status = .verified(principal, stepUpUser: stepUpUser)
        case .allowUnverified(let failure): status = .unverified(failure, proved: proved)
        case .deny(let failure): throw failure
        }
    }

    /// The install that the request was proved to be from, whether or not that was enough for the route.
    var provedApp: AppPrincipal? {
        switch status {
        case .public: nil
        case .verified(let principal, _): principal.app
        case .unverified(_, let proved): proved?.app
        }
    }

    /// The reply may be meant for proven clients alone.
    var isProtected: Bool {
        switch status {
        case .public: false
        case .verified: true
        case .unverified: route.requirements.enforcedShare > 0
        }
    }

    var outcome: Outcome {
        switch status {
        case .public: .public
        case .verified: .verified
        case .unverified: .unverified
        }
    }
}

/// Checks a request's credentials, and has the judge decide on them.
package final class Authorizer {
    private let judge: Judge
    private let apps: AppAuthenticators
    private let resolver: LiveResolver

    package init(judge: Judge, apps: AppAuthenticators, resolver: LiveResolver) {
        self.judge = judge
        self.apps = apps
        self.resolver = resolver
    }

    /// Throws unless the request passes, or the route's mode or outage rule lets it go on.
    func authorize(_ context: RequestContext, on match: RouteMatch, _ record: inout RequestRecord) async throws(Failure)
        -> Authorized
    {
        let route = match.route
        let strictest = match.strictest
        guard !strictest.isPublic else { return try conclude(.allowPublic, on: route, &record) }
        let needs = CredentialNeeds(proof: strictest.requirements.proof, route: strictest)
        let authentication = await apps.presented(in: context)?.authenticate(context, for: needs, &record)
        var input = Judge.Input(authentication ?? .failed(.noCredentials), at: context.now)
        while true {
            switch judge.decide(input, on: match) {
            case .ask(let query):
                let answer = await resolver.answer(query, about: input.authentication.principal, context)
                input.add(answer, to: query)
            case .decided(let decision):
                return try conclude(decision, from: input, on: route, &record)
            }
        }
    }

    private func conclude(
        _ decision: Decision, from input: consuming Judge.Input? = nil, on route: Route, _ record: inout RequestRecord
    ) throws(Failure) -> Authorized {
        var proved: Principal?
        // A grant that is used up proves nothing.
        if case .proved(let principal) = input?.authentication, decision.failure?.code != .grantInvalid {
            proved = principal
        }
        record.input = input
        record.decision = decision
        record.principal = proved
        record.failure = decision.failure
        let request = try Authorized(decision, proved: proved, on: route)
        record.outcome = request.outcome
        return request
    }
}
