import Policy
import Primitives
import Store

/// Gives an install its tier, from its facts as they count now.
package final class Classifier {
    /// How long the facts that were read for a token serve.
    private static let factsLifetime: TimeSpan = .milliseconds(1500)

    private let judge: Judge
    private let platforms: PlatformAdapters
    private let installs: InstallRepository
    private let historyLifetime: TimeSpan
    private let readsUserHistory: Bool

    /// `readsUserHistory` costs a read of the store, and is needed only where something looks at `user_installs`.
    package init(_ policy: Policy, platforms: PlatformAdapters, installs: InstallRepository, readsUserHistory: Bool) {
        judge = Judge(policy)
        historyLifetime = policy.retention.history
        self.platforms = platforms
        self.installs = installs
        self.readsUserHistory = readsUserHistory
    }

    /// For a later `classify`, so that a request need not wait for the store once more.
    func beginReadingUser(of install: Install) async -> UserReading {
        await UserReading(of: install, in: installs, withHistory: readsUserHistory, withSanction: true)
    }

    package func classify(
        _ install: Install, user begun: UserReading? = nil, withoutVerdict: Bool = false, at now: Timestamp,
        _ record: inout RequestRecord
    )
        async throws(Failure) -> InstallClaims
    {
        guard judge.hasApp(install.app) else {
            throw Failure(.installUnknown, "app_removed", "the policy no longer has the app \(install.app)")
        }
        let adapter = try platforms.adapter(for: install)
        let user = if let begun, begun.isFor(install) { begun } else { await beginReadingUser(of: install) }
        let (counting, facts) = try await judgedFacts(of: install, user: user, withoutVerdict: withoutVerdict, at: now)
        let claims = InstallClaims(
            id: install.id, app: install.app, platform: adapter.platform,
            tier: (try? judge.tier(for: facts, on: adapter.platform, of: install.app)) ?? "none",
            attestedAt: install.attestedAt,
            version: Facts(install.facts).appVersion, isWithoutVerdict: withoutVerdict, statedAt: now, facts: facts)
        claims.provenance = install.provenance
        claims.credentialTerms = judge.credential(in: facts)?.terms
        claims.device = DeviceLabel(Facts(install.facts), on: adapter.platform)
        record.claims = claims
        try adapter.checkEvidenceRemains(of: install, facts: counting, note: &record.note)
        claims.sanction = try await user.sanction()
        try Judge.screen(claims.sanction)
        if judge.tiers[claims.tier] == nil { _ = try judge.tier(for: facts, on: adapter.platform, of: install.app) }
        return claims
    }

    /// A token's claims, with the tier that its install has after a change of exceptions.
    package func review(_ claims: InstallClaims, at now: Timestamp) async throws(Failure) -> InstallClaims {
        let install = try await installs.activeInstall(claims.id).install
        let facts = try await currentFacts(of: install, withoutVerdict: claims.isWithoutVerdict, at: now)
        let reviewed = claims.with(tier: try judge.tier(for: facts, on: claims.platform, of: claims.app))
        (reviewed.facts, reviewed.factsReadAt, reviewed.hasException) = (facts, now, facts.exception != nil)
        return reviewed
    }

    /// Before a token goes to a shared install: the log may have dropped the entry that keeps it to signing in.
    func publishBan(of claims: InstallClaims) async throws(Failure) {
        guard claims.sanction != nil else { return }
        try await fromStore { try await installs.bans.publish(on: claims.id) }
    }

    /// The facts of a token's install, as they were within the last two seconds.
    func facts(of claims: InstallClaims, at now: Timestamp) async throws(Failure) -> Facts {
        if let known = claims.facts, claims.factsReadAt > now - Self.factsLifetime { return known }
        guard let install = try await installs.install(claims.id)?.install else { throw .unknownInstall }
        let facts = try await currentFacts(of: install, withoutVerdict: claims.isWithoutVerdict, at: now)
        (claims.facts, claims.factsReadAt) = (facts, now)
        return facts
    }

    /// Throws when what enrolment saw has aged, and the phone may have changed for the better since.
    package func checkEvidenceIsCurrent(of install: Install, at now: Timestamp) async throws(Failure) {
        let adapter = try platforms.adapter(for: install)
        let stored = adapter.storedFacts(of: install, at: now)
        guard adapter.factsAfterEnrolling(install, facts: stored, at: now) != nil else { return }
        let facts = try await currentFacts(of: install, at: now)
        guard let expected = adapter.factsAfterEnrolling(install, facts: facts, at: now),
            judge.facts(expected, rankAbove: facts, on: adapter.platform)
        else { return }
        throw Failure(
            .installUnknown, "evidence_aged",
            "what enrolment saw is too old for its tier, so it is asked to enrol again")
    }

    /// The facts that the install's tier rests on.
    package func currentFacts(of install: Install, withoutVerdict: Bool = false, at now: Timestamp)
        async throws(Failure)
        -> Facts
    {
        let user = await UserReading(of: install, in: installs, withHistory: readsUserHistory, withSanction: false)
        return try await judgedFacts(of: install, user: user, withoutVerdict: withoutVerdict, at: now).judged
    }

    /// Evidence that was withheld or revoked no longer counts for an install. What it said against it still does.
    private func judgedFacts(of install: Install, user: UserReading, withoutVerdict: Bool, at now: Timestamp)
        async throws(Failure)
        -> (counting: Facts, judged: Facts)
    {
        let history = try await user.history()
        let ofUser = try await user.exception()
        func withHistory(_ evidence: Facts) -> Facts {
            var facts = evidence
            if facts.exception != nil || ofUser != nil {
                facts.exception = judge.tiers.best(of: [facts.exception, ofUser], at: now)
            }
            facts.set(.installUsers, install.users.count { now - $0.lastSeen < historyLifetime })
            facts.set(.userInstalls, history?.newInstalls(at: now) ?? 0)
            facts.set(.installAge, max(0, (now - install.enrolledAt).milliseconds / 86_400_000))
            return facts
        }
        let adapter = try platforms.adapter(for: install)
        let counting = withHistory(try await adapter.currentFacts(of: install, withoutVerdict: withoutVerdict, at: now))
        let all = withHistory(adapter.storedFacts(of: install, at: now))
        let wouldGain = counting != all && judge.facts(counting, rankAbove: all, on: adapter.platform)
        return (counting, wouldGain ? all : counting)
    }
}
