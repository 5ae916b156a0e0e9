import Policy
import Primitives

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
            case .rateLimit, .grantUse, .clientAddress, .methodOverride: return nil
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
            case (.rateLimit(.caller(let name), let rate), _):
                try await rates.charge(.caller(name), at: rate, reason: "caller")
                return .charged
            case (.rateLimit(.route(let route, _), let rate), .app(let app)):
                try await rates.charge(.route(route, install: app.claims.id), at: rate, reason: "route")
                return .charged
            case (.rateLimit(.user(let route), let rate), .app(let app)):
                guard let user = try await reads.installs.latestUser(of: app.claims.id) else { return .charged }
                try await rates.charge(.user(user, route: route), at: rate, reason: "user")
                return .charged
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
}

extension RequestContext {
    /// For the queries that the request itself answers.
    package func answer(to query: Judge.Query) -> Judge.Answer? {
        switch query {
        case .clientAddress: .address(client)
        case .methodOverride: .flag(request.overridesMethodByHeader)
        case .stepUp, .facts, .rateLimit, .grantUse: nil
        }
    }
}
