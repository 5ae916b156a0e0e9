import Gateway
import Net
import Platforms
import Policy
import Primitives
import Store
import Telemetry

/// What an operator can ask of and do to installs and users, from the command line or the admin API.
package struct InstallService {
    package let policy: Policy
    package let store: any Store
    package let loop: EventLoop
    let clock: WallClock
    let platforms: PlatformAdapters
    private let installs: InstallRepository
    private let classifier: Classifier

    /// It reads none of the policy's files and calls no vendor.
    package init(
        store: any Store, policy: Policy, on loop: EventLoop, clock: @escaping WallClock
    ) {
        self.store = store
        self.policy = policy
        var files = FileLoader { _ in throw OperatorError("no file is read") }
        platforms = PlatformAdapters(
            PlatformAdapters.setups.map { $0.init(policy, files: &files) },
            PlatformDependencies(policy: policy, store: store, loop: loop, clock: clock))
        self.loop = loop
        self.clock = clock
        installs = InstallRepository(store: store, retention: policy.retention, platforms: platforms)
        classifier = Classifier(policy, platforms: platforms, installs: installs, readsUserHistory: true)
    }

    package var explainer: Explainer { Explainer(judge: Judge(policy), installs: installs, classifier: classifier) }

    /// Some installs, in no order, and the cursor for more.
    package func page(after cursor: String?) async throws -> (records: [InstallRecord], cursor: String?) {
        var ids: [String] = []
        var cursor = cursor
        // A scan of Redis may pass over many other keys before it finds one.
        for _ in 0..<100 {
            let found = try await store.scan(.installs, prefix: "", after: cursor)
            ids += found.names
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

    package func summaries(of records: [InstallRecord]) async throws -> [InstallSummary] {
        try await loop.map(records) { try await summary(of: $0) }
    }

    private func summary(of record: InstallRecord) async throws(Failure) -> InstallSummary {
        // A later release may have stored a platform that this one does not know.
        guard let platform = Platform(rawValue: record.install.platform) else {
            return InstallSummary(record: record, facts: Facts(record.install.facts), tier: nil)
        }
        let facts = try await classifier.currentFacts(of: record.install, at: clock())
        return InstallSummary(record: record, facts: facts, tier: policy.tiers.tier(for: facts, on: platform))
    }

    package func details(of id: String) async throws -> InstallDetails? {
        guard let id = Install.canonicalID(id), let record = try await store.install(id).map(withoutExpiredUsers)
        else { return nil }
        let summary = try await summary(of: record)
        let adapter = try? platforms.adapter(for: record.install)
        var missed: [InstallDetails.MissedTier] = []
        var observed: [UnmetCondition] = []
        if let platform = adapter?.platform {
            missed = policy.tiers.all.prefix { $0.name != summary.tier }.map {
                .init(name: $0.name, why: policy.tiers.why(not: $0.name, for: summary.facts, on: platform).detail)
            }
            observed = policy.tiers[summary.tier ?? ""]?.unmetObservedConditions(of: summary.facts, on: platform) ?? []
        }
        var bannedAt: Timestamp?
        if let user = record.install.users.last { bannedAt = try await installs.bans.bannedAt(user.id) }
        return InstallDetails(
            summary: summary, missedTiers: missed, unmetObserved: observed.map(\.description),
            stepUpUntil: record.install.stepUpUntil.flatMap { $0 > clock() ? $0 : nil },
            userBannedAt: bannedAt, deviceMark: try await DeviceRecord.load(id, from: store)?.mark,
            platformMembers: (adapter as? any PlatformRecords)?.details(of: record, facts: summary.facts) ?? [])
    }

    /// Removes an install, what is kept beside it, and its place in its users' history. It may enrol again.
    func delete(_ id: String) async throws -> Bool {
        // A damaged record must still be deletable.
        let users = (try? await store.install(id))?.install.users ?? []
        for user in users {
            _ = try await UserHistory.modify(user.id, in: store, retention: policy.retention.history, at: clock()) {
                $0.installs.removeAll { $0.text == id }
            }
        }
        for adapter in platforms.records { try await adapter.forget(install: id) }
        // A mark stays on the device, so what could lift it stays too.
        try await DeviceRecord.modify(id, in: store, at: clock()) { $0?.isLasting == true ? $0 : nil }
        try await installs.bans.userChanged(from: users.last?.id, to: nil, on: id)
        try await RefusalArchive(store: store, clock: clock).erase([id])
        return try await store.deleteInstall(id)
    }

    package func history(of user: String) async throws -> JSON? { try await UserHistory.load(user, from: store)?.json }

    /// Removes a user's history and refusals, and the user from each install. The installs stay, and so does a ban.
    func forget(user: String) async throws -> Bool {
        let history = try await UserHistory.load(user, from: store)
        try await RefusalArchive(store: store, clock: clock).erase([user] + (history?.installs.map(\.text) ?? []))
        guard let history else { return false }
        for entry in history.installs {
            let changed = try await store.modifyInstall(entry.text) { install in
                if install.users.last?.id == user { install.stepUpUntil = nil }
                install.users.removeAll { $0.id == user }
            }
            try await installs.bans.userChanged(from: user, to: changed?.install.users.last?.id, on: entry.text)
        }
        try await store.modifyValue(UserHistory.name(of: user), ttl: .seconds(1)) { _ in nil }
        return true
    }
}
