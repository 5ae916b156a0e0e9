import Store
import TestSupport
import Testing

/// A SQLite store notices when it has been put back, and keeps its files to itself.
struct RestoreTests {
    let scratch = try! Scratch()
    let clock = TestClock()
    var path: String { scratch.path + "/s.db" }

    private func shell(_ script: String) async throws -> String {
        let child = try Child(["sh", "-ec", "cd \(scratch.path); \(script)"])
        #expect(try await child.end() == 0, "\(child.errors)")
        return child.output.trimmed
    }

    /// Serves for a while, and gives the time of the last loss.
    private func serve() async throws -> Timestamp? {
        clock.advance(.seconds(1))
        var store: SQLiteStore? = try SQLiteStore(path: path, role: .gateway, clock: clock.read)
        let lostAt = store?.knownEpoch?.lostAt
        _ = try await store?.increment("uses", limit: 9, ttl: .hours(1))
        await store.take()?.close()
        try await eventually("the file to close") { !File.exists(path + "-wal") }
        return lostAt
    }

    @Test(arguments: [
        ("python3 -c \"import sqlite3; sqlite3.connect('s.db').execute('VACUUM INTO ?', ['b'])\"", "mv b s.db"),
        ("cp s.db b", "cp b s.db"),
        ("cp s.db b", "rm s.db*; mv b s.db"),
        ("mkdir b; cp -a s.db* b", "sleep 0.6; cp -a b/* ."),
    ])
    func aRestoreIsNoticed(backUp: String, restore: String) async throws {
        #expect(try await serve() == .distantPast)
        _ = try await shell(backUp)
        #expect(try await serve() == .distantPast)
        _ = try await shell(restore)
        let noticed = try await serve()
        #expect(noticed == clock.now)
        #expect(try await serve() == noticed)
    }

    @Test func aCommandBetweenTwoStartsIsNoRestore() async throws {
        let tool = try SQLiteStore(path: path, role: .tool(creating: true), clock: clock.read)
        #expect(try await tool.increment("n", limit: 9, ttl: .hours(1)) == 1)
        let gateway = try SQLiteStore(path: path, role: .gateway, clock: clock.read)
        await gateway.close()
        #expect(try await tool.increment("n", limit: 9, ttl: .hours(1)) == 2)
        let next = try SQLiteStore(path: path, role: .gateway, clock: clock.read)
        #expect(next.knownEpoch?.lostAt == .distantPast)
        for store in [tool, next] { await store.close() }
    }

    @Test func onlyItsOwnerReadsTheStore() async throws {
        let modes = "stat -c %a s.db s.db-wal s.db-shm s.db.lock | uniq"
        let gateway = try SQLiteStore(path: path, role: .gateway, clock: clock.read)
        #expect(try await shell(modes) == "600")
        _ = try await shell("chmod 644 s.db*")
        let tool = try SQLiteStore(path: path, role: .tool(creating: false), clock: clock.read)
        #expect(try await shell(modes) == "600")
        for store in [tool, gateway] { await store.close() }
    }
}
