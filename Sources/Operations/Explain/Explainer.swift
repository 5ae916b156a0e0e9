import Abuse
import Gateway
import Policy
import Primitives
import Store

/// Says what a route would do with a stored install, taking its proof for good and charging nothing.
package struct Explainer {
    private let policy: Policy
    private let judge: Judge
    private let platforms: PlatformAdapters
    private let installs: InstallRepository
    private let classifier: Classifier
    private let abuse: AbuseMonitor

    package init(
        _ policy: Policy, platforms: PlatformAdapters, installs: InstallRepository, classifier: Classifier,
        abuse: AbuseMonitor
    ) {
        self.policy = policy
        judge = Judge(policy)
        self.platforms = platforms
        self.installs = installs
        self.classifier = classifier
        self.abuse = abuse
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
        try policy.checkCanVerify(route.requirements.proof)
        let app = policy.app(named: install.app)
        // A phone that has renewed since its verdict fell due did so without one.
        let isWithoutVerdict =
            install.platform == Platform.android.rawValue && Facts(install.facts).canRenewEvidence(on: .android)
            && app?.android.map { install.renewedAt - install.attestedAt > $0.reattestAfter } == true
        var level = route.requirements.proof
        if level == .attested {
            if !isWithoutVerdict, canBringEvidence(install, of: app) {
                install.attestedAt = now
            } else {
                level = .signed
            }
        }
        var unused = RequestRecord()
        if !isWithoutVerdict { try await classifier.checkEvidenceIsCurrent(of: install, at: now) }
        let claims = try await classifier.classify(install, withoutVerdict: isWithoutVerdict, at: now, &unused)
        try platforms.adapter(for: install).checkCredential(of: install, at: now, note: &unused.note)
        if let app { try checkIdentity(of: install, on: claims.platform, in: app, at: now) }
        try await fromStore { try await abuse.catchUp(at: now) }
        abuse.review(claims, at: now)
        return .app(AppPrincipal(claims, level: level))
    }

    private func canBringEvidence(_ install: Install, of app: App?) -> Bool {
        switch Platform(rawValue: install.platform) {
        case .android: app?.android?.readsVerdicts == true && Facts(install.facts).canRenewEvidence(on: .android)
        // An app that signs every request with App Attest has no way to answer a challenge.
        case .apple: install.sessionKey != nil || app?.apple?.signedRequests == .off
        case .unattested: false
        default: true
        }
    }

    /// Its next evidence will name what its last did. The store keeps no Android package or certificate.
    private func checkIdentity(of install: Install, on platform: Platform, in app: App, at now: Timestamp)
        throws(Failure)
    {
        guard platform != .debug else { return }
        let listed = platform == .web ? Set(app.web?.hostnames ?? []) : app.identities(on: platform, at: now)
        guard !listed.isEmpty else {
            throw Failure(.installUnknown, "app_removed", "the policy no longer has \(app.name) on \(install.platform)")
        }
        guard let named = install.appID ?? Facts(install.facts)[.hostname].first, !listed.contains(named) else {
            return
        }
        throw Failure(.appMismatch, "not_listed", "its evidence names \(named), which \(app.name) does not list")
    }
}
