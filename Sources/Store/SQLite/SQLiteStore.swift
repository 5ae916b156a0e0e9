import Primitives
import Synchronization

/// The embedded store: one file, one gateway. Every loop may share it.
package final class SQLiteStore: Store, Sendable {
    package enum Role: Sendable {
        /// Only one at a time. Opening starts a new epoch, since nobody knows what became of the file meanwhile.
        case gateway
        /// A command beside a running gateway, or without one.
        case tool(creating: Bool)
    }

    private let committer: GroupCommitter
    let clock: ClockWatch
    private let opened: Epoch
    private let lock: Mutex<File?>
    /// Those that other users can read, and that this one cannot close.
    private let openFiles: [String]

    package init(path: String, role: Role, clock: @escaping WallClock) throws {
        var held: File?
        if case .gateway = role {
            do { held = try File.lock(path + ".lock") } catch {
                throw StoreUnavailable(
                    "cannot use the store \(path): \(error); name a directory that this user may write")
            }
            guard held != nil else {
                throw StoreUnavailable(
                    "another attestgate is serving from \(path); stop it, or use Redis for several replicas")
            }
        }
        if case .tool(creating: false) = role, !File.exists(path) {
            throw StoreUnavailable("there is no store at \(path); `attestgate serve` makes it")
        }
        let database = try Database(path: path, creating: true)
        // A command that makes the store also makes the file in which commits are noted.
        if case .tool(creating: true) = role { _ = try? File(creating: path + ".lock", secret: true) }
        opened = try database.withWriteLock { try database.prepare(startingEpoch: held != nil, at: clock()) }
        openFiles = database.makeFilesPrivate()
        try database.execute("PRAGMA synchronous = NORMAL")
        // Each commit of an import touches as many pages as usually start a checkpoint, all over the index of ids.
        if held == nil { try database.execute("PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -65536") }
        try database.attachProofs(spillingBesideStore: held != nil)
        let watch = ClockWatch(clock)
        committer = try GroupCommitter(database) { watch.now() }
        self.clock = watch
        lock = Mutex(held)
    }

    func perform<Value: Sendable>(
        _ need: GroupCommitter.Need, _ body: @escaping @Sendable (Database, Timestamp) throws -> Value
    ) async throws -> Value {
        let now = clock.now()
        return try await committer.perform(need) { try body($0, now) }
    }

    var current: Epoch {
        let steps = clock.stepsBack
        return steps == 0 ? opened : Epoch(id: "\(opened.id)-\(steps)", lostAt: opened.lostAt)
    }

    package var knownEpoch: Epoch? { current }

    package func epoch() async throws -> Epoch {
        clock.now()
        return current
    }

    package var knownRisks: [String] { [] }

    package func warnings() async throws -> [String] {
        openFiles.map { "other users can read \($0), which only its owner can change; run chmod 600 on it" }
    }

    /// A change is on the disk before it returns.
    package func confirmWrites(since epoch: Epoch) async throws {}

    package func scrub() async throws { try await perform(.upkeep) { db, _ in try db.scrub() } }

    package func sweep() async throws {
        try await perform(.write) { db, now in
            try db.sweep(at: now, limit: 2000)
            try db.sweepFeeds(at: now)
            try db.sweepProofs(from: .random(in: .min ... .max), looking: 2000, at: now)
            // Only the oldest are looked at, since `at` has no index and requests wait behind this.
            try db.change(
                "DELETE FROM revocations WHERE sequence IN (SELECT sequence FROM revocations ORDER BY sequence LIMIT 2000) AND at < ?",
                now - Revocation.lifetime)
            try db.change(
                "DELETE FROM lists WHERE sequence IN (SELECT sequence FROM lists WHERE expires <= ? LIMIT 100)", now)
        }
    }

    package func close() async {
        try? await perform(.read) { _, _ in }
        committer.stop()
        lock.withLock { $0 = nil }
    }

    // MARK: Installs

    package func advanceCounter(of id: String, to value: UInt32, window: Int, ttl: TimeSpan) async throws
        -> CounterOutcome
    {
        try await perform(.durableWrite) { db, now in
            let found = try db.query("SELECT counter, gaps FROM installs WHERE \(liveInstall)", id, now) {
                (highest: $0.int(0) ?? 0, gaps: $0.bytes(1).text.pieces(",").compactMap { Int($0) })
            }
            guard let (highest, gaps) = found.first else { return .unknownInstall }
            let value = Int(value)
            let top = max(value, highest)
            guard value > highest || gaps.contains(value) && value > top - window else {
                try db.change("UPDATE installs SET faults = faults + 1 WHERE id = ?", id)
                return .stale(highest: UInt32(clamping: highest))
            }
            let skipped = stride(from: max(highest, top - window) + 1, to: value, by: 1)
            let open = gaps.filter { $0 != value && $0 > top - window } + skipped
            try db.change(
                "UPDATE installs SET counter = ?, gaps = ?, expires = ? WHERE id = ?", top,
                open.map(String.init).joined(separator: ","), now + ttl, id)
            return .advanced
        }
    }

    package func install(_ id: String) async throws -> InstallRecord? {
        let row = try await perform(.read) { db, now in
            try db.query("SELECT document, counter, revoked, faults FROM installs WHERE \(liveInstall)", id, now) {
                ($0.bytes(0), $0.int(1), $0.int(2), $0.int(3))
            }
        }
        return try row.first.map {
            try InstallRecord(id: id, stored: $0, counter: $1, revokedAt: $2, counterFaults: $3)
        }
    }

    package func addInstall(_ record: InstallRecord, ttl: TimeSpan) async throws -> Bool {
        try await perform(.durableWrite) { db, now in
            let id = record.install.id
            let counter = Int(record.counter)
            let isKnown = try db.change(
                """
                UPDATE installs SET gaps = iif(?3 > 0, '', gaps), counter = max(counter, ?3),
                revoked = coalesce(revoked, ?4) WHERE \(liveInstall)
                """, id, now, counter, record.revokedAt)
            if isKnown { return false }
            return try db.change(
                "REPLACE INTO installs (id, document, counter, faults, revoked, expires) VALUES (?, ?, ?, ?, ?, ?)", id,
                record.stored, counter, record.counterFaults, record.revokedAt, now + ttl)
        }
    }

    package func replaceInstall(_ old: InstallRecord, with install: Install, ttl: TimeSpan?) async throws -> Bool {
        let document = install.document.encoded
        return try await perform(.durableWrite) { db, now in
            try db.change(
                "UPDATE installs SET document = ?3, expires = coalesce(?4, expires) WHERE \(liveInstall) AND document = ?5",
                install.id, now, document, ttl.map { now + $0 }, old.stored)
        }
    }

    package func revokeInstall(_ id: String) async throws -> Bool {
        try await change(id, by: "UPDATE installs SET revoked = coalesce(revoked, ?2)", announcing: .revoked)
    }

    package func unrevokeInstall(_ id: String, ttl: TimeSpan, announcing: Bool) async throws -> Bool {
        try await perform(.durableWrite) { db, now in
            let statement = "UPDATE installs SET expires = iif(revoked ISNULL, expires, ?3), revoked = NULL"
            guard try db.change("\(statement) WHERE \(liveInstall)", id, now, now + ttl) else { return false }
            if announcing { try db.announce(.restored, of: id, at: now) }
            return true
        }
    }

    package func deleteInstall(_ id: String) async throws -> Bool {
        try await change(id, by: "DELETE FROM installs", announcing: .deleted)
    }

    private func change(_ id: String, by statement: String, announcing kind: Revocation.Kind) async throws -> Bool {
        try await perform(.durableWrite) { db, now in
            guard try db.change("\(statement) WHERE \(liveInstall)", id, now) else { return false }
            try db.announce(kind, of: id, at: now)
            return true
        }
    }

    package func announce(_ kind: Revocation.Kind, of id: String, detail: String?, repeating original: Timestamp?)
        async throws
    {
        try await perform(.durableWrite) { db, now in try db.announce(kind, of: id, detail: detail, at: original ?? now)
        }
    }

    package func revocations(after cursor: String?) async throws -> (entries: [Revocation], cursor: String?) {
        try await perform(.read) { db, _ in
            let rows = try db.query(
                "SELECT * FROM revocations WHERE sequence > ? ORDER BY sequence LIMIT 1000",
                cursor.flatMap { Int($0) } ?? 0
            ) { row in
                let at = Timestamp(milliseconds: row.int(2) ?? 0)
                let entry = Revocation(name: row.bytes(1).text, flag: row.int(3), at: at, position: row.int(0) ?? 0)
                return (row.bytes(0).text, entry)
            }
            return (rows.map(\.1), rows.last?.0 ?? cursor)
        }
    }

    // MARK: Values

    package func value(_ name: String) async throws -> Bytes? {
        try await perform(.read) { db, now in try db.entry("v:" + name, at: now)?.value }
    }

    package func compareAndSwap(_ name: String, from old: Bytes?, to new: Bytes?, ttl: TimeSpan) async throws -> Bool {
        try await perform(.durableWrite) { db, now in
            guard try db.entry("v:" + name, at: now)?.value == old else { return false }
            if let new {
                try db.put("v:" + name, new, until: now + ttl)
            } else {
                try db.change("DELETE FROM entries WHERE name = ?", "v:" + name)
            }
            return true
        }
    }

    package func increment(_ name: String, limit: Int, ttl: TimeSpan) async throws -> Int? {
        try await perform(.durableWrite) { db, now in
            let entry = try db.entry("v:" + name, at: now)
            let count = entry?.value.slice.decimal ?? 0
            guard count < limit else { return nil }
            try db.put("v:" + name, String(count + 1).bytes, until: entry?.expires ?? now + ttl)
            return count + 1
        }
    }

    package func schedule(_ id: String, at time: Timestamp?, in queue: WorkQueue) async throws {
        _ = try await perform(.durableWrite) { db, _ in
            try time.map { try db.change("REPLACE INTO \(queue.rawValue) VALUES (?, ?)", id, $0) }
                ?? db.change("DELETE FROM \(queue.rawValue) WHERE install = ?", id)
        }
    }

    package func leaseDue(for lease: TimeSpan, in queue: WorkQueue) async throws -> String? {
        try await perform(.write) { db, now in
            try db.query(
                """
                UPDATE \(queue.rawValue) SET at = ?2
                WHERE install = (SELECT install FROM \(queue.rawValue) WHERE at <= ?1 ORDER BY at LIMIT 1)
                RETURNING install
                """, now, now + lease
            ) { $0.bytes(0).text }.first
        }
    }

    package func scan(_ keyspace: Keyspace, prefix: String, after cursor: String?) async throws -> (
        names: [String], cursor: String?
    ) {
        let (lead, sql) =
            switch keyspace {
            case .installs:
                ("", "SELECT id FROM installs WHERE id > ?1 AND id < ?2 AND (expires > ?3 OR revoked NOTNULL)")
            case .values: ("v:", "SELECT name FROM entries WHERE name > ?1 AND name < ?2 AND expires > ?3")
            }
        // Names are ASCII, so DEL sorts after all of them.
        let names = try await perform(.read) { db, now in
            try db.query(sql + " ORDER BY 1 LIMIT 500", lead + (cursor ?? prefix), lead + prefix + "\u{7f}", now) {
                $0.bytes(0).dropFirst(lead.utf8.count).text
            }
        }
        return (names, names.count < 500 ? nil : names.last)
    }
}

/// Takes the id and the time as its first two values.
private let liveInstall: String = "id = ?1 AND (expires > ?2 OR revoked NOTNULL)"

extension Database {
    func entry(_ name: String, at now: Timestamp) throws -> (value: Bytes, expires: Timestamp)? {
        try query("SELECT value, expires FROM entries WHERE name = ? AND expires > ?", name, now) {
            ($0.bytes(0), Timestamp(milliseconds: $0.int(1) ?? 0))
        }.first
    }

    fileprivate func announce(_ kind: Revocation.Kind, of id: String, detail: String? = nil, at now: Timestamp) throws {
        let (name, flag) = Revocation.stored(kind, of: id, detail: detail)
        try change("INSERT INTO revocations VALUES (NULL, ?, ?, ?)", name, now, flag)
    }

    func put(_ name: String, _ value: Bytes, until expiry: Timestamp) throws {
        try change("REPLACE INTO entries VALUES (?, ?, ?)", name, value, expiry)
    }
}
