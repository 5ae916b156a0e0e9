import Store
import Synchronization

/// Entries for changes that a replica makes whether or not the store is up. They wait here until it is.
package final class AuditOutbox: Sendable {
    private static let capacity: Int = 100

    private let waiting: Mutex<[AuditEntry]> = Mutex([])

    package init() {}

    package func add(_ entry: AuditEntry) { waiting.withLock { $0 = ($0 + [entry]).suffix(Self.capacity) } }

    package func send(to store: any Store) async throws {
        let entries = waiting.withLock { waiting in
            defer { waiting = [] }
            return waiting
        }
        do { try await AuditLog(store: store).add(entries) } catch {
            waiting.withLock { $0 = (entries + $0).suffix(Self.capacity) }
            throw error
        }
    }
}
