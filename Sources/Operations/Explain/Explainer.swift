import Gateway
import Policy
import Primitives

/// Says what a route would do with a stored install, taking its proof for good and charging nothing.
package struct Explainer {
    private let judge: Judge
    private let installs: InstallRepository
    private let classifier: Classifier

    package init(judge: Judge, installs: InstallRepository, classifier: Classifier) {
        self.judge = judge
        self.installs = installs
        self.classifier = classifier
    }

    /// What enforcing the route would refuse the install with, from its next renewal on. Nil if it passes.
    package func failure(ofInstall id: String, on match: RouteMatch, at now: Timestamp) async -> Failure? {
        let authentication: Authentication
        do { authentication = .proved(try await principal(of: id, on: match.strictest, at: now)) } catch {
            authentication = .failed(error)
        }
        return await failure(of: authentication, on: match, at: now)
    }

    /// The same for a caller whose conditions hold. It takes no store.
    package static func failure(ofCaller caller: Caller, on match: RouteMatch, by judge: Judge, at now: Timestamp) async
        -> Failure?
    {
        let isListed = match.strictest.requirements.callers.contains { $0 === caller }
        let principal = Principal.caller(CallerPrincipal(caller, subject: nil))
        var input = Judge.Input(isListed ? .proved(principal) : .failed(.noCredentials), at: now)
        return await judge.decide(&input, on: match) { _ in .charged }?.failure
    }

    private func failure(of authentication: Authentication, on match: RouteMatch, at now: Timestamp) async -> Failure? {
        let reads = ReadOnlyResolver(installs: installs, classifier: classifier)
        var input = Judge.Input(authentication, at: now)
        let decision = await judge.decide(&input, on: match) { query in
            await reads.answer(query, about: authentication.principal, at: now) ?? .charged
        }
        return decision?.failure
    }

    private func principal(of id: String, on route: Route, at now: Timestamp) async throws(Failure) -> Principal {
        var install = try await installs.activeInstall(id).install
        let level = route.requirements.proof
        if level == .attested { install.attestedAt = now }
        var unused = RequestRecord()
        try await classifier.checkEvidenceIsCurrent(of: install, at: now)
        return .app(AppPrincipal(try await classifier.classify(install, at: now, &unused), level: level))
    }
}
