import Gateway
import Net
import Policy
import Primitives
import Store

/// Revoking a list of installs, and undoing that. With `isDryRun`, each says what it would do and changes nothing.
extension SupportActions {
    /// What became of one install when a list was undone.
    package enum Undone: Sendable {
        case unknown, notRevoked, unrevoked
        /// It was also revoked before the list, by itself since, or by another list.
        case kept
    }

    package func revoke(list ids: [String], markingDevices: Bool, isDryRun: Bool = false) async throws -> [Revoked] {
        let list = Self.name(of: ids)
        guard !isDryRun else {
            return try await each(ids, unknown: .unknown, recording: nil) { id, _ in
                guard let record = try await store.install(id) else { return .unknown }
                return markingDevices && installs.platforms.deviceMemory(of: record.install) == nil
                    ? .cannotMark : .revoked
            }
        }
        return try await store.confirmed {
            try await store.modifyValue(StoreKey.appliedList(list), ttl: .forever) { _ in [1] }
            return try await revokeAll(ids, markingDevices: markingDevices) { id in
                // One whose record cannot be read is revoked all the same, and an undo says that it is kept.
                guard let record = try await store.readableInstall(id) else { return }
                try await ListHolds(.revoked, of: id, in: store).add(list, isInEffect: record.revokedAt != nil)
                guard markingDevices else { return }
                let mark = try await DeviceRecord.load(id, from: store)?.mark
                let isMarked = mark == .marked || mark == .marking || mark == .found
                try await ListHolds(.marked, of: id, in: store).add(list, isInEffect: isMarked)
            }
        }
    }

    /// Lifts what only this list has brought about. Ids that were never revoked as one list count as a part of one.
    package func unrevoke(list ids: [String], isDryRun: Bool = false) async throws -> [Undone] {
        let name = Self.name(of: ids)
        let list = try await store.value(StoreKey.appliedList(name)) == nil ? nil : name
        func undoAll() async throws -> [Undone] {
            try await each(ids, unknown: .unknown, recording: isDryRun ? nil : .unrevoked, detail: "with its list") {
                id, note in
                guard let record = try await store.install(id) else { return .unknown }
                let isLifted = try await ListHolds(.revoked, of: id, in: store).isHeld(onlyBy: list)
                if !isDryRun, try await undo(list, on: id) { note() }
                return record.revokedAt == nil ? .notRevoked : isLifted ? .unrevoked : .kept
            }
        }
        return isDryRun ? try await undoAll() : try await store.confirmed(undoAll)
    }

    /// False if nothing was lifted.
    private func undo(_ list: String?, on id: String) async throws -> Bool {
        var isChanged = false
        for effect in ListHolds.Effect.allCases {
            let holds = ListHolds(effect, of: id, in: store)
            guard try await holds.isHeld(onlyBy: list) else {
                if let list { try await holds.remove(list) }
                continue
            }
            let isLifted = effect == .revoked ? try await liftRevocation(of: id) : try await liftMark(of: id)
            isChanged = isChanged || isLifted
            try await holds.clear()
        }
        return isChanged
    }

    /// The same for the same installs, however their file was saved.
    private static func name(of ids: [String]) -> String {
        StoreKey.digest(Set(ids.compactMap(Install.canonicalID)).sorted().joined())
    }
}
