import Primitives

/// An operator's word that an install, or each of a user's, has at least some tier, whatever its facts.
package struct TierException: Equatable, Sendable {
    package static let longest: TimeSpan = .days(365)

    package let tier: String
    package let until: Timestamp

    package init(tier: String, until: Timestamp) {
        self.tier = tier
        self.until = until
    }

    /// As the log of revocations and a user's entry have it: its end in milliseconds, a colon, and its tier.
    package var stored: String { "\(until.milliseconds):\(tier)" }

    package init?(stored: String) {
        guard let (end, tier) = stored.cut(at: ":"), let until = Int(end) else { return nil }
        self.init(tier: tier, until: Timestamp(milliseconds: until))
    }

    package var json: JSON { .of(["tier": tier, "until": until]) }
}

extension Facts {
    /// Stored beside the facts, which every release carries along when it rewrites an install.
    private static let exceptionName: String = "exception"

    package var exception: TierException? {
        get {
            guard let parts = values[Self.exceptionName], parts.count == 2, let end = Int(parts[1]) else { return nil }
            return TierException(tier: parts[0], until: Timestamp(milliseconds: end))
        }
        set { values[Self.exceptionName] = newValue.map { [$0.tier, String($0.until.milliseconds)] } }
    }
}
