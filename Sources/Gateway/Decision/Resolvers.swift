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
    private let rates: RateResolver
    private let grants: Grants

    package init(reads: ReadOnlyResolver, rates: RateResolver, grants: Grants) {
        self.reads = reads
        self.rates = rates
        self.grants = grants
    }

    /// For the queries that the request itself does not answer.
    func answer(_ query: Judge.Query, about principal: Principal?, _ context: RequestContext) async -> Judge.Answer {
        do throws(Failure) {
            switch (query, principal) {
            case (.rateLimit(let charges), _): return try await rates.draw(charges, of: principal, context)
            case (.signIn, .app(let app)):
                // Only the gateway's own proxy sees whom the reply names.
                guard context.source == .client else { return .flag(false) }
                return .flag(try await reads.installs.takesSignIn(context.request, on: app.claims.id))
            case (.grantUse, .app(let app)):
                guard let grant = app.grant else { break }
                try await grants.use(grant, at: context.now)
                return .charged
            default:
                guard let answer = await reads.answer(query, about: principal, at: context.now) else { break }
                if case .stepUpUser(let user?) = answer { context.user = user }
                return answer
            }
            throw Failure(.internalError, "internal", "nothing answers the query \(query)")
        } catch { return .failed(error) }
    }

}

extension RequestContext {
    /// What the rates that it was charged say of these, for another policy. Nil if that does not decide it.
    package func knownAnswer(to query: Judge.Query) -> Judge.Answer? {
        if case .rateLimit(let charges) = query { rates?.answer(to: charges) } else { answer(to: query) }
    }

    /// For the queries that the request itself answers.
    package func answer(to query: Judge.Query) -> Judge.Answer? {
        switch query {
        case .clientAddress: .address(apparentClient)
        case .methodOverride(let coverage): .flag(overridesMethod(outside: coverage))
        case .stepUp, .signIn, .facts, .rateLimit, .grantUse: nil
        }
    }
}
