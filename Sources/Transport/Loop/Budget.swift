import Synchronization

/// A count that all loops share, with a ceiling.
package final class Budget: Sendable {
    private let taken: Atomic<Int> = Atomic(0)

    package init() {}

    package var used: Int { taken.load(ordering: .relaxed) }

    package func take(_ amount: Int = 1, limit: Int) -> Bool {
        guard taken.add(amount, ordering: .relaxed).newValue > limit else { return true }
        giveBack(amount)
        return false
    }

    package func giveBack(_ amount: Int = 1) { taken.subtract(amount, ordering: .relaxed) }
}
