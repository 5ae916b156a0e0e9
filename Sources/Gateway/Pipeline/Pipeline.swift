import HTTP
import Net
import Policy
import Primitives

/// What lets a request go on. Forwarding demands one, and only `admit` makes one.
struct Admission {
    enum Standing {
        case `public`
        case verified(Identity, stepUpUser: String?)
        /// Let through by observe mode or an outage rule.
        case unverified(Refusal)
    }

    let route: Route
    let standing: Standing

    fileprivate init(_ visit: borrowing Visit, _ route: Route, _ standing: Standing) {
        self.route = route
        self.standing = standing
        visit.wasAdmitted = true
        switch standing {
        case .public: visit.outcome = .public
        case .verified: visit.outcome = .verified
        case .unverified(let refusal):
            visit.outcome = .unverified
            visit.refusal = refusal
        }
    }
}

extension Worker: HTTPHandler {
    /// The life of a request: match, verify, judge, forward, record.
    func handle(_ exchange: any Exchange) async {
        let visit = begin(exchange)
        do {
            try takeSeat(visit)
            defer { services.requests.release() }
            if let answer = try await answerEndpoint(visit) ?? answerPreflight(visit) {
                await send(answer, for: visit, as: visit.refusal == nil ? .answered : .refused)
            } else {
                try await forward(visit, admit(visit, to: match(visit)))
            }
        } catch {
            await refuse(visit, Refusal(error))
        }
        record(visit)
    }

    func reject(_ exchange: any Exchange, for fault: HTTPFault) async {
        let visit = begin(exchange)
        await refuse(visit, Refusal(fault))
        record(visit)
    }

    func takeSeat(_ visit: Visit) throws {
        let limit = visit.configuration.policy.limits.requests
        guard services.requests.acquire(limit: limit) else {
            throw Refusal(.overloaded, "requests", "expected at most \(limit) requests in flight")
        }
    }

    func match(_ visit: Visit) throws -> Route {
        do {
            let route = try visit.configuration.policy.routes.route(for: visit.request)
            visit.route = route
            return route
        } catch {
            visit.judgement = error
            throw error
        }
    }

    /// Verifies and judges. Throws unless the request passes, or the route's mode or outage rule lets it go on.
    func admit(_ visit: Visit, to route: Route) async throws -> Admission {
        guard route.requirements.proof != .none else { return Admission(visit, route, .public) }
        var unproved: Identity?
        do {
            let claim = try await checkCredentials(of: visit, demands: route.requirements)
            unproved = claim.unproved
            let identity = try await claim.establish()
            visit.identity = identity
            let stepUpUser = try await judge(identity, by: route.requirements, visit)
            try await limitRate(of: identity, on: route)
            try await identity.spendGrant?()
            return Admission(visit, route, .verified(identity, stepUpUser: stepUpUser))
        } catch {
            return Admission(
                visit, route, .unverified(try await excuse(Refusal(error), claimed: unproved, on: route, visit)))
        }
    }

    /// Gives the refusal back if the request may go on in spite of it, and throws it otherwise.
    private func excuse(_ refusal: Refusal, claimed: Identity?, on route: Route, _ visit: Visit) async throws -> Refusal
    {
        var refusal = refusal
        defer { visit.judgement = refusal }
        // A grant that is used up proves nothing.
        if refusal.code == .grantInvalid { visit.identity = nil }
        if refusal.isOutage, let unproved = visit.identity ?? claimed {
            do {
                // An outage excuses only the checks that it prevents.
                _ = try await judge(unproved, by: route.requirements, visit)
                if refusal.code == .vendorUnavailable { try await limitRate(of: unproved, on: route) }
                if route.requirements.forwardsOnOutage, !unproved.isByGrant { return refusal }
            } catch {
                // Fresh evidence might have raised the tier, and an outage is never a verdict.
                if case let other = Refusal(error), unproved.level < .attested || other.code == .rateLimited {
                    refusal = other
                }
            }
        }
        guard !refusal.isBrokenRequest, !route.requirements.isEnforced(for: visit.client) else { throw refusal }
        return refusal
    }

    func refuse(_ visit: Visit, _ refusal: Refusal) async {
        visit.refusal = refusal
        let isGRPC = visit.request.headers["content-type"]?.startsIgnoringCase(with: "application/grpc") == true
        await send(refusal.response(requestID: visit.id, asGRPC: isGRPC), for: visit, as: .refused)
    }

    func send(_ response: Response, for visit: Visit, as outcome: Outcome) async {
        var response = response
        visit.outcome = outcome
        visit.status = response.status
        visit.route?.requirements.cors?.decorate(&response.headers, for: visit.request)
        response.headers.add("Date", httpDate(at: visit.now))
        await visit.exchange.send(response)
    }
}

extension RouteTable {
    /// The route that every reading of the request selects.
    package func route(for request: RequestHead) throws(Refusal) -> Route {
        let overrides = request.headers.values(named: { $0.isMethodOverride }).flatMap { $0.text.pieces(",") }
        switch match(method: request.method, overrides: overrides, host: request.host, path: request.path) {
        case .route(let route): return route
        case .ambiguous(let why): throw Refusal(.pathAmbiguous, "readings_differ", why)
        case .none: throw Refusal(.noRoute, "no_route", "expected a method, host and path that some route matches")
        }
    }
}
