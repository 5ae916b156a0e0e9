import Primitives

/// How long a list keeps its items.
package struct ListOptions: Sendable {
    /// An item lasts at least this long.
    let ttl: TimeSpan
    /// Past this many, the oldest go.
    let capacity: Int
    /// Items reach the disk before they are acknowledged, and are written even to a full Redis.
    let isDurable: Bool

    package init(ttl: TimeSpan, capacity: Int = 1 << 30, isDurable: Bool = false) {
        self.ttl = ttl
        self.capacity = capacity
        self.isDurable = isDurable
    }
}

/// Named lists, oldest item first. Each operation is one atomic step, and throws only `StoreUnavailable`.
package protocol ListStore: AnyObject {
    /// Adds from one to a thousand items, and gives the list's new length.
    func append(_ items: [Bytes], to list: String, _ terms: ListOptions) async throws -> Int
    /// The last `count` items, leaving out the very last `skipped`.
    func items(of list: String, last count: Int, skipping skipped: Int) async throws -> [Bytes]
    /// Puts one item in place of the first `count`, if the list still starts with `first`.
    func replaceFirst(_ count: Int, of list: String, startingWith first: Bytes, with item: Bytes) async throws -> Bool
    /// Puts `new` in place of the first item that equals `old`, if there is one.
    func replace(_ old: Bytes, with new: Bytes, in list: String) async throws
}

extension ListStore {
    package func items(of list: String) async throws -> [Bytes] {
        try await items(of: list, last: 1 << 30, skipping: 0)
    }
}
