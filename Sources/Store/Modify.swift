import Primitives
import Synchronization

extension Store {
    /// Changes an install without losing a change that another replica makes meanwhile. Nil if it is unknown.
    @discardableResult
    package func modifyInstall(
        _ id: String, startingFrom known: InstallRecord? = nil, ttl: TimeSpan? = nil, _ change: (inout Install) -> Void
    ) async throws -> InstallRecord? {
        let key = WriterQueues.Key(store: ObjectIdentifier(self), keyspace: .installs, name: id)
        var isQueued = false
        defer { if isQueued { WriterQueues.shared.leave(key) } }
        var known = known
        for _ in 0..<Self.attempts {
            if let old = known.take() {
                var changed = old.install
                change(&changed)
                if changed == old.install, ttl == nil { return old }
                if try await replaceInstall(old, with: changed, ttl: ttl) { return old.replacing(changed) }
            }
            if !isQueued { try await WriterQueues.shared.enter(key) }
            isQueued = true
            known = try await install(id)
            if known == nil { return nil }
        }
        throw StoreUnavailable("too many writers are changing one install", isOverload: true)
    }

    /// The same for a value. A change to nil deletes it.
    package func modifyValue(_ name: String, ttl: TimeSpan, _ change: (Bytes?) -> Bytes?) async throws {
        try await modifyValue(name, ttl: { _ in ttl }, change)
    }

    /// For a value whose lifetime depends on what it becomes.
    package func modifyValue(_ name: String, ttl: (Bytes?) -> TimeSpan, _ change: (Bytes?) -> Bytes?) async throws {
        let key = WriterQueues.Key(store: ObjectIdentifier(self), keyspace: .values, name: name)
        try await WriterQueues.shared.enter(key)
        defer { WriterQueues.shared.leave(key) }
        for _ in 0..<Self.attempts {
            let old = try await value(name)
            let new = change(old)
            if new == old { return }
            if try await compareAndSwap(name, from: old, to: new, ttl: ttl(new)) { return }
        }
        throw StoreUnavailable("too many writers are changing one value", isOverload: true)
    }

    /// An attempt fails only because another writer's has succeeded, so this many writers at once all land.
    private static var attempts: Int { 1000 }
}

/// Lets the writers of one key on one store go in order of arrival, so that they do not undo each other's attempts.
private final class WriterQueues: Sendable {
    struct Key: Hashable {
        let store: ObjectIdentifier
        let keyspace: Keyspace
        let name: String
    }

    static let shared: WriterQueues = WriterQueues()
    private static let maximumWaiting: Int = 1000

    /// A key is present while a writer is at work on it.
    private let waiting: Mutex<[Key: [CheckedContinuation<Void, any Error>]]> = Mutex([:])

    func enter(_ key: Key) async throws {
        try await withCheckedThrowingContinuation { (writer: CheckedContinuation<Void, any Error>) in
            waiting.withLock { waiting in
                guard let count = waiting[key]?.count else {
                    waiting[key] = []
                    return writer.resume()
                }
                guard count < Self.maximumWaiting else {
                    return writer.resume(throwing: StoreUnavailable("too many writers await one key", isOverload: true))
                }
                waiting[key]?.append(writer)
            }
        }
    }

    func leave(_ key: Key) {
        let next = waiting.withLock { waiting in
            if waiting[key]?.isEmpty == true { waiting[key] = nil }
            return waiting[key]?.removeFirst()
        }
        next?.resume()
    }
}
