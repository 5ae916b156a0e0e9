import Policy
import Primitives
import Store

/// Gives an install its tier, from its facts as they count now.
package final class Classifier {
    private let judge: Judge
    private let platforms: Platforms
    private let installs: InstallRepository
    private let historyLifetime: TimeSpan
    private let readsUserHistory: Bool

    /// `readsUserHistory` costs a read of the store, and is needed only where something looks at `user_installs`.
    package init(_ policy: Policy, platforms: Platforms, installs: InstallRepository, readsUserHistory: Bool) {
        judge = Judge(policy)
        historyLifetime = policy.retention.history
        self.platforms = platforms
        self.installs = installs
        self.readsUserHistory = readsUserHistory
    }

    func classify(_ install: Install, withoutVerdict: Bool = false, at now: Timestamp, _ record: inout RequestRecord)
        async throws(Failure) -> InstallClaims
    {
        guard judge.hasApp(install.app) else {
            throw Failure(.installUnknown, "app_removed", "the policy no longer has the app \(install.app)")
        }
        let adapter = try platforms.adapter(for: install)
        let facts = try await currentFacts(of: install, withoutVerdict: withoutVerdict, at: now)
        let claims = InstallClaims(
            id: install.id, app: install.app, platform: adapter.platform,
            tier: judge.tiers.tier(for: facts, on: adapter.platform) ?? "none", attestedAt: install.attestedAt,
            version: Facts(install.facts).appVersion, isWithoutVerdict: withoutVerdict, statedAt: now, facts: facts)
        record.claims = claims
        try adapter.checkEvidenceRemains(of: install, facts: facts, note: &record.note)
        if judge.tiers[claims.tier] == nil { _ = try judge.tier(for: facts, on: adapter.platform) }
        return claims
    }

    /// The facts behind a token's tier. They are read from the store once for each token.
    func facts(of claims: InstallClaims, at now: Timestamp) async throws(Failure) -> Facts {
        if let known = claims.facts { return known }
        guard let install = try await installs.install(claims.id)?.install else { throw .unknownInstall }
        let facts = try await currentFacts(of: install, withoutVerdict: claims.isWithoutVerdict, at: now)
        claims.facts = facts
        return facts
    }

    /// What the platform's evidence still says, with the install's history.
    func currentFacts(of install: Install, withoutVerdict: Bool = false, at now: Timestamp) async throws(Failure)
        -> Facts
    {
        var history: UserHistory?
        if readsUserHistory, let user = install.users.last { history = try await installs.history(of: user.id) }
        var facts = try await platforms.adapter(for: install)
            .currentFacts(of: install, withoutVerdict: withoutVerdict, at: now)
        facts.set(.installUsers, install.users.count { now - $0.lastSeen < historyLifetime })
        facts.set(.userInstalls, history?.newInstalls(at: now) ?? 0)
        return facts
    }
}
