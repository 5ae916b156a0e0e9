import Primitives
import Store

/// The values, such as user names, with which users have signed in on an install. A rate limit counts the install by
/// itself for these, so that a guesser cannot lock it out. They are keyed digests, and go when their user is forgotten.
extension Install {
    enum Acquaintance {
        case exact
        /// The same but for case or blanks. On an API that tells those apart, this may be another account.
        case alike(user: String)
    }

    private static let knownValuesName: String = "known_values"
    private static let maximumKnownValues: Int = 32

    /// Each is a user's digest, a colon, and a value as `RateResolver` writes it. The latest comes last.
    private var knownValues: [String] {
        get {
            guard let stored = facts[Self.knownValuesName] else { return [] }
            let present = users.map { StoreKey.digest($0.id) }
            return stored.filter { present.contains(where: $0.hasPrefix) }
        }
        set { facts[Self.knownValuesName] = newValue.isEmpty ? nil : newValue.suffix(Self.maximumKnownValues) }
    }

    static func knownValue(plain: String, exact: String) -> String { plain + ":" + exact }

    func acquaintance(plain: String, exact: String) -> Acquaintance? {
        let alike = knownValues.map { $0.pieces(":") }.filter { $0.count == 3 && $0[1] == plain }
        return alike.contains { $0[2] == exact } ? .exact : alike.first.map { .alike(user: $0[0]) }
    }

    func knows(_ values: [String], of user: String) -> Bool {
        values.allSatisfy { knownValues.contains(StoreKey.digest(user) + ":" + $0) }
    }

    mutating func remember(_ values: [String], of user: String) {
        let added = values.map { StoreKey.digest(user) + ":" + $0 }
        knownValues = knownValues.filter { !added.contains($0) } + added
    }

    mutating func dropValuesOfForgottenUsers() { knownValues = Array(knownValues) }
}
