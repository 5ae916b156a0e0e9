import Gateway
import Net
import Policy
import Primitives
import Store

/// Every change that an operator can make, from the admin API or a command. Each is logged and audited, and
/// returns only once the store cannot lose it.
package struct SupportActions {
    /// What became of one install in a revocation.
    package enum Revoked: String, Sendable {
        case unknown
        case revoked
        /// Its device's mark is on its way to the vendor.
        case marking
        /// The mark waits for the install's next contact.
        case awaitingContact = "awaiting_contact"
        /// The policy has no device memory for its app and platform.
        case cannotMark = "not_configured"
    }

    /// A larger bulk action is one entry in the audit log for each so many installs, so that it cannot push the others out.
    private static let mostEntries: Int = 1000

    let installs: InstallService
    let author: AuditEntry.Author
    private let log: Log
    var store: any Store { installs.store }
    var now: Timestamp { installs.clock() }

    package init(on installs: InstallService, by author: AuditEntry.Author, log: Log) {
        self.installs = installs
        self.author = author
        self.log = log
    }

    package func record(_ action: AuditEntry.Action, _ targets: [AuditEntry.Target], detail: String? = nil) async throws
    {
        func entry(_ target: AuditEntry.Target) -> AuditEntry {
            AuditEntry(time: now, author: author, action: action, target: target, detail: detail)
        }
        for target in targets { entry(target).write(to: log) }
        var audited = targets
        if targets.count > Self.mostEntries {
            let ids = targets.compactMap { target -> String? in if case .install(let id) = target { id } else { nil } }
            audited = stride(from: 0, to: ids.count, by: Self.mostEntries).map {
                .many("\(ids.count) installs", ids: Array(ids[$0...].prefix(Self.mostEntries)))
            }
        }
        try await AuditLog(store: store).add(audited.map(entry))
    }

    // MARK: The fleet

    /// Starts an override, or with nil ends any.
    package func override(_ relaxation: Relaxation?, for span: TimeSpan) async throws -> Override {
        let order = try Override(relaxation, for: span, at: now)
        return try await store.confirmed {
            let given = try await StoredOverride(store: store).give(order, clock: installs.clock)
            let entry = order.auditEntry(by: author, at: now)
            entry.write(to: log)
            try await AuditLog(store: store).add([entry])
            return given
        }
    }

    // MARK: Installs

    /// Gives a result for each id. Each revocation stands by itself, so undoing a list leaves it.
    package func revoke(_ ids: [String], markingDevices: Bool) async throws -> [Revoked] {
        try await store.confirmed {
            try await revokeAll(ids, markingDevices: markingDevices) { id in
                try await ListHolds(.revoked, of: id, in: store).clear()
                if markingDevices { try await ListHolds(.marked, of: id, in: store).clear() }
            }
        }
    }

    func revokeAll(_ ids: [String], markingDevices: Bool, first prepare: @escaping (String) async throws -> Void)
        async throws -> [Revoked]
    {
        try await each(ids, unknown: .unknown, recording: .revoked, detail: markingDevices ? "with the device" : nil) {
            id, note in
            try await prepare(id)
            guard try await store.revokeInstall(id) else { return .unknown }
            note()
            return markingDevices ? try await markDevice(of: id) : .revoked
        }
    }

    /// Works on many installs at once. Those for which `work` calls `note` are recorded, even if the store fails midway.
    func each<Outcome>(
        _ ids: [String], unknown: Outcome, recording action: AuditEntry.Action?, detail: String? = nil,
        _ work: @escaping (_ id: String, _ note: () -> Void) async throws -> Outcome
    ) async throws -> [Outcome] {
        var done: [AuditEntry.Target] = []
        var results: [Outcome] = []
        var fault: (any Error)?
        for start in stride(from: 0, to: ids.count, by: 500) where fault == nil {
            results += try await installs.loop.map(Array(ids[start...].prefix(500))) { given -> Outcome in
                guard let id = Install.canonicalID(given) else { return unknown }
                do { return try await work(id) { done.append(.install(id)) } } catch {
                    fault = error
                    return unknown
                }
            }
        }
        if let action { try await record(action, done, detail: detail) }
        if let fault { throw fault }
        return results
    }

    private func markDevice(of id: String) async throws -> Revoked {
        guard let device = try await installs.markDevice(of: id) else { return .cannotMark }
        try await store.announce(.marked, of: id)
        return device.token == nil ? .awaitingContact : .marking
    }

    /// Lifts a revocation and its mark, or the mark of a device that was refused. False for an unknown id.
    package func unrevoke(_ given: String) async throws -> Bool {
        guard let id = Install.canonicalID(given) else { return false }
        return try await store.confirmed {
            let isStored = try await liftRevocation(of: id)
            let hasMark = try await liftMark(of: id)
            try await ListHolds.clear(of: id, in: store)
            guard isStored || hasMark else { return false }
            try await record(.unrevoked, [.install(id)], detail: hasMark ? "with the device" : nil)
            return true
        }
    }

    func liftRevocation(of id: String) async throws -> Bool {
        try await store.unrevokeInstall(id, ttl: installs.policy.retention.installs)
    }

    func liftMark(of id: String) async throws -> Bool {
        guard try await installs.liftMark(of: id, again: true) else { return false }
        try await store.announce(.unmarked, of: id)
        return true
    }

    private func exception(tier named: String, for span: TimeSpan) throws -> TierException {
        let names = installs.policy.tiers.all.map(\.name)
        guard
            let tier = names.first(where: { $0 == named })
                ?? names.first(where: { $0.lowercased() == named.lowercased() })
        else {
            throw InvalidAction(
                "the policy has no tier \(named.clipped(to: 64)); use one of \(names.joined(separator: ", "))")
        }
        guard span <= TierException.longest else {
            throw InvalidAction("an exception lasts at most \(TierException.longest)")
        }
        return TierException(tier: tier, until: now + span)
    }

    /// Gives the install at least `tier` for `span`. A span of zero ends an exception. Nil for an unknown install.
    package func allow(_ given: String, tier named: String, for span: TimeSpan) async throws -> TierException? {
        let exception = try exception(tier: named, for: span)
        let tier = exception.tier
        guard let id = Install.canonicalID(given) else { return nil }
        return try await store.confirmed { () -> TierException? in
            // An install without evidence may have been about to expire.
            let lifetime = span > .zero ? installs.policy.retention.installs : nil
            let changed = try await store.modifyInstall(id, ttl: lifetime) { install in
                var facts = Facts(install.facts)
                facts.exception = span > .zero ? exception : nil
                install.facts = facts.values
            }
            guard changed != nil else { return nil }
            let announced = span > .zero ? exception : TierException(tier: tier, until: Timestamp(milliseconds: 0))
            try await store.announce(.allowed, of: id, detail: announced.stored)
            try await record(.allowed, [.install(id)], detail: "tier \(tier) for \(span)")
            return exception
        }
    }

    /// False for an unknown install.
    package func delete(_ given: String) async throws -> Bool {
        guard let id = Install.canonicalID(given) else { return false }
        return try await store.confirmed {
            guard try await installs.delete(id) else { return false }
            try await record(.deleted, [.install(id)])
            return true
        }
    }

    // MARK: Users

    private func checkID(of user: String) throws {
        guard (1...UserHistory.maximumIDSize).contains(user.utf8.count) else {
            throw InvalidAction("a user's id has from 1 to \(UserHistory.maximumIDSize) bytes")
        }
    }

    /// As `allow`, for every install whose latest user this is or will be. Also gives how many there are now.
    package func allow(user: String, tier: String, for span: TimeSpan) async throws -> (
        exception: TierException, installs: Int
    ) {
        try checkID(of: user)
        let exception = try exception(tier: tier, for: span)
        return try await store.confirmed {
            let count = try await installs.exceptions
                .change(to: span > .zero ? exception : nil, of: StoreKey.digest(user), at: now).installs
            try await record(.allowed, [.user(user)], detail: "tier \(exception.tier) for \(span)")
            return (exception, count)
        }
    }

    /// Gives the number of installs that it refuses now. The user need not have been seen yet.
    package func ban(_ user: String) async throws -> Int {
        try checkID(of: user)
        return try await store.confirmed {
            let count = try await installs.bans.change(digest: StoreKey.digest(user), bannedAt: now).installs
            try await record(.banned, [.user(user)])
            return count
        }
    }

    /// False if the user was not banned.
    package func unban(_ user: String) async throws -> Bool {
        try await store.confirmed {
            guard try await installs.bans.change(digest: StoreKey.digest(user), bannedAt: nil).isChange else {
                return false
            }
            try await record(.unbanned, [.user(user)])
            return true
        }
    }

    /// False for a user whose id nothing held.
    package func forget(user: String) async throws -> Bool {
        try await store.confirmed {
            guard try await installs.forget(user: user) else { return false }
            try await store.announce(.erased, of: StoreKey.digest(user))
            let entry = AuditEntry(time: now, author: author, action: .deleted, target: .user(user), detail: nil)
            entry.write(to: log)
            try await AuditLog(store: store).add([entry.withoutUserID])
            return true
        }
    }
}
