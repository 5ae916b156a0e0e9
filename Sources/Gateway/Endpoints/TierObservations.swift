import Policy

/// Counts and logs the `observe` conditions of its tier that an install would fail.
package final class TierObservations {
    private let log: Log
    private let counters: Counters
    private let versions: VersionLabels

    package init(log: Log, counters: Counters, versions: VersionLabels) {
        self.log = log
        self.counters = counters
        self.versions = versions
    }

    func note(_ claims: InstallClaims, _ context: RequestContext) {
        guard let facts = claims.facts, let tier = context.snapshot.judge.tiers[claims.tier] else { return }
        for unmet in tier.unmetObservedConditions(of: facts, on: claims.platform) {
            counters.count(
                .tierObservations, claims.tier, claims.platform.rawValue, versions.label(for: claims),
                unmet.condition.fact.rawValue, unmet.seen.isEmpty ? "unreported" : "unmet")
            log.event(
                "tier_observation",
                ["request_id": context.id, "install": claims.id, "tier": claims.tier, "detail": unmet.description])
        }
    }
}
