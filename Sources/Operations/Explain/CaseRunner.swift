import Gateway
import GraphQL
import HTTP
import Policy
import Primitives

/// Puts a case before the router and the judge of live traffic. The case itself answers the judge's queries.
package struct CaseRunner {
    /// What became of a case's request.
    private struct Result {
        var decision: Decision
        var route: Route?
        var tier: String?
    }

    private let policy: Policy
    private let judge: Judge
    private let persisted: PersistedOperations
    private let now: Timestamp

    package init(_ policy: Policy, persisted: PersistedOperations, at now: Timestamp) {
        self.policy = policy
        self.persisted = persisted
        self.now = now
        judge = Judge(policy)
    }

    /// How the decision differs from what the case expects. Nil if it does not.
    package func mismatch(in test: PolicyCase) async -> String? {
        guard let result = await run(test) else {
            return "the route is enforced for a share of client addresses; give the case an `address`"
        }
        let route = result.route?.name ?? "none"
        guard test.expectation.isMet(by: result.decision),
            test.reason.map({ $0 == result.decision.failure?.code }) ?? true
        else {
            let expected = test.expectation.word + (test.reason.map { " for \($0.rawValue)" } ?? "")
            let place = result.route.map { " on the route \($0.name) (\($0.position))" } ?? ""
            let detail = result.decision.failure.map { ": \($0.detail)" } ?? ""
            return "expected \(expected), got \(result.decision.summary)\(place)\(detail)"
        }
        if let expected = test.route, expected != route { return "expected the route \(expected), got \(route)" }
        if let expected = test.tier, expected != result.tier {
            return "expected the tier \(expected), got \(result.tier ?? "none")"
        }
        return nil
    }

    /// Nil if the decision hangs on an address that the case does not give.
    private func run(_ test: PolicyCase) async -> Result? {
        var tier: String?
        if case .install(let install) = test.client {
            tier = try? judge.tier(for: install.facts, on: install.platform, of: install.app)
        }
        let request = Self.request(of: test)
        if test.preflight != nil, let (route, refusal) = policy.routes.preflight(request) {
            return Result(decision: refusal.map(Decision.deny) ?? .allowPublic, route: route)
        }
        let match: RouteMatch
        do { match = try self.match(request, body: test.body) } catch {
            return Result(decision: .deny(error), tier: tier)
        }
        let authentication = authentication(of: test, on: match.strictest)
        var resolver = CaseResolver(test, as: request)
        var decision: Decision?
        for _ in 0..<test.repeats {
            var input = Judge.Input(authentication, at: now)
            decision = await judge.decide(&input, on: match) { resolver.answer($0) }
        }
        return decision.map { Result(decision: $0, route: match.route, tier: tier) }
    }

    private static func request(of test: PolicyCase) -> RequestHead {
        var request = RequestHead(method: test.preflight == nil ? test.method : "OPTIONS", target: test.target.slice)
        request.headers.add("Host", test.host)
        if !test.body.isEmpty { request.headers.add("Content-Type", "application/json") }
        if let origin = test.preflight {
            request.headers.add("Origin", origin)
            request.headers.add("Access-Control-Request-Method", test.method)
        }
        return request
    }

    private func match(_ request: RequestHead, body: Bytes) throws(Failure) -> RouteMatch {
        var match = try policy.routes.match(request, body: body)
        if let route = match.graphQLRoute {
            let operation = GraphQLRequest.read(request, body: body, persisted: persisted.documents(of: route))
            match.addRules(for: operation)
        }
        return match
    }

    private func authentication(of test: PolicyCase, on route: Route) -> Authentication {
        switch test.client {
        case .install(let install):
            do { return .proved(.app(try principal(of: install, on: route))) } catch { return .failed(error) }
        case .caller(let caller): return Self.authentication(of: caller, from: test.address, on: route)
        case .stranger: return Self.authentication(of: nil, from: test.address, on: route)
        }
    }

    private func principal(of install: PolicyCase.Install, on route: Route) throws(Failure) -> AppPrincipal {
        if !install.bringsGrant { try policy.checkCanVerify(route.requirements.proof) }
        if let credential = judge.credential(in: install.facts), credential.expires <= now {
            throw Failure(.evidenceInvalid, "credential_expired", "the credential \(credential.name) has expired")
        }
        let best: ProofLevel = install.facts.canRenewEvidence(on: install.platform) ? .attested : .signed
        let level = install.bringsGrant ? .token : min(best, install.proof ?? max(route.requirements.proof, .token))
        let claims = InstallClaims(
            id: "case", app: install.app, platform: install.platform,
            tier: try judge.tier(for: install.facts, on: install.platform, of: install.app),
            attestedAt: level == .attested ? now : now - install.attestationAge, version: install.facts.appVersion,
            isWithoutVerdict: false, statedAt: now, facts: install.facts)
        claims.standing.signals = install.signals.intersection(policy.signals.enabled)
        let grant = GrantTerms(name: "case", uses: .max, issued: now, expires: now, installEnrolledAt: now)
        return AppPrincipal(
            claims, level: level, hasUnreadEvidence: claims.isVerdictPending, grant: install.bringsGrant ? grant : nil)
    }

    /// What `CallerAuthenticator` finds when the credentials are good for this caller, and for no other.
    private static func authentication(of caller: Caller?, from address: IPAddress?, on route: Route) -> Authentication
    {
        let presented = Set(caller?.conditions.compactMap(\.credentialPlace) ?? [])
        var isRefused = false
        for listed in route.requirements.callers {
            let holds = listed.conditions.allSatisfy { condition in
                guard case .addresses(let ranges) = condition, let address else { return listed === caller }
                return ranges.contains { $0.contains(address) }
            }
            if holds { return .proved(.caller(CallerPrincipal(listed, subject: nil))) }
            if !presented.isDisjoint(with: listed.conditions.compactMap(\.credentialPlace)) { isRefused = true }
        }
        return .failed(
            isRefused ? Failure(.callerInvalid, "case", "no caller that the route lists holds") : .noCredentials)
    }
}

