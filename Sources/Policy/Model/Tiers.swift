import Primitives

/// What a tier accepts for one fact.
package struct Condition: Equatable, Sendable, CustomStringConvertible {
    enum Test: Equatable, Sendable {
        case unreported
        case equals(String)
        /// In lower case, and met in any.
        case text(String)
        /// `accepted` holds -1, 0 or 1 for less than, equal to or greater than `bound`.
        case compares(bound: Version, accepted: Set<Int>)
        case not([Test])

        func holds(for values: [String]) -> Bool {
            switch self {
            case .unreported: values.isEmpty
            case .equals(let expected): values.contains(expected)
            case .text(let expected): values.contains { $0.lowercased() == expected }
            case .compares(let bound, let accepted):
                values.contains { Version($0).map { accepted.contains($0.order(to: bound)) } ?? false }
            case .not(let tests): !values.isEmpty && !tests.contains { $0.holds(for: values) }
            }
        }
    }

    package let fact: Fact
    let tests: [Test]
    /// As the operator wrote it.
    package let description: String

    package func unmet(in facts: Facts) -> UnmetCondition? {
        let values = facts[fact]
        return tests.contains { $0.holds(for: values) } ? nil : UnmetCondition(condition: self, seen: values)
    }
}

/// Numbers with dots between them; a missing part counts as zero.
struct Version: Equatable, Sendable, CustomStringConvertible {
    private let parts: [Int]

    init?(_ text: String) {
        let pieces = text.pieces(".")
        parts = pieces.compactMap(\.slice.decimal)
        guard parts.count == pieces.count else { return nil }
    }

    var description: String { parts.map(String.init).joined(separator: ".") }

    func order(to other: Version) -> Int {
        let left = parts + other.parts.map { _ in 0 }
        let right = other.parts + parts.map { _ in 0 }
        return left == right ? 0 : left.lexicographicallyPrecedes(right) ? -1 : 1
    }
}

/// A condition that an install does not meet.
package struct UnmetCondition: Sendable, CustomStringConvertible {
    package let condition: Condition
    package let seen: [String]

    package var description: String {
        "\(condition.fact.rawValue): expected \(condition), saw \(seen.isEmpty ? "unreported" : seen.joined(separator: ", "))"
    }
}

package struct Tier: Equatable, Sendable {
    /// For each platform that is let in, alternatives of which one must hold in full.
    typealias Entries = [Platform: [[Condition]]]

    package let name: String
    var entries: Entries
    var observed: Entries

    /// What keeps an install out, by the alternative that it misses least. Nil if the tier is closed to its platform.
    package func unmetConditions(of facts: Facts, on platform: Platform) -> [UnmetCondition]? {
        Self.nearestMiss(entries[platform], facts)
    }

    /// The same for the conditions that are only watched.
    package func unmetObservedConditions(of facts: Facts, on platform: Platform) -> [UnmetCondition] {
        Self.nearestMiss(observed[platform], facts) ?? []
    }

    private static func nearestMiss(_ alternatives: [[Condition]]?, _ facts: Facts) -> [UnmetCondition]? {
        alternatives?.map { $0.compactMap { $0.unmet(in: facts) } }.min { $0.count < $1.count }
    }
}

/// The tiers, best first. `debug` lies below them all, and `unproven` below that.
package struct Tiers: Equatable, Sendable {
    package static let debug: String = "debug"
    package static let unproven: String = "unproven"

    package let all: [Tier]
    package let names: [String]

    init(_ all: [Tier]) {
        self.all = all
        names = all.map(\.name) + [Self.debug, Self.unproven]
    }

    /// The first tier whose conditions hold, if any, or that of the install's exception if it is better.
    package func tier(for facts: Facts, on platform: Platform) -> String? {
        let excepted = facts.exception?.tier
        let found = all.first { $0.name == excepted || $0.unmetConditions(of: facts, on: platform)?.isEmpty == true }
        return found?.name ?? platform.fixedTier
    }

    /// Whether a verdict is pending, and nothing that it would not tell keeps the install below `needed`.
    func lacksOnlyVerdict(_ facts: Facts, for needed: String) -> Bool {
        facts.verdictPendingAt != nil
            && all.filter { tier($0.name, reaches: needed) }.flatMap { $0.entries[.android] ?? [] }.contains {
                $0.allSatisfy {
                    $0.unmet(in: facts) == nil || $0.fact == .deviceChecked || Fact.fromPlay.contains($0.fact)
                }
            }
    }

    /// Of those that last, the one with the best tier, and then the latest end.
    package func best(of exceptions: [TierException?], at now: Timestamp) -> TierException? {
        let lasting = exceptions.compactMap { $0 }.filter { exception in now < exception.until }
        return all.lazy.compactMap { tier in lasting.filter { $0.tier == tier.name }.max { $0.until < $1.until } }.first
    }

    /// Whether any condition looks at this fact.
    package func mention(_ fact: Fact) -> Bool {
        all.contains { tier in
            [tier.entries, tier.observed].flatMap(\.values).joined().joined().contains { $0.fact == fact }
        }
    }

    package subscript(name: String) -> Tier? { all.first { $0.name == name } }

    /// False for a tier that this policy does not have.
    package func tier(_ held: String, reaches needed: String) -> Bool {
        guard let held = names.firstIndex(of: held), let needed = names.firstIndex(of: needed) else { return false }
        return held <= needed
    }

    /// Why an install is not in a tier: a short name for counting, and a sentence.
    package func why(not name: String, for facts: Facts, on platform: Platform) -> (
        reason: String, detail: String, remedy: Remedy?
    ) {
        guard let missed = self[name]?.unmetConditions(of: facts, on: platform) else {
            return (
                platform == .unattested ? "unattested" : "platform", "\(name) is closed to \(platform.rawValue)", nil
            )
        }
        guard let first = missed.first else {
            return ("renewal_pending", "the facts have changed since the token was made", nil)
        }
        return (first.condition.fact.rawValue, missed.map(\.description).joined(separator: "; "), Remedy(for: missed))
    }
}
