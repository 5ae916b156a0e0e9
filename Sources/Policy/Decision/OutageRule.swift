/// What follows from an outage: it excuses only the checks that it prevents, and is never a verdict.
enum OutageRule {
    /// Whether the request goes on unverified. A grant never does, since its uses would go uncounted.
    static func failsOpen(_ failure: Failure, for principal: Principal?, on route: Route) -> Bool {
        failure.kind == .outage && route.requirements.forwardsOnOutage && principal?.app?.grant == nil
    }

    /// Rates are counted in the store, so a vendor's outage does not lift them.
    static func leavesRateLimits(_ outage: Failure) -> Bool { outage.code != .storeUnavailable }

    /// What to answer when a request that the outage left unconfirmed also fails another check.
    static func failure(_ other: Failure, during outage: Failure, for principal: Principal) -> Failure {
        // The evidence that could not be checked might have raised the tier.
        principal.app?.level == .attested && other.code != .rateLimited ? outage : other
    }
}
