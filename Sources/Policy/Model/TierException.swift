import Primitives

/// An operator's word that one install has at least some tier, whatever its facts.
package struct TierException: Equatable, Sendable {
    package static let longest: TimeSpan = .days(365)

    package let tier: String
    package let until: Timestamp

    package init(tier: String, until: Timestamp) {
        self.tier = tier
        self.until = until
    }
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
