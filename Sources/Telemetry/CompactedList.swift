import Net
import Primitives
import Store

/// A list in the store to which replicas add pieces without waiting for each other. Now and then, one of them replaces
/// the pieces with their sum.
struct CompactedList {
    /// Each item starts with random bytes, so that a list which someone else has compacted is never taken for unchanged.
    private static let tagSize: Int = 8
    /// A writer compacts when there are this many pieces, or when pieces like its own would take this much room.
    private static let maximumPieces: Int = 256
    private static let maximumBytes: Int = 1 << 20

    let name: String
    let lifetime: TimeSpan
    let store: any Store
    let sum: @Sendable ([ByteSlice]) -> Bytes

    func pieces() async throws -> [ByteSlice] { try await store.items(of: name).map { $0.dropFirst(Self.tagSize) } }

    func add(_ piece: Bytes) async throws {
        let count = try await store.append([.random(Self.tagSize) + piece], to: name, ListOptions(ttl: lifetime))
        if count >= Self.maximumPieces || count * piece.count >= Self.maximumBytes { try await compact() }
    }

    /// False if another writer came first. With `always`, even a single piece goes through `sum`.
    @discardableResult
    func compact(always: Bool = false) async throws -> Bool {
        let items = try await store.items(of: name)
        guard let first = items.first, always || items.count > 1 else { return true }
        let merged = await inBackground { [sum] in sum(items.map { $0.dropFirst(Self.tagSize) }) }
        return try await store.replaceFirst(
            items.count, of: name, startingWith: first, with: .random(Self.tagSize) + merged)
    }
}
