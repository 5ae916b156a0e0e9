import Gateway
import Primitives
import Store

/// Carries the log lines of commands through the store to one replica, so that they reach whatever reads its log.
package struct CommandLog {
    private static let capacity: Int = 10000

    private let store: any Store

    package init(store: any Store) { self.store = store }

    func leave(_ lines: [Bytes]) async throws {
        guard !lines.isEmpty else { return }
        let terms = ListOptions(ttl: .days(7), capacity: Self.capacity, isDurable: true)
        _ = try await store.append(lines, to: StoreKey.commandLog, terms)
    }

    /// The replica that replaces the waiting lines with a mark writes them.
    package func collect(into log: Log) async throws {
        let items = try await store.items(of: StoreKey.commandLog)
        let lines = items.filter { $0.last == 10 }
        guard !lines.isEmpty,
            try await store.replaceFirst(
                items.count, of: StoreKey.commandLog, startingWith: items[0], with: Bytes.random(9).hex.bytes)
        else { return }
        log.write(Bytes(lines.joined()))
    }
}
