import Net
import Primitives
import Synchronization

/// Runs operations on the database's own thread. All that gathered during one commit share the next transaction.
final class GroupCommitter: Sendable {
    enum Need: Comparable {
        /// Leaves the store's own file as it is.
        case read
        /// Survives `kill -9`. A power cut may lose it, but then the epoch changes too.
        case write
        /// Reaches the disk before it is acknowledged.
        case durableWrite
        /// Runs by itself, outside any transaction.
        case upkeep
    }

    private struct Operation: Sendable {
        let need: Need
        /// Does the work, and gives the means to acknowledge it after the commit.
        let run: @Sendable (Database) throws -> () -> Void
        let fail: @Sendable (any Error) -> Void
    }

    static let maximumQueue: Int = 50000
    /// A longer transaction could be taken for a disk that hangs.
    private static let maximumGroup: Int = 1000

    private let thread: WorkerThread<Operation>
    private let busySince: Stopwatch = Stopwatch()

    private final class Stopwatch: Sendable {
        let started: Atomic<Int> = Atomic(0)
    }

    init(_ database: Database, clock: @escaping WallClock) throws {
        thread = try WorkerThread(capacity: Self.maximumQueue) { [busySince] operations in
            for start in stride(from: 0, to: operations.count, by: Self.maximumGroup) {
                busySince.started.store(monotonicMicroseconds(), ordering: .relaxed)
                let group = operations[start...].prefix(Self.maximumGroup)
                Self.commit(group.filter { $0.need != .upkeep }, to: database, at: clock())
                for operation in group where operation.need == .upkeep {
                    do { try database.withWriteLock { try operation.run(database) }() } catch { operation.fail(error) }
                }
            }
            busySince.started.store(0, ordering: .relaxed)
        }
    }

    func perform<Value: Sendable>(_ need: Need, _ body: @escaping @Sendable (Database) throws -> Value) async throws
        -> Value
    {
        let started = busySince.started.load(ordering: .relaxed)
        guard started == 0 || monotonicMicroseconds() - started < 2_000_000 else {
            throw StoreUnavailable(
                "the store's disk has not answered for two seconds",
                age: .milliseconds((monotonicMicroseconds() - started) / 1000))
        }
        return try await withCheckedThrowingContinuation { continuation in
            let operation = Operation(
                need: need,
                run: { database in
                    let value = try body(database)
                    return { continuation.resume(returning: value) }
                }, fail: { continuation.resume(throwing: $0) })
            if !thread.submit(operation) {
                operation.fail(StoreUnavailable("the store is closed or overloaded", isOverload: true))
            }
        }
    }

    func stop() { thread.stop() }

    private static func commit(_ operations: [Operation], to database: Database, at now: Timestamp) {
        let need = operations.map(\.need).max() ?? .read
        func transact() throws -> [() -> Void] {
            if need == .durableWrite { try database.execute("PRAGMA synchronous = FULL") }
            try database.change(need == .read ? "BEGIN" : "BEGIN IMMEDIATE")
            let acknowledgements = try operations.map { try $0.run(database) }
            // Each write pays for the removal of two expired rows, so the file cannot outgrow its sweeping.
            if need != .read { try database.sweep(at: now, limit: operations.count * 2) }
            if need == .durableWrite { try database.countCommit() }
            try database.change("COMMIT")
            if need == .durableWrite { database.noteCommit() }
            return acknowledgements
        }
        do {
            for acknowledge in try need == .read ? transact() : database.withWriteLock(transact) { acknowledge() }
        } catch {
            try? database.execute("ROLLBACK")
            // On a full disk, what needs no write must go on.
            let reads = need == .read ? [] : operations.filter { $0.need == .read }
            for operation in operations where operation.need != .read || reads.isEmpty { operation.fail(error) }
            if !reads.isEmpty { commit(reads, to: database, at: now) }
        }
        if need == .durableWrite { try? database.execute("PRAGMA synchronous = NORMAL") }
    }
}
