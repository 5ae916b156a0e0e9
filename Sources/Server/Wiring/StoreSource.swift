import Gateway
import Net
import Policy
import Primitives
import Store

/// The store that a policy names, as each loop reaches it.
package enum StoreSource: Sendable {
    case sqlite(SQLiteStore)
    case redis(RedisTarget, TLSClient?)

    package init(_ policy: StorePolicy, role: SQLiteStore.Role, clock: @escaping WallClock) throws {
        switch policy {
        case .sqlite(let path):
            self = .sqlite(try SQLiteStore(path: path, role: role, clock: clock))
        case .redis(let target, let tls):
            var files = FileLoader.ofDisk
            self = .redis(target, tls.flatMap { files.client($0) })
            guard files.errors.isEmpty else { throw files.errors }
        }
    }

    /// For a command: opens the store, and closes it after `work`.
    package func withStore<Value>(on loop: EventLoop, _ work: (any Store) async throws -> Value) async throws -> Value {
        let store = store(on: loop) { .now }
        do {
            _ = try await store.epoch()
            let value = try await work(store)
            await store.close()
            return value
        } catch {
            await store.close()
            throw error
        }
    }

    package func store(on loop: EventLoop, clock: @escaping WallClock) -> any Store {
        switch self {
        case .sqlite(let shared): shared
        case .redis(let target, let tls): RedisStore(target, tls: tls, on: loop, clock: clock)
        }
    }
}
