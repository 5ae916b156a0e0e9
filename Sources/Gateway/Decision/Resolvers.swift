import Policy
import Primitives
import Store

/// Answers those of the judge's queries that only read.
package final class ReadOnlyResolver {
    fileprivate let installs: InstallRepository
    private let classifier: Classifier

    package init(installs: InstallRepository, classifier: Classifier) {
        self.installs = installs
        self.classifier = classifier
    }

    /// Nil for any other query.
    package func answer(_ query: Judge.Query, about principal: Principal?, at now: Timestamp) async -> Judge.Answer? {
        guard let claims = principal?.app?.claims else { return nil }
        do throws(Failure) {
            switch query {
            case .stepUp: return .stepUpUser(try await installs.stepUpUser(of: claims.id, at: now))
            case .facts: return .facts(try await classifier.facts(of: claims, at: now))
            case .signIn, .rateLimit, .grantUse, .clientAddress, .methodOverride: return nil
            }
        } catch { return .failed(error) }
    }
}

/// Answers the judge's queries for live traffic. It alone charges rates and grants.
package final class LiveResolver {
    private let reads: ReadOnlyResolver
    private let rates: RateLimiter
    private let grants: Grants

    package init(reads: ReadOnlyResolver, rates: RateLimiter, grants: Grants) {
        self.reads = reads
        self.rates = rates
        self.grants = grants
    }

    /// For the queries that the request itself does not answer.
    func answer(_ query: Judge.Query, about principal: Principal?, _ context: RequestContext) async -> Judge.Answer {
        do throws(Failure) {
            switch (query, principal) {
            case (.rateLimit(let scope, let rate, _), let principal?):
                try await rates.charge(bucket(of: principal, in: scope), at: rate, reason: scope.reason)
                return .charged
            case (.signIn, .app(let app)):
                // Only the gateway's own proxy sees whom the reply names.
                guard context.source == .client else { return .flag(false) }
                return .flag(try await reads.installs.takesSignIn(context.request, on: app.claims.id))
            case (.grantUse, .app(let app)):
                guard let grant = app.grant else { break }
                try await grants.use(grant, at: context.now)
                return .charged
            default:
                if let answer = await reads.answer(query, about: principal, at: context.now) { return answer }
            }
            throw Failure(.internalError, "internal", "nothing answers the query \(query)")
        } catch { return .failed(error) }
    }

    private func bucket(of principal: Principal, in scope: Judge.RateScope) async throws(Failure) -> StoreKey.RateBucket
    {
        switch scope {
        case .caller(let name): return .caller(name, client: principal.caller?.client ?? "")
        case .route(let route): return .route(route, client: principal.rateKey)
        case .user(let route):
            // Whoever has no user yet is held to a user's rate alone.
            if let app = principal.app, let user = try await reads.installs.latestUser(of: app.claims.id) {
                return .user(user, route: route)
            }
            return .route(route, client: "unnamed:" + principal.rateKey)
        }
    }
}

extension Principal {
    fileprivate var rateKey: String {
        switch self {
        case .app(let app): app.claims.id
        case .caller(let principal): principal.caller.name + ":" + StoreKey.digest(principal.client)
        }
    }
}

extension Judge.RateScope {
    fileprivate var reason: String {
        switch self {
        case .route: "route"
        case .user: "user"
        case .caller: "caller"
        }
    }
}

extension RequestContext {
    /// For the queries that the request itself answers.
    package func answer(to query: Judge.Query) -> Judge.Answer? {
        switch query {
        case .clientAddress: .address(apparentClient)
        case .methodOverride(let coverage): .flag(overridesMethod(outside: coverage))
        case .stepUp, .signIn, .facts, .rateLimit, .grantUse: nil
        }
    }
}
