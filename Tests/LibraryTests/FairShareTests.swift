import TestSupport
import Testing

struct FairShareTests {
    let share = FairShare()
    let evicted = Collected<String>()

    private func take(_ label: String, _ amount: Int = 1, by holder: FairShare.Holder, limit: Int) -> FairShare.Lease? {
        share.acquire(amount, for: holder, limit: limit) { [evicted] in evicted.add(label) }
    }

    private func address(_ text: String) -> FairShare.Holder { .address(IPAddress(text)!) }

    @Test func aLoneHolderTakesAllAndGivesWayOldestFirstUntilEven() {
        let first = (0..<7).map { take("a\($0)", by: address("127.0.0.2"), limit: 6) != nil }
        #expect(first == [true, true, true, true, true, true, false] && evicted.items == [])
        let second = (0..<4).map { take("b\($0)", by: address("127.0.0.3"), limit: 6) != nil }
        #expect(second == [true, true, true, false] && evicted.items == ["a0", "a1", "a2"] && share.used == 6)
    }

    @Test func anAddressGivesWayBeforeALargerIdentity() {
        _ = take("proven", 7, by: .identity("i"), limit: 10)
        _ = take("stranger", 3, by: address("127.0.0.2"), limit: 10)
        #expect(take("new", by: .identity("j"), limit: 10) != nil && evicted.items == ["stranger"])
    }

    @Test func oneIPv6SubscriberIsOneHolder() {
        let taken = (1...3).map { take("", by: address("2001:db8::\($0)"), limit: 2) != nil }
        #expect(taken == [true, true, false] && take("", by: address("2001:db8:1::1"), limit: 2) != nil)
    }

    @Test func anEmptyLeaseStaysAndAnEvictedOneIsSpent() throws {
        let empty = try #require(take("empty", 5, by: .identity("a"), limit: 10))
        share.shrink(empty, by: 5)
        let full = try #require(take("full", 10, by: .identity("a"), limit: 10))
        #expect(take("too large", 11, by: .identity("b"), limit: 10) == nil && evicted.items == [])
        #expect(take("b", 2, by: .identity("b"), limit: 10) != nil && evicted.items == ["full"])
        #expect(!share.grow(full, by: 1, limit: 10) && share.grow(empty, by: 1, limit: 10))
        share.release(full)
        share.release(full)
        #expect(share.used == 3)
    }

    @Test func onlyALargestHolderEverGivesWay() {
        var random = Seeded(13)
        var held: [String: (holder: Int, lease: FairShare.Lease)] = [:]
        var evictions = 0
        for step in 0..<3000 {
            if step % 3 == 0, let label = held.keys.sorted().randomElement(using: &random) {
                share.release(held.removeValue(forKey: label)!.lease)
                continue
            }
            let holder = min(Int.random(in: 0..<150, using: &random), Int.random(in: 0..<150, using: &random))
            let totals = Dictionary(held.values.map { ($0.holder, 1) }, uniquingKeysWith: +)
            let largest = totals.values.max() ?? 0
            let lease = take("\(step)", by: .identity("\(holder)"), limit: 200)
            #expect((lease != nil) == (held.count < 200 || largest > totals[holder, default: 0] + 1))
            for label in evicted.items[evictions...] {
                #expect(totals[held.removeValue(forKey: label)!.holder] == largest)
            }
            evictions = evicted.items.count
            held["\(step)"] = lease.map { (holder, $0) }
            #expect(share.used == held.count)
        }
        #expect(evictions > 100)
    }
}
