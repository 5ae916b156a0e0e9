import HTTP
import Policy

/// What lets a request go on. Forwarding demands one, and only the authorizer can make one.
package struct Authorized {
    enum Status {
        case `public`
        case verified(Principal, stepUpUser: String?)
        /// Let through by observe mode or an outage rule.
        case unverified(Failure)
    }

    let route: Route
    let status: Status
    /// The reply may be meant for proven clients alone.
    let isProtected: Bool
    /// The install that the request was proved to be from, whether or not that was enough for the route.
    let provedApp: AppPrincipal?
    /// The install that an outage let through. Its token holds, and the rest may be a replay.
    let unconfirmed: AppPrincipal?

    fileprivate init(_ decision: Decision, proved: Principal?, unconfirmed: AppPrincipal?, on route: Route)
        throws(Failure)
    {
        switch decision {
        case .allowPublic: (status, provedApp) = (.public, nil)
        case .allow(let principal, let stepUpUser):
            (status, provedApp) = (.verified(principal, stepUpUser: stepUpUser), principal.app)
        case .allowUnverified(let failure): (status, provedApp) = (.unverified(failure), proved?.app)
        case .deny(let failure): throw failure
        }
        if case .allow = decision {
            isProtected = true
        } else {
            isProtected = !route.isPublic && route.requirements.areEnforced()
        }
        self.route = route
        self.unconfirmed = unconfirmed
    }

    /// The install that the API is told of. The status says whether that was enough for the route.
    var identifiedApp: AppPrincipal? { provedApp ?? unconfirmed }

    var decision: Decision {
        switch status {
        case .public: .allowPublic
        case .verified(let principal, let stepUpUser): .allow(principal, stepUpUser: stepUpUser)
        case .unverified(let failure): .allowUnverified(failure)
        }
    }

    var outcome: Outcome {
        switch status {
        case .public: .public
        case .verified(.app, _): .verified
        case .verified(.caller, _): .caller
        case .unverified: .unverified
        }
    }
}

/// Checks a request's credentials, and has the judge decide on them.
package final class Authorizer {
    private let judge: Judge
    private let apps: AppAuthenticators
    private let callers: CallerAuthenticator
    private let graphQL: GraphQLInspector
    private let bodyMethods: BodyMethodInspector
    private let resolver: LiveResolver
    private let abuse: any AbuseWatch

    package init(
        judge: Judge, apps: AppAuthenticators, callers: CallerAuthenticator, graphQL: GraphQLInspector,
        bodyMethods: BodyMethodInspector, resolver: LiveResolver, abuse: any AbuseWatch
    ) {
        self.callers = callers
        self.graphQL = graphQL
        self.bodyMethods = bodyMethods
        self.judge = judge
        self.apps = apps
        self.resolver = resolver
        self.abuse = abuse
    }

    /// Whether the request's body bears on what it must satisfy.
    func readsBody(of context: RequestContext, on match: borrowing RouteMatch) -> Bool {
        match.graphQLRoute != nil || bodyMethods.mayMatter(context, on: match)
    }

    /// Adds the routes and rules that the body brings in. Gives an answer if the client must first send more.
    func readBody(of context: RequestContext, into match: inout RouteMatch, _ record: inout RequestRecord)
        async throws(Failure) -> Response?
    {
        if bodyMethods.mayMatter(context, on: match) { match = try await bodyMethods.inspect(context, on: match) }
        guard let route = match.graphQLRoute else { return nil }
        var operation = try await graphQL.read(context, on: route, countingRuns: match.countsRuns)
        if route.requirements.areEnforced(under: context.relaxation), let answer = operation.requestForDocument {
            // To another proxy, a 200 would mean that the request may pass.
            guard context.source != .client else { return answer }
            operation = .unreadable("a persisted id is unknown")
        }
        if case .unreadable(let why) = operation { record.note = "every GraphQL rule applies: \(why)" }
        record.operation = operation
        match.addRules(for: operation)
        return nil
    }

    /// Throws unless the request passes, or the route's mode or outage rule lets it go on.
    @inline(__always)
    func authorize(_ context: RequestContext, on match: consuming RouteMatch, _ record: inout RequestRecord)
        async throws(Failure) -> Authorized
    {
        let route = match.route
        let strictest = match.strictest
        guard !match.checksNothing else { return try conclude(.allowPublic, on: route, &record) }
        let authentication: Authentication
        if strictest.isPublic {
            authentication = .unexamined
        } else if let presented = apps.presented(in: context) {
            // A request with the gateway's own credentials is judged as an app, and never falls back to a caller.
            let needs = CredentialNeeds(proof: strictest.requirements.proof, route: strictest)
            authentication = await presented.authenticate(context, for: needs, &record)
            switch authentication {
            case .proved(.app(let app)): abuse.count(requestBy: app, context)
            // Its proof may have been used before, so it is not counted.
            case .unconfirmed(.app(let app), _): abuse.review(app.claims, at: context.now)
            default: break
            }
        } else if strictest.requirements.callers.isEmpty {
            authentication = .failed(.noCredentials)
        } else {
            authentication = await callers.authenticate(
                context, among: strictest.requirements.callers, cors: route.requirements.cors)
        }
        var input = Judge.Input(authentication, at: context.now)
        while true {
            switch judge.decide(input, on: match) {
            case .ask(let query):
                let answer =
                    if let known = context.answer(to: query) { known } else {
                        await resolver.answer(query, about: input.authentication.principal, context)
                    }
                input.add(answer, to: query)
            case .decided(let decision):
                guard let relaxation = context.relaxation, input.relaxation == nil, decision.failure != nil else {
                    return try conclude(decision, from: input, on: route, &record)
                }
                // The policy's own verdict is still counted, so that the console shows when the override can end.
                record.decision = decision
                input.relaxation = relaxation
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
        if input?.relaxation == nil {
            record.decision = decision
        } else if case .deny(let waived) = record.decision, !decision.isDenial {
            record.note = "the override lets it through despite \(waived.code.rawValue): \(waived.detail)"
        }
        record.input = input?.authentication.isUnexamined == true ? nil : input
        record.principal = proved
        record.failure = decision.failure
        var unconfirmed: AppPrincipal?
        if decision.failure != nil, case .unconfirmed(.app(let app), _) = record.input?.authentication {
            unconfirmed = AppPrincipal(app.claims, level: .token)
        }
        let request = try Authorized(decision, proved: proved, unconfirmed: unconfirmed, on: route)
        record.outcome = request.outcome
        return request
    }
}
