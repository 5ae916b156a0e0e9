import HTTP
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
            var files = FileLoader()
            self = .redis(target, tls.flatMap { files.client($0) })
            guard files.errors.isEmpty else { throw files.errors }
        }
    }

    package func store(on loop: EventLoop, clock: @escaping WallClock) -> any Store {
        switch self {
        case .sqlite(let shared): shared
        case .redis(let target, let tls): RedisStore(target, tls: tls, on: loop, clock: clock)
        }
    }
}
