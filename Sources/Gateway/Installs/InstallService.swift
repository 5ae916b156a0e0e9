import HTTP
import KeyAttestation
import Net
import Policy
import Store

/// What an operator can ask of and do to installs and users, from the command line or the admin API.
package struct InstallService {
    let store: any Store
    let policy: Policy
    let loop: EventLoop
    let clock: WallClock

    package init(store: any Store, policy: Policy, on loop: EventLoop, clock: @escaping WallClock) {
        self.store = store
        self.policy = policy
        self.loop = loop
        self.clock = clock
    }

    package var appNames: [String] { policy.apps.map(\.name) }

    /// An id in either base64 alphabet, in its stored form.
    package static func canonical(_ id: String) -> String? {
        id.base64Decoded.flatMap { $0.count == 32 ? $0.base64URL : nil }
    }

    /// Some installs, in no order, and the cursor for more.
    package func page(after cursor: String?) async throws -> (records: [InstallRecord], cursor: String?) {
        var ids = [String]()
        var cursor = cursor
        // A scan of Redis may pass over many other keys before it finds one.
        for _ in 0..<100 {
            let found = try await store.scan(.installs, prefix: "", after: cursor)
            ids = ids + found.names
            cursor = found.cursor
            if ids.count >= 100 || cursor == nil { break }
        }
        let records = try await loop.map(ids) { try await store.install($0) }.compactMap { $0 }
        return (records.map(withoutExpiredUsers), cursor)
    }

    private func withoutExpiredUsers(_ record: InstallRecord) -> InstallRecord {
        var install = record.install
        install.forgetUsers(before: clock() - policy.retention.history)
        return install == record.install ? record : record.replacing(install)
    }

    /// One line each, with tiers as they would be given now.
    package func summaries(of records: [InstallRecord]) async throws -> [JSON] {
        let revoked = try await KeyRevocations.saved(in: store) ?? .empty
        return try await loop.map(records) { summary(of: $0, facts: try await facts(of: $0.install, revoked: revoked)) }
    }

    package func facts(of install: Install, revoked: RevocationList? = nil) async throws -> Facts {
        var history: UserHistory? = nil
        var revoked: RevocationList? = revoked
        if let user = install.users.last { history = try await UserHistory.load(user.id, from: store) }
        if revoked == nil { revoked = try await KeyRevocations.saved(in: store) }
        return Facts(
            of: install, history: history, revoked: revoked ?? .empty, withoutPlay: false, policy: policy, at: clock())
    }

    private func summary(of record: InstallRecord, facts: Facts) -> JSON {
        let install = record.install
        return .of([
            "id": install.id, "app": install.app, "platform": install.platform,
            "tier": Platform(rawValue: install.platform).flatMap { policy.tiers.tier(for: facts, on: $0) } ?? "none",
            "app_version": facts.appVersion, "enrolled_at": install.enrolledAt, "attested_at": install.attestedAt,
            "last_seen": install.renewedAt, "revoked_at": record.revokedAt,
        ])
    }

    /// All that is known of one install, with the conditions that keep it out of each higher tier.
    package func story(of id: String) async throws -> JSON? {
        guard let id = Self.canonical(id), let record = try await store.install(id).map(withoutExpiredUsers) else {
            return nil
        }
        let install = record.install
        let now = clock()
        let facts = try await facts(of: install)
        let platform = Platform(rawValue: install.platform) ?? .debug
        var story = summary(of: record, facts: facts)
        let held = story["tier"].string ?? ""
        story["facts"] = facts.json
        story["missed_tiers"] =
            policy.tiers.all.prefix { $0.name != held }.map {
                JSON.of(["tier": $0.name, "why": policy.tiers.why(not: $0.name, for: facts, on: platform).detail])
            }.json
        story["observed"] =
            (policy.tiers[held]?.unmetObservedConditions(of: facts, on: platform) ?? []).map(\.description).json
        story["users"] =
            install.users.map { JSON.of(["id": $0.id, "last_seen": $0.lastSeen]) }.json
        story["step_up_until"] = install.stepUpUntil.flatMap { $0 > now ? $0.json : nil } ?? .null
        if platform == .apple {
            story["counter"] = Int(record.counter).json
            story["counter_faults"] = record.counterFaults.json
        }
        if !install.serials.isEmpty { story["chain_revoked"] = facts[.key].isEmpty.json }
        return story
    }

    /// False for an unknown install.
    package func revoke(_ id: String) async throws -> Bool {
        guard let id = Self.canonical(id) else { return false }
        return try await store.revokeInstall(id)
    }

    /// Removes an install, its receipt and its place in its users' history. It may enrol again.
    package func delete(_ id: String) async throws -> Bool {
        guard let id = Self.canonical(id) else { return false }
        // A damaged record must still be deletable.
        for user in (try? await store.install(id))?.install.users ?? [] {
            _ = try await UserHistory.modify(user.id, in: store, retention: policy.retention.history, at: clock()) {
                $0.installs.removeAll { $0.text == id }
            }
        }
        try await StoredReceipt.forget(id, in: store)
        return try await store.deleteInstall(id)
    }

    package func history(of user: String) async throws -> JSON? { try await UserHistory.load(user, from: store)?.json }

    /// Removes a user's history, and the user from each install in it. The installs stay.
    package func forget(user: String) async throws -> Bool {
        guard let history = try await UserHistory.load(user, from: store) else { return false }
        for entry in history.installs {
            try await store.modifyInstall(entry.text) { install in
                if install.users.last?.id == user { install.stepUpUntil = nil }
                install.users.removeAll { $0.id == user }
            }
        }
        try await store.modifyValue(UserHistory.name(of: user), ttl: .seconds(1)) { _ in nil }
        return true
    }
}
