/// What an operator's override stops enforcing.
package enum Relaxation: String, CaseIterable, Sendable {
    /// Every install but a debug or unproven one counts as meeting each route's tier.
    case tiers
    /// Every route is observed, but those for callers alone.
    case all
}

extension Route.Requirements {
    /// `enforcedShare`, as an override leaves it.
    package func enforcedShare(under relaxation: Relaxation?) -> Int {
        relaxation == .all && apps != [] ? 0 : enforcedShare
    }

    /// Whether any client is held to them.
    package func areEnforced(under relaxation: Relaxation? = nil) -> Bool { enforcedShare(under: relaxation) > 0 }

    /// Whether an install of this tier is excused from the route's.
    func excuses(_ tier: String, under relaxation: Relaxation?) -> Bool {
        relaxation == .tiers && tier != Tiers.unproven
    }
}
