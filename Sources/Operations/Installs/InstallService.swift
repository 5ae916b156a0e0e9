import Abuse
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
    package let abuse: AbuseMonitor
    let platforms: PlatformAdapters
    private let installs: InstallRepository
    private let classifier: Classifier
    private let judge: Judge

    /// It reads none of the policy's files and calls no vendor. Without a replica's `abuse`, it learns that from the store.
    package init(
        store: any Store, policy: Policy, on loop: EventLoop, abuse: AbuseMonitor? = nil, clock: @escaping WallClock
    ) {
        self.store = store
        self.policy = policy
        self.abuse =
            abuse ?? AbuseMonitor(policy, state: AbuseState(clock: clock), store: store, outlets: nil, on: loop)
        var files = FileLoader { _ in throw OperatorError("no file is read") }
        platforms = PlatformAdapters(
            PlatformAdapters.setups.map { $0.init(policy, files: &files) },
            PlatformDependencies(policy: policy, store: store, loop: loop, clock: clock))
        self.loop = loop
        judge = Judge(policy)
        self.clock = clock
        installs = InstallRepository(store: store, retention: policy.retention, platforms: platforms, on: loop)
        classifier = Classifier(policy, platforms: platforms, installs: installs, readsUserHistory: true)
    }

    var bans: UserBans { installs.bans }
    var exceptions: UserExceptions { installs.exceptions }

    package var explainer: Explainer {
        Explainer(policy, platforms: platforms, installs: installs, classifier: classifier, abuse: abuse)
    }

    /// Some installs, in no order, and the cursor for more.
    package func page(after cursor: String?) async throws -> (records: [InstallRecord], cursor: String?) {
        let (ids, cursor) = try await names(in: .installs, after: cursor)
        let records = try await loop.map(ids) { try await store.install($0) }.compactMap { $0 }
        return (records.map(withoutExpiredUsers), cursor)
    }

    /// Calls `body` with every install, a page at a time. Gives their number.
    package func eachPage(_ body: ([InstallRecord]) async throws -> Void) async throws -> Int {
        var count: Int = 0
        var cursor: String? = nil
        repeat {
            let found = try await page(after: cursor)
            try await body(found.records)
            count = count + found.records.count
            cursor = found.cursor
        } while cursor != nil
        return count
    }

    /// About a hundred. A scan of Redis may pass over many other keys before it finds one.
    private func names(in keyspace: Keyspace, prefix: String = "", after cursor: String?) async throws -> (
        names: [String], cursor: String?
    ) {
        var (names, cursor) = ([String](), cursor)
        for _ in 0..<100 {
            let found = try await store.scan(keyspace, prefix: prefix, after: cursor)
            (names, cursor) = (names + found.names, found.cursor)
            if names.count >= 100 || cursor == nil { break }
        }
        return (names, cursor)
    }

    /// Some banned users, and the cursor for more. One whose history is gone is known only by a digest.
    package func bannedUsers(after cursor: String?) async throws -> (bans: [JSON], cursor: String?) {
        let (names, cursor) = try await names(in: .values, prefix: StoreKey.banPrefix, after: cursor)
        let found = try await loop.map(names.map { String($0.dropFirst(StoreKey.banPrefix.count)) }) {
            digest -> JSON? in
            guard let time = try await bans.bannedAt(digest: digest) else { return nil }
            let user = try await UserHistory.load(digest: digest, from: store)?.user
            return JSON.of(["user": user, "user_digest": digest, "banned_at": time])
        }
        return (found.compactMap { $0 }, cursor)
    }

    func withoutExpiredUsers(_ record: InstallRecord) -> InstallRecord {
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
        return InstallSummary(
            record: record, facts: facts, tier: try? judge.tier(for: facts, on: platform, of: record.install.app))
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
        if let user = record.install.latestUser { bannedAt = try await bans.bannedAt(digest: user.digest) }
        return InstallDetails(
            summary: summary, missedTiers: missed, unmetObserved: observed.map(\.description),
            stepUpUntil: record.install.stepUpUntil.flatMap { $0 > clock() ? $0 : nil },
            userBannedAt: bannedAt, deviceMark: try await DeviceRecord.load(id, from: store)?.mark,
            platformMembers: ((adapter as? any PlatformRecords)?.details(of: record, facts: summary.facts) ?? [])
                + (try await abuseMembers(of: record.install)))
    }

    /// Removes an install, what is kept beside it, and its place in its users' history. It may enrol again.
    func delete(_ id: String) async throws -> Bool {
        let install = try await store.readableInstall(id)?.install
        for user in install?.users ?? [] {
            _ = try await UserHistory.modify(user.id, in: store, retention: policy.retention.history, at: clock()) {
                $0.installs.removeAll { $0.text == id }
            }
        }
        for adapter in platforms.records { try await adapter.forget(install: id) }
        // A mark stays on the device, so what could lift it stays too.
        try await DeviceRecord.modify(id, in: store, at: clock()) { $0?.isLasting == true ? $0 : nil }
        if let install, try await bans.sanction(on: install) != nil {
            try await store.announce(.unbanned, of: id)
        }
        try await ListHolds.clear(of: id, in: store)
        try await RefusalArchive(store: store, clock: clock).erase([id])
        if let install { try await abuse.state.forget(install, in: store, index: index) }
        return try await store.deleteInstall(id)
    }

    /// Asks for the install's device to be marked. Nil if the policy has no way to.
    func markDevice(of id: String) async throws -> DeviceRecord? {
        guard let install = try await store.install(id)?.install, platforms.deviceMemory(of: install) != nil else {
            return nil
        }
        return try await DeviceRecord.modify(id, in: store, at: clock()) { known in
            var device = known ?? DeviceRecord(of: install)
            (device.mark, device.failures) = (.marking, 0)
            return device
        }
    }

    /// False if there is no mark. With `again`, one that is being lifted is tried afresh.
    func liftMark(of id: String, again: Bool) async throws -> Bool {
        guard let mark = try await DeviceRecord.load(id, from: store)?.mark, mark != .lifted, again || mark != .lifting
        else { return false }
        try await DeviceRecord.modify(id, in: store, at: clock()) { known in
            var device = known
            device?.mark = .lifting
            device?.failures = 0
            return device
        }
        return true
    }

    /// Whether the API has named this user, as far as the store still knows.
    package func knows(user: String) async throws -> Bool {
        if try await UserHistory.load(user, from: store) != nil { return true }
        return try await !installIDs(of: user).isEmpty
    }

    package func installIDs(of user: String) async throws -> [String] {
        try await bans.installs(of: StoreKey.digest(user)).sorted()
    }

    /// Removes a user's history and refusals, and their id from each install, the audit log and the store's files.
    /// Their exception ends. The installs stay, and so does a ban. False if nothing held the id.
    func forget(user: String) async throws -> Bool {
        let digest = StoreKey.digest(user)
        let ids = try await Array(bans.installs(of: digest))
        var wasHeld = try await store.value(UserHistory.name(of: user)) != nil
        if try await exceptions.exception(of: digest) != nil {
            wasHeld = try await exceptions.change(to: nil, of: digest, at: clock()).isChange || wasHeld
        }
        try await RefusalArchive(store: store, clock: clock).erase([user] + ids)
        try await UnlistedInstalls(ofUser: digest, in: store).add(ids, for: policy.retention.installs, at: clock())
        for id in ids {
            var hadUser = false
            let changed = try await store.modifyInstall(id) { install in
                hadUser = install.users.contains { $0.id == user }
                install.forgetUsers { $0.id == user }
            }
            wasHeld = wasHeld || hadUser
            // It may have been shared with this user alone.
            if hadUser, let changed, try await bans.sanction(on: changed.install) != nil {
                try await bans.publish(on: id)
            }
        }
        if try await AuditLog(store: store).erase(user: user) { wasHeld = true }
        try await store.modifyValue(UserHistory.name(of: user), ttl: .seconds(1)) { _ in nil }
        // Whatever was found, so that repeating it completes one that was cut short.
        try await store.scrub()
        return wasHeld
    }
}
