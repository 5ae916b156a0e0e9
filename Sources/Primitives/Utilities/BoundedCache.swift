/// Remembers at most `capacity` entries. When the newer half fills, the older half is dropped; use renews an entry.
@usableFromInline package struct BoundedCache<Key: Hashable, Value> {
    @usableFromInline var newer: [Key: Value] = [:]
    @usableFromInline var older: [Key: Value] = [:]
    @usableFromInline let half: Int

    package init(capacity: Int) { half = max(1, capacity / 2) }

    @inlinable package mutating func value(for key: Key) -> Value? {
        if let value = newer[key] { return value }
        guard let value = older.removeValue(forKey: key) else { return nil }
        insert(value, for: key)
        return value
    }

    /// Changes the entry for `key`, which starts as `initial`. One that is in use is looked up only once.
    @inlinable package mutating func update<Output>(_ key: Key, initial: Value, _ change: (inout Value) -> Output)
        -> Output
    {
        if let index = newer.index(forKey: key) { return change(&newer.values[index]) }
        var value = older.removeValue(forKey: key) ?? initial
        defer { insert(value, for: key) }
        return change(&value)
    }

    @inlinable package mutating func insert(_ value: Value, for key: Key) {
        if newer.count >= half {
            older = newer
            newer = [:]
        }
        newer[key] = value
    }
}

extension BoundedCache: Sendable where Key: Sendable, Value: Sendable {}
