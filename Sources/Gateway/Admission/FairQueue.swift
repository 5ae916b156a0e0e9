import Net

/// Items that wait, served in turn by holder: however many one holder adds, another's first waits for only one of them.
package struct FairQueue<Item> {
    private var lanes: [FairShare.Holder: ArraySlice<Item>] = [:]
    /// Each holder that has a lane, the next to be served first.
    private var turns: ArraySlice<FairShare.Holder> = []
    package private(set) var count: Int = 0

    package init() {}

    package var holderCount: Int { lanes.count }

    package func count(of holder: FairShare.Holder) -> Int { lanes[holder]?.count ?? 0 }

    package mutating func add(_ item: Item, for holder: FairShare.Holder) {
        if lanes[holder] == nil { turns.append(holder) }
        lanes[holder, default: []].append(item)
        count += 1
    }

    package mutating func next() -> Item? {
        guard let holder = turns.popFirst(), let item = lanes[holder]?.popFirst() else { return nil }
        if lanes[holder]?.isEmpty == true { lanes[holder] = nil } else { turns.append(holder) }
        count -= 1
        return item
    }

    /// Takes each holder's oldest items for as long as `isExpired` holds.
    package mutating func removeOldest(while isExpired: (Item) -> Bool) -> [Item] {
        var removed: [Item] = []
        for (holder, lane) in lanes {
            let expired = lane.prefix(while: isExpired)
            guard !expired.isEmpty else { continue }
            removed += expired
            lanes[holder] = expired.count == lane.count ? nil : lane.dropFirst(expired.count)
        }
        if !removed.isEmpty { turns.removeAll { lanes[$0] == nil } }
        count -= removed.count
        return removed
    }
}
