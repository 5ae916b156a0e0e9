import Primitives
import Synchronization

/// A limited resource, such as connections or bytes, that all loops share among their clients.
///
/// Anyone may use all that is free. When it runs short, the largest and least proven holder gives way.
package final class FairShare: Sendable {
    /// Whom a share is counted against.
    package struct Holder: Hashable, Sendable {
        private let name: String
        fileprivate let isProven: Bool

        package static func address(_ address: IPAddress) -> Holder {
            Holder(name: address.subscriber, isProven: false)
        }

        package static func identity(_ name: String) -> Holder { Holder(name: name, isProven: true) }
    }

    /// One holding. It must be released, also after it has been evicted.
    package struct Lease: Sendable {
        fileprivate let id: Int
        fileprivate let holder: Holder
    }

    private struct Holding {
        var amount: Int
        let evict: @Sendable () -> Void
    }

    private struct Account {
        var total: Int = 0
        var holdings: [Int: Holding] = [:]
    }

    private struct State {
        var used: Int = 0
        var lastID: Int = 0
        var accounts: [Holder: Account] = [:]
        /// The holder that gives way next. It may be out of date, since a search costs too much for every refusal.
        var largest: Holder?
        var searchedAt: Int = .min / 2
    }

    /// An address counts as this many proven holders of the same size.
    private static let unprovenWeight: Int = 4
    /// In microseconds.
    private static let searchInterval: Int = 50000
    private let state: Mutex<State> = Mutex(State())

    package init() {}

    package var used: Int { state.withLock(\.used) }

    /// Nil when the resource is used up and nobody holds more of it than `holder` would.
    /// `evict` may be called on any thread, and must end the work that holds the lease.
    package func acquire(
        _ amount: Int = 1, for holder: Holder, limit: Int, evict: @escaping @Sendable () -> Void
    ) -> Lease? {
        let lease = state.withLock { state in
            state.lastID += 1
            state.accounts[holder, default: Account()].holdings[state.lastID] = Holding(amount: 0, evict: evict)
            return Lease(id: state.lastID, holder: holder)
        }
        guard !grow(lease, by: amount, limit: limit) else { return lease }
        release(lease)
        return nil
    }

    /// Adds to a lease. False if there is no room, or the lease has been evicted.
    package func grow(_ lease: Lease, by amount: Int, limit: Int) -> Bool {
        var evicted: [Holding] = []
        defer { for holding in evicted { holding.evict() } }
        return state.withLock { state in
            guard state.accounts[lease.holder]?.holdings[lease.id] != nil else { return false }
            let wanted = Self.weight(of: lease.holder, adding: amount, in: state)
            while state.used + amount > limit {
                guard let victim = Self.holder(heavierThan: wanted, in: &state),
                    let id = state.accounts[victim]?.holdings.keys.first,
                    let holding = Self.remove(Lease(id: id, holder: victim), from: &state)
                else { return false }
                evicted.append(holding)
            }
            state.used += amount
            state.accounts[lease.holder]?.total += amount
            state.accounts[lease.holder]?.holdings[lease.id]?.amount += amount
            if wanted > Self.weight(of: state.largest, in: state) { state.largest = lease.holder }
            return true
        }
    }

    package func release(_ lease: Lease) { _ = state.withLock { Self.remove(lease, from: &$0) } }

    private static func remove(_ lease: Lease, from state: inout State) -> Holding? {
        guard let holding = state.accounts[lease.holder]?.holdings.removeValue(forKey: lease.id) else { return nil }
        state.used -= holding.amount
        state.accounts[lease.holder]?.total -= holding.amount
        if state.accounts[lease.holder]?.holdings.isEmpty == true { state.accounts[lease.holder] = nil }
        return holding
    }

    private static func weight(of holder: Holder?, adding amount: Int = 0, in state: borrowing State) -> Int {
        guard let holder else { return 0 }
        return ((state.accounts[holder]?.total ?? 0) + amount) * (holder.isProven ? 1 : unprovenWeight)
    }

    private static func holder(heavierThan wanted: Int, in state: inout State) -> Holder? {
        if weight(of: state.largest, in: state) > wanted { return state.largest }
        let now = monotonicMicroseconds()
        guard state.accounts.count <= 64 || now - state.searchedAt >= searchInterval else { return nil }
        state.searchedAt = now
        state.largest = state.accounts.keys.max { weight(of: $0, in: state) < weight(of: $1, in: state) }
        return weight(of: state.largest, in: state) > wanted ? state.largest : nil
    }
}
