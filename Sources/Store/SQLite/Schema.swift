import Primitives

extension Database {
    /// Marks the file as ours: "atgt".
    private static let applicationID: Int = 0x6174_6774

    private static let tables: String = """
        CREATE TABLE epoch (id TEXT NOT NULL, restored INTEGER NOT NULL);
        CREATE TABLE entries (name TEXT PRIMARY KEY, value BLOB NOT NULL, expires INTEGER NOT NULL) WITHOUT ROWID;
        CREATE INDEX entries_by_expiry ON entries (expires);
        CREATE TABLE installs (
            id TEXT NOT NULL UNIQUE, document BLOB NOT NULL, counter INTEGER NOT NULL, gaps TEXT NOT NULL DEFAULT '',
            faults INTEGER NOT NULL, revoked INTEGER, expires INTEGER NOT NULL);
        CREATE INDEX installs_by_expiry ON installs (expires) WHERE revoked IS NULL;
        CREATE TABLE revocations (
            sequence INTEGER PRIMARY KEY AUTOINCREMENT, install TEXT NOT NULL, at INTEGER NOT NULL,
            deleted INTEGER NOT NULL);
        CREATE TABLE due (install TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
        CREATE INDEX due_by_time ON due (at);
        INSERT INTO epoch VALUES ('', 0);
        PRAGMA application_id = \(applicationID);
        PRAGMA user_version = \(storeFormat);
        """

    /// Made in any file that lacks them. A release that does not know a table leaves it alone, so the format is the same.
    private static let optionalTables: String = """
        CREATE TABLE IF NOT EXISTS lists (
            sequence INTEGER PRIMARY KEY, name TEXT NOT NULL, expires INTEGER NOT NULL, item BLOB NOT NULL);
        CREATE INDEX IF NOT EXISTS lists_by_name ON lists (name);
        CREATE INDEX IF NOT EXISTS lists_by_expiry ON lists (expires);
        CREATE TABLE IF NOT EXISTS feeds (
            name TEXT NOT NULL, position INTEGER NOT NULL, expires INTEGER NOT NULL, item BLOB NOT NULL,
            PRIMARY KEY (name, position)) WITHOUT ROWID;
        CREATE TABLE IF NOT EXISTS due_marks (install TEXT PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
        CREATE INDEX IF NOT EXISTS due_marks_by_time ON due_marks (at);
        CREATE TABLE IF NOT EXISTS witness (name TEXT NOT NULL, commits INTEGER NOT NULL, restored INTEGER NOT NULL);
        """

    /// Makes the tables in an empty file, and refuses a file that is not ours to change.
    func prepare(startingEpoch: Bool, at now: Timestamp) throws -> Epoch {
        _ = try isEmptyStore()
        // `VACUUM INTO` makes a file that is not in WAL mode.
        let isCopy = try query("PRAGMA journal_mode") { $0.bytes(0).text } != ["wal"]
        try execute("PRAGMA secure_delete = ON")
        try execute("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 16777216; PRAGMA cache_size = -16384")
        try execute("BEGIN IMMEDIATE")
        let isNew = try isEmptyStore()
        if isNew { try execute(Self.tables) }
        try execute(Self.optionalTables)
        let restored = try checkForRestore(isNew: isNew, isCopy: isCopy, at: now)
        if startingEpoch { try change("UPDATE epoch SET id = ?", Bytes.random(9).base64URL) }
        // Counters reach the disk before they are acknowledged, so only restoring a backup loses any.
        let epoch = try query("SELECT id, restored FROM epoch") {
            Epoch(id: $0.bytes(0).text, lostAt: max(restored, Timestamp(seconds: $0.int(1) ?? 0)))
        }.first
        try execute("COMMIT")
        noteCommit()
        guard let epoch else { throw StoreUnavailable("the store \(path) is damaged; restore it from a backup") }
        return epoch
    }

    private func isEmptyStore() throws -> Bool {
        func number(_ sql: String) throws -> Int { try query(sql) { $0.int(0) ?? 0 }.first ?? 0 }
        if try number("SELECT count(*) FROM sqlite_master") == 0 { return true }
        guard try number("PRAGMA application_id") == Self.applicationID else {
            throw StoreUnavailable("\(path) is another program's database; name another file")
        }
        let version = try number("PRAGMA user_version")
        guard version <= storeFormat else { throw StoreUnavailable.newerFormat(String(version)) }
        return false
    }

    /// Deleted rows are overwritten, but the write-ahead log has the pages as they were, and a page that was split may
    /// keep a copy of a row. Only a small file is rebuilt for that, since requests wait meanwhile.
    func scrub() throws {
        let size = try query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size") {
            $0.int(0) ?? 0
        }
        if size.first ?? 0 <= 16 << 20 { try execute("PRAGMA temp_store = MEMORY; VACUUM") }
        guard try query("PRAGMA wal_checkpoint(TRUNCATE)", read: { $0.int(0) }) == [0] else {
            throw StoreUnavailable("another program is reading \(path), so its log keeps what was deleted; try again")
        }
    }

    /// Deletes at most `limit` expired rows of each kind.
    func sweep(at now: Timestamp, limit: Int) throws {
        try change(
            "DELETE FROM entries WHERE name IN (SELECT name FROM entries WHERE expires <= ? LIMIT ?)", now, limit)
        try change(
            "DELETE FROM installs WHERE rowid IN (SELECT rowid FROM installs WHERE revoked IS NULL AND expires <= ? LIMIT ?)",
            now, limit)
    }
}
