import Synchronization

/// A count that all loops share, with a ceiling.
package final class ConcurrencyLimit: Sendable {
    private let taken: Atomic<Int> = Atomic(0)

    package init() {}

    package var used: Int { taken.load(ordering: .relaxed) }

    package func acquire(_ amount: Int = 1, limit: Int) -> Bool {
        guard taken.add(amount, ordering: .relaxed).newValue > limit else { return true }
        release(amount)
        return false
    }

    package func release(_ amount: Int = 1) { taken.subtract(amount, ordering: .relaxed) }
}
