import Primitives

extension SQLiteStore {
    package func append(_ items: [Bytes], to list: String, _ terms: ListOptions) async throws -> Int {
        try await perform(terms.isDurable ? .durableWrite : .write) { db, now in
            for item in items { try db.change("INSERT INTO lists VALUES (NULL, ?, ?, ?)", list, now + terms.ttl, item) }
            let length = try db.query("SELECT count(*) FROM lists WHERE name = ?", list) { $0.int(0) ?? 0 }.first ?? 0
            guard length > terms.capacity else { return length }
            try db.change(
                "DELETE FROM lists WHERE sequence IN (SELECT sequence FROM lists WHERE name = ? ORDER BY 1 LIMIT ?)",
                list, length - terms.capacity)
            return terms.capacity
        }
    }

    package func items(of list: String, last count: Int, skipping skipped: Int) async throws -> [Bytes] {
        try await perform(.read) { db, now in
            try db.query(
                "SELECT item FROM lists WHERE name = ? AND expires > ? ORDER BY sequence DESC LIMIT ? OFFSET ?", list,
                now, count, skipped
            ) { $0.bytes(0) }.reversed()
        }
    }

    package func replaceFirst(_ count: Int, of list: String, startingWith first: Bytes, with item: Bytes) async throws
        -> Bool
    {
        try await perform(.write) { db, now in
            let rows = try db.query(
                "SELECT sequence, item = ? FROM lists WHERE name = ? AND expires > ? ORDER BY 1 LIMIT ?", first, list,
                now, count
            ) { (sequence: $0.int(0) ?? 0, isFirst: $0.int(1) == 1) }
            guard rows.count == count, rows.first?.isFirst == true, let last = rows.last?.sequence else { return false }
            try db.change("DELETE FROM lists WHERE name = ? AND sequence < ?", list, last)
            return try db.change("UPDATE lists SET item = ? WHERE sequence = ?", item, last)
        }
    }

    package func replace(_ old: Bytes, with new: Bytes, in list: String) async throws {
        _ = try await perform(.durableWrite) { db, _ in
            try db.change(
                "UPDATE lists SET item = ? WHERE sequence = (SELECT min(sequence) FROM lists WHERE name = ? AND item = ?)",
                new, list, old)
        }
    }
}
