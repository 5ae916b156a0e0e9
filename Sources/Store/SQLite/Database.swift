import CSQLite
import Net
import Primitives

/// A value that can be bound to a statement.
protocol SQLValue {
    func bind(to statement: OpaquePointer, at index: Int32) -> Int32
}

extension Int: SQLValue {
    func bind(to statement: OpaquePointer, at index: Int32) -> Int32 {
        sqlite3_bind_int64(statement, index, Int64(self))
    }
}

extension Timestamp: SQLValue {
    func bind(to statement: OpaquePointer, at index: Int32) -> Int32 { milliseconds.bind(to: statement, at: index) }
}

extension String: SQLValue {
    func bind(to statement: OpaquePointer, at index: Int32) -> Int32 {
        shim_bind_text(statement, index, self, Int32(utf8.count))
    }
}

extension Array: SQLValue where Element == UInt8 {
    func bind(to statement: OpaquePointer, at index: Int32) -> Int32 {
        shim_bind_blob(statement, index, self, Int32(count))
    }
}

/// One SQLite connection with its prepared statements. Used by one thread at a time.
final class Database: @unchecked Sendable {
    /// The current row of a statement.
    struct Row {
        fileprivate let statement: OpaquePointer

        func int(_ column: Int32) -> Int? {
            sqlite3_column_type(statement, column) == SQLITE_NULL ? nil : Int(sqlite3_column_int64(statement, column))
        }

        func bytes(_ column: Int32) -> Bytes {
            let start = sqlite3_column_blob(statement, column)
            return Bytes(UnsafeRawBufferPointer(start: start, count: Int(sqlite3_column_bytes(statement, column))))
        }
    }

    private static let busyTimeout: TimeSpan = .milliseconds(1500)

    let path: String
    /// The gateway's lock file, once there is one.
    private(set) var lockFile: File?
    private var handle: OpaquePointer?
    private var statements: [String: OpaquePointer] = [:]

    init(path: String, creating: Bool) throws {
        self.path = path
        // SQLite would let everyone read a file that it made. Its other files take the mode of this one.
        if creating { _ = try? File(creating: path, secret: true) }
        let flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (creating ? SQLITE_OPEN_CREATE : 0)
        try check(sqlite3_open_v2(path, &handle, flags, nil))
        sqlite3_busy_timeout(handle, Int32(Self.busyTimeout.milliseconds))
        if sqlite3_db_readonly(handle, "main") == 1 { try check(SQLITE_READONLY) }
    }

    deinit { close() }

    private var realPath: String { sqlite3_db_filename(handle, "main").map { String(cString: $0) } ?? path }

    /// For the whole process.
    func keepTemporaryFilesBeside() throws {
        let directory = realPath.prefix(through: realPath.lastIndex(of: "/") ?? realPath.startIndex)
        try execute("PRAGMA temp_store_directory = '\(directory.map { $0 == "'" ? "''" : String($0) }.joined())'")
    }

    /// Closes the store's files to other users. Gives those that stay open, as they belong to someone else.
    func makeFilesPrivate() -> [String] {
        let real = realPath
        return [real, real + "-wal", real + "-shm", path + ".lock"].filter { !File.makePrivate($0) }
    }

    func close() {
        for statement in statements.values { sqlite3_finalize(statement) }
        sqlite3_close(handle)
        statements = [:]
        handle = nil
    }

    /// Before SQLite 3.51.3, one process's commit can be lost during another's checkpoint, which SQLite's own locks
    /// allow. Checkpoints happen inside commits, so a gateway and commands take turns at those.
    func withWriteLock<Value>(_ body: () throws -> Value) throws -> Value {
        if lockFile == nil { lockFile = try? File(sharing: path + ".lock") }
        guard let lockFile else { return try body() }
        guard let value = try lockFile.withWriteLock(within: Self.busyTimeout, body) else {
            // Only a gateway or a command takes turns, so the store is at work.
            throw StoreUnavailable(failure(SQLITE_BUSY).description, isOverload: true)
        }
        return value
    }

    /// Runs statements that take no values and are not worth keeping.
    func execute(_ script: String) throws { try check(sqlite3_exec(handle, script, nil, nil, nil)) }

    /// Runs one statement, and says whether it changed a row.
    @discardableResult
    func change(_ sql: String, _ values: (any SQLValue)?...) throws -> Bool {
        _ = try rows(sql, values) { _ in }
        return sqlite3_changes(handle) > 0
    }

    func query<Value>(_ sql: String, _ values: (any SQLValue)?..., read: (Row) throws -> Value) throws -> [Value] {
        try rows(sql, values, read: read)
    }

    private func rows<Value>(_ sql: String, _ values: [(any SQLValue)?], read: (Row) throws -> Value) throws -> [Value]
    {
        let statement = try prepared(sql)
        defer { sqlite3_reset(statement) }
        for (index, value) in zip(Int32(1)..., values) {
            try check(value?.bind(to: statement, at: index) ?? sqlite3_bind_null(statement, index))
        }
        var found: [Value] = []
        while case let status = sqlite3_step(statement), status != SQLITE_DONE {
            if status != SQLITE_ROW { try check(status) }
            found.append(try read(Row(statement: statement)))
        }
        return found
    }

    private func prepared(_ sql: String) throws -> OpaquePointer {
        if let known = statements[sql] { return known }
        var statement: OpaquePointer?
        if handle != nil { try check(sqlite3_prepare_v2(handle, sql, -1, &statement, nil)) }
        guard let statement else { throw StoreUnavailable("the store \(path) is closed") }
        statements[sql] = statement
        return statement
    }

    private func check(_ status: Int32) throws { if status != SQLITE_OK { throw failure(status) } }

    private func failure(_ status: Int32) -> StoreUnavailable {
        let fix =
            switch status & 0xff {
            case SQLITE_FULL, SQLITE_IOERR: "free space on its disk, or check the disk"
            case SQLITE_READONLY, SQLITE_PERM: "let this user write the file and its directory"
            case SQLITE_CANTOPEN: "check that its directory exists and that this user may write there"
            case SQLITE_CORRUPT, SQLITE_NOTADB: "restore it from a backup, or name another file"
            case SQLITE_BUSY, SQLITE_LOCKED: "end the other program that is writing to it"
            default: "restore it from a backup if this persists"
            }
        let cause = String(cString: sqlite3_errcode(handle) == status ? sqlite3_errmsg(handle) : sqlite3_errstr(status))
        let lacksDescriptor = status & 0xff == SQLITE_CANTOPEN && SocketError(diagnosing: cause).isExhaustion
        return StoreUnavailable(
            "cannot use the store \(path): \(cause); \(fix)",
            isOverload: [SQLITE_FULL, SQLITE_NOMEM].contains(status & 0xff) || lacksDescriptor)
    }
}
