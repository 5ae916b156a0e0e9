import Policy
import Primitives
import Store

/// Banned users. The store has each ban under a digest of the user's id, and is asked whenever an install is given a
/// tier. Tokens that are out already learn of it through the log of revocations.
package struct UserBans {
    private let store: any Store
    private let revocations: RevocationCache?

    /// With `revocations`, this replica knows at once what it announces.
    package init(store: any Store, revocations: RevocationCache? = nil) {
        self.store = store
        self.revocations = revocations
    }

    package func bannedAt(_ user: String) async throws -> Timestamp? {
        try await bannedAt(digest: StoreKey.digest(user))
    }

    package func bannedAt(digest: String) async throws -> Timestamp? {
        try await store.value(StoreKey.banPrefix + digest).map {
            // A time that cannot be read lifts no ban.
            Timestamp(milliseconds: (try? JSON(parsing: $0))?["at"].int ?? 0)
        }
    }

    /// The ban of the install's latest user.
    package func sanction(on install: Install) async throws -> Sanction? {
        guard let latest = install.latestUser, let time = try await bannedAt(digest: latest.digest) else { return nil }
        if install.signInRequest != nil {
            for user in install.users where try await bannedAt(user.id) == nil {
                return .userBanned(at: time, isShared: true)
            }
        }
        return .userBanned(at: time, isShared: false)
    }

    /// Sets a ban, or with nil lifts it. An earlier ban keeps its time. Says whether that was a change.
    package func set(digest: String, bannedAt time: Timestamp?) async throws -> Bool {
        var isChange = false
        try await store.modifyValue(StoreKey.banPrefix + digest, ttl: .forever) { stored in
            isChange = (stored == nil) != (time == nil)
            return time.map { stored ?? JSON.of(["at": $0.milliseconds]).encoded }
        }
        return isChange
    }

    /// The same, and tells every replica. Also gives the number of installs whose latest user this is.
    package func change(digest: String, bannedAt time: Timestamp?) async throws -> (isChange: Bool, installs: Int) {
        // The ban first: a replica that names the user on another install meanwhile then either finds it, or is found.
        let isChange = try await set(digest: digest, bannedAt: time)
        // Whatever was found, so that repeating it completes one that was cut short.
        try await store.announce(time == nil ? .userUnbanned : .userBanned, of: digest)
        return (isChange, try await publish(onInstallsOf: digest))
    }

    /// Every install on which the user is known to have been.
    package func installs(of digest: String) async throws -> Set<String> {
        let listed = try await UserHistory.load(digest: digest, from: store)?.installs.map(\.text) ?? []
        return Set(listed + (try await UnlistedInstalls(ofUser: digest, in: store).load()))
    }

    /// A damaged install cannot renew, and must not keep news from the others.
    func readableInstalls(of digest: String) async throws -> [InstallRecord] {
        var found: [InstallRecord] = []
        for id in try await installs(of: digest) {
            if let record = try await store.readableInstall(id) { found.append(record) }
        }
        return found
    }

    /// Gives the number of installs whose latest user this is.
    @discardableResult
    package func publish(onInstallsOf digest: String) async throws -> Int {
        var count = 0
        for install in try await readableInstalls(of: digest).map(\.install) {
            let isLatest = install.latestUser?.digest == digest
            // An earlier user's ban decides whether another's leaves the install shared.
            if !isLatest, try await sanction(on: install) == nil { continue }
            if isLatest { count += 1 }
            try await publish(on: install.id)
        }
        return count
    }

    /// Tells every replica whether the install's latest user is banned.
    package func publish(on id: String) async throws {
        var entry = try await standing(of: id)
        // A ban or a sign-in may cross the announcement, which must not then be the last word.
        for _ in 0..<8 {
            if entry.kind != .unbanned { try await store.announce(.banned, of: id) }
            try await store.announce(entry.kind, of: id, detail: entry.digest)
            let current = try await standing(of: id)
            guard current == entry else {
                entry = current
                continue
            }
            try await revocations?.refresh(using: store)
            return
        }
        throw StoreUnavailable("too many writers are changing one install's user", isOverload: true)
    }

    /// Whether an entry of the log says what the store does.
    package func agrees(with entry: Revocation) async throws -> Bool {
        let kind = try await standing(of: entry.subject).kind
        return entry.kind == .banned ? kind != .unbanned : kind == entry.kind
    }

    private func standing(of id: String) async throws -> (kind: Revocation.Kind, digest: String?) {
        guard let install = try await store.install(id)?.install, let sanction = try await sanction(on: install) else {
            return (.unbanned, nil)
        }
        return (sanction.isShared ? .shared : .held, install.latestUser?.digest)
    }
}