/// Answers the judge's queries from a case, and counts rates over its repeats.
private struct CaseResolver {
    private let address: IPAddress?
    private var install: PolicyCase.Install?
    private let request: RequestHead
    private let body: Bytes
    private var taken: [String: Int] = [:]

    init(_ test: PolicyCase, as request: RequestHead) {
        self.request = request
        body = test.body
        address = test.address
        if case .install(let install) = test.client { self.install = install }
    }

    mutating func answer(_ query: Judge.Query) -> Judge.Answer? {
        switch query {
        case .stepUp: .stepUpUser(install?.hasSteppedUp == true ? "case" : nil)
        case .facts: .facts(install?.facts ?? Facts())
        case .rateLimit(let charges): draw(charges)
        case .grantUse: .charged
        case .clientAddress: address.map(Judge.Answer.address)
        case .methodOverride, .signIn: .flag(false)
        }
    }

    /// The repeats are sent at once, so each is still in flight and counts.
    private mutating func draw(_ charges: [RateCharge]) -> Judge.Answer {
        for wanted in charges.compactMap(\.key.value) {
            do { _ = try CountedValue(wanted, in: request, body: body) } catch { return .failed(error) }
        }
        func name(_ charge: RateCharge) -> String { "\(charge.key) \(charge.owner)\(charge.label)" }
        let spent = charges.filter { taken[name($0), default: 0] + $0.runs > $0.rate.count }
        guard spent.isEmpty else { return .exceeded(spent.map { ($0, $0.rate.period) }) }
        for charge in charges { taken[name(charge), default: 0] += charge.runs }
        return .charged
    }
}

extension Caller.Condition {
    /// Where its credential travels, and so where another caller's is taken for a wrong one.
    fileprivate var credentialPlace: String? {
        if case .clientCertificate = self { return "a certificate" }
        if case .jwt(let rule) = self, case .cookie(let name) = rule.location { return "the cookie " + name }
        return header?.lowercased()
    }
}

extension PolicyCase.Expectation {
    fileprivate var word: String {
        switch self {
        case .allowed(let status): status?.rawValue ?? "allowed"
        case .refused(let code): code.rawValue
        }
    }

    fileprivate func isMet(by decision: Decision) -> Bool {
        switch self {
        case .allowed(let status): decision.status != nil && decision.status == status ?? decision.status
        case .refused(let code): decision.status == nil && decision.failure?.code == code
        }
    }
}

extension Decision {
    /// Nil for a refusal.
    fileprivate var status: PolicyCase.Status? {
        switch self {
        case .allowPublic: .public
        case .allow(.app, _): .verified
        case .allow(.caller, _): .caller
        case .allowUnverified: .unverified
        case .deny: nil
        }
    }

    fileprivate var summary: String {
        let code = failure?.code.rawValue
        guard let status else { return code ?? "" }
        return "allowed as \(status.rawValue)" + (code.map { " for \($0)" } ?? "")
    }
}
