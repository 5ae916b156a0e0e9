import Policy
import Primitives
import Store

/// Banned users. The store has each ban under a digest of the user's id, and is asked whenever an install is given a
/// tier. Tokens that are out already learn of it through the log of revocations.
package struct UserBans {

    /// A ban lasts until it is lifted, and every value in the store needs a lifetime.
    package static let lifetime: TimeSpan = .days(36500)

    private let store: any Store

    package init(store: any Store) { self.store = store }

    private func name(of user: String) -> String { StoreKey.banPrefix + StoreKey.digest(user) }

    package func bannedAt(_ user: String) async throws -> Timestamp? {
        try await store.value(name(of: user)).map {
            // A time that cannot be read lifts no ban.
            Timestamp(milliseconds: (try? JSON(parsing: $0))?["at"].int ?? 0)
        }
    }

    /// Throws if the install's latest user is banned.
    func check(_ install: Install) async throws(Failure) {
        guard let user = install.users.last?.id, let time = try await fromStore({ try await bannedAt(user) }) else {
            return
        }
        throw .userBanned(at: time)
    }

    /// Gives the number of installs whose latest user this is.
    package func ban(_ user: String, at now: Timestamp) async throws -> Int {
        // The ban first: a replica that names the user on another install meanwhile then either finds it, or is found.
        try await store.modifyValue(name(of: user), ttl: Self.lifetime) {
            $0 ?? JSON.of(["at": now.milliseconds]).encoded
        }
        return try await announce(.banned, onInstallsOf: user)
    }

    /// False if the user was not banned.
    package func unban(_ user: String) async throws -> Bool {
        let wasBanned = try await bannedAt(user) != nil
        try await store.modifyValue(name(of: user), ttl: Self.lifetime) { _ in nil }
        // Whatever was found, so that repeating it completes one that was cut short.
        _ = try await announce(.unbanned, onInstallsOf: user)
        return wasBanned
    }

    /// For an install whose latest user has just been written, or removed.
    package func userChanged(from old: String?, to new: String?, on id: String) async throws {
        if let new, try await bannedAt(new) != nil { return try await store.announce(.banned, of: id) }
        if let old, old != new, try await bannedAt(old) != nil { try await store.announce(.unbanned, of: id) }
    }

    private func announce(_ kind: Revocation.Kind, onInstallsOf user: String) async throws -> Int {
        var count = 0
        for entry in try await UserHistory.load(user, from: store)?.installs ?? []
        where try await store.install(entry.text)?.install.users.last?.id == user {
            try await store.announce(kind, of: entry.text)
            count += 1
        }
        return count
    }
}
