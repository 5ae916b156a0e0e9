import Primitives

extension SQLiteStore {
    package func exchange(_ items: [Bytes], with feed: Feed, after position: Int) async throws -> FeedPage {
        try await perform(items.isEmpty ? .read : .write) { db, now in
            let name = feed.rawValue
            let end = try db.query("SELECT max(position) FROM feeds WHERE name = ?", name) { $0.int(0) }.first ?? nil
            // A feed that has emptied starts again further on.
            var last = end ?? now.milliseconds << 8
            for item in items {
                last += 1
                try db.change("INSERT INTO feeds VALUES (?, ?, ?, ?)", name, last, now + feed.lifetime, item)
            }
            if !items.isEmpty {
                try db.change("DELETE FROM feeds WHERE name = ? AND position <= ?", name, last - feed.capacity)
            }
            let start = min(position, end ?? 0)
            let rows = try db.query(
                "SELECT position, item FROM feeds WHERE name = ? AND position > ? AND expires > ? ORDER BY 1 LIMIT ?",
                name, start, now, Feed.pageSize
            ) { (position: $0.int(0) ?? 0, bytes: $0.bytes(1)) }
            return FeedPage(start: start, items: rows)
        }
    }
}

extension Database {
    /// Only the oldest are looked at, since `expires` has no index.
    func sweepFeeds(at now: Timestamp) throws {
        for feed in Feed.allCases {
            try change(
                """
                DELETE FROM feeds WHERE name = ?1 AND expires <= ?2
                AND position < (SELECT min(position) + 200 FROM feeds WHERE name = ?1)
                """, feed.rawValue, now)
        }
    }
}
