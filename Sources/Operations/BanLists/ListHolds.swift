import Primitives
import Store

/// The lists to which alone an install owes its revocation, or its device's mark. One that was made in any other way
/// has no holds, so that undoing a list never lifts it.
struct ListHolds {
    enum Effect: String, CaseIterable { case revoked, marked }

    /// With more, it stands by itself.
    private static let maximumLists: Int = 100

    private let store: any Store
    private let key: String

    init(_ effect: Effect, of id: String, in store: any Store) {
        self.store = store
        key = StoreKey.listHolds(effect.rawValue, of: id)
    }

    private static func lists(in stored: Bytes?) -> [String] { stored?.text.pieces(" ") ?? [] }

    /// Call it before the effect is made, so that a list that was cut short can be repeated.
    func add(_ list: String, isInEffect: Bool) async throws {
        try await store.modifyValue(key, ttl: .forever) { stored in
            guard isInEffect else { return list.bytes }
            let lists = Self.lists(in: stored).filter { $0 != list } + [list]
            return stored == nil || lists.count > Self.maximumLists ? nil : lists.joined(separator: " ").bytes
        }
    }

    /// Nil stands for a part of some list, which can be told only where no second list has a hold.
    func isHeld(onlyBy list: String?) async throws -> Bool {
        let lists = Self.lists(in: try await store.value(key))
        return lists.count == 1 && lists[0] == list ?? lists[0]
    }

    func remove(_ list: String) async throws {
        try await store.modifyValue(key, ttl: .forever) { stored in
            let rest = Self.lists(in: stored).filter { $0 != list }
            return rest.isEmpty ? nil : rest.joined(separator: " ").bytes
        }
    }

    func clear() async throws { try await store.modifyValue(key, ttl: .forever) { _ in nil } }

    static func clear(of id: String, in store: any Store) async throws {
        for effect in Effect.allCases { try await ListHolds(effect, of: id, in: store).clear() }
    }
}
