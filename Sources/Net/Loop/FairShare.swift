import Primitives
import Synchronization

/// A limited resource, such as connections or bytes, that all loops share among their clients.
///
/// Anyone may use all that is free. When it runs short, the largest and least proven holder gives way, with what it
/// has held longest.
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
        fileprivate let holding: Holding
    }

    private let ledger: Mutex<Ledger> = Mutex(Ledger())

    package init() {}

    package var used: Int { ledger.withLock { $0.used } }

    package func held(by holder: Holder) -> Int { ledger.withLock { $0.accounts[holder]?.total ?? 0 } }

    /// Nil when the resource is used up and nobody holds more of it than `holder` would.
    /// `evict` may be called on any thread, and must end the work that holds the lease.
    package func acquire(
        _ amount: Int = 1, for holder: Holder, limit: Int, evict: @escaping @Sendable () -> Void
    ) -> Lease? {
        let holding = Holding(evict: evict)
        var evicted: [@Sendable () -> Void] = []
        defer { for evict in evicted { evict() } }
        return ledger.withLock { ledger in
            ledger.open(holding, for: holder)
            if ledger.grow(holding, by: amount, limit: limit, evicting: &evicted) { return Lease(holding: holding) }
            _ = ledger.close(holding)
            return nil
        }
    }

    /// Adds to a lease. False if there is no room, or the lease has been evicted.
    package func grow(_ lease: Lease, by amount: Int, limit: Int) -> Bool {
        var evicted: [@Sendable () -> Void] = []
        defer { for evict in evicted { evict() } }
        return ledger.withLock { $0.grow(lease.holding, by: amount, limit: limit, evicting: &evicted) }
    }

    /// Gives part of a lease back. One that holds nothing is never evicted.
    package func shrink(_ lease: Lease, by amount: Int) { ledger.withLock { $0.add(-amount, to: lease.holding) } }

    package func release(_ lease: Lease) { _ = ledger.withLock { $0.close(lease.holding) } }
}

/// Touched only under its share's lock.
private final class Holding: @unchecked Sendable {
    /// Both are nil once it is released or evicted.
    var account: Account?
    var evict: (@Sendable () -> Void)?
    var amount: Int = 0
    var older: Holding?
    var newer: Holding?

    init(evict: @escaping @Sendable () -> Void) { self.evict = evict }
}

/// All that one holder has. Touched only under its share's lock.
private final class Account: @unchecked Sendable {
    /// An address counts as this many proven holders of the same size.
    private static let unprovenWeight: Int = 4

    let holder: FairShare.Holder
    var total: Int = 0
    var leases: Int = 0
    /// Its place in the ledger's heap.
    var position: Int = 0
    /// The ends of a list of the holdings that are not empty.
    private(set) var oldest: Holding?
    private var newest: Holding?

    init(_ holder: FairShare.Holder) { self.holder = holder }

    func weight(adding amount: Int = 0) -> Int { (total + amount) * (holder.isProven ? 1 : Self.unprovenWeight) }

    func link(_ holding: Holding) {
        holding.older = newest
        if let newest { newest.newer = holding } else { oldest = holding }
        newest = holding
    }

    func unlink(_ holding: Holding) {
        let older = holding.older.take()
        let newer = holding.newer.take()
        if let older { older.newer = newer } else { oldest = newer }
        if let newer { newer.older = older } else { newest = older }
    }
}

private struct Ledger {
    private(set) var used: Int = 0
    private(set) var accounts: [FairShare.Holder: Account] = [:]
    /// The heaviest account first.
    private var heap: [Account] = []

    mutating func open(_ holding: Holding, for holder: FairShare.Holder) {
        let account = accounts[holder] ?? Account(holder)
        if account.leases == 0 {
            accounts[holder] = account
            account.position = heap.count
            heap.append(account)
        }
        account.leases += 1
        holding.account = account
    }

    /// Gives the holding's `evict`, which must be called and freed outside the lock.
    mutating func close(_ holding: Holding) -> (@Sendable () -> Void)? {
        add(-holding.amount, to: holding)
        guard let account = holding.account.take() else { return nil }
        account.leases -= 1
        if account.leases == 0 {
            accounts[account.holder] = nil
            let last = heap.removeLast()
            if last !== account { settle(last, from: account.position) }
        }
        return holding.evict.take()
    }

    mutating func grow(_ holding: Holding, by amount: Int, limit: Int, evicting evicted: inout [@Sendable () -> Void])
        -> Bool
    {
        guard let account = holding.account, amount <= limit - account.total else { return false }
        while used + amount > limit {
            guard heap[0].weight() > account.weight(adding: amount), let victim = heap[0].oldest,
                let evict = close(victim)
            else { return false }
            evicted.append(evict)
        }
        add(amount, to: holding)
        return true
    }

    mutating func add(_ amount: Int, to holding: Holding) {
        let change = max(amount, -holding.amount)
        guard change != 0, let account = holding.account else { return }
        if holding.amount == 0 { account.link(holding) }
        holding.amount += change
        if holding.amount == 0 { account.unlink(holding) }
        account.total += change
        used += change
        settle(account, from: account.position)
    }

    private mutating func settle(_ account: Account, from start: Int) {
        let weight = account.weight()
        var index = start
        while index > 0, heap[(index - 1) / 2].weight() < weight {
            place(heap[(index - 1) / 2], at: index)
            index = (index - 1) / 2
        }
        while case var child = index * 2 + 1, child < heap.count {
            if child + 1 < heap.count, heap[child + 1].weight() > heap[child].weight() { child += 1 }
            guard heap[child].weight() > weight else { break }
            place(heap[child], at: index)
            index = child
        }
        place(account, at: index)
    }

    private mutating func place(_ account: Account, at index: Int) {
        heap[index] = account
        account.position = index
    }
}
