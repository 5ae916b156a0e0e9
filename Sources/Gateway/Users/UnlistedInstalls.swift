import Primitives
import Store

/// The installs that a user's history no longer lists, since it was erased, has aged or is full. A ban looks here too.
package struct UnlistedInstalls {
    private static let capacity: Int = 1000

    private let store: any Store
    private let name: String

    package init(ofUser digest: String, in store: any Store) {
        self.store = store
        name = StoreKey.unlistedPrefix + digest
    }

    private static func ids(in stored: Bytes?) -> [String] {
        stored.flatMap { try? JSON(parsing: $0) }?["ids"].strings ?? []
    }

    func load() async throws -> [String] { Self.ids(in: try await store.value(name)) }

    package func add(_ ids: [String], for lifetime: TimeSpan, at now: Timestamp) async throws {
        guard !ids.isEmpty else { return }
        try await store.modifyValue(name, ttl: lifetime) { stored in
            let known = Self.ids(in: stored)
            let all = Array((known + ids.filter { !known.contains($0) }).suffix(Self.capacity))
            // The hour makes it a change, which renews its lifetime.
            return JSON.of(["ids": all, "hour": now.seconds / 3600]).encoded
        }
    }
}
