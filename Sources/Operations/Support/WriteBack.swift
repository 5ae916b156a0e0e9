import Gateway
import Net
import Policy
import Primitives
import Store

/// After the store may have lost writes, holds each change that this replica knows of against it, and makes those
/// again that it lacks. So no replica refuses from memory what the store would admit.
package struct WriteBack {
    private static let batch: Int = 250

    private let installs: InstallService
    private var store: any Store { installs.store }
    private var bans: UserBans { installs.bans }

    /// Works until nothing is in doubt. What a failure leaves undone stays in doubt.
    package static func run(from revocations: RevocationCache, log: Log, to installs: () -> InstallService) async throws
    {
        while revocations.hasDoubts {
            let work = WriteBack(installs: installs())
            // An operator may have overruled a change since the log was last read.
            try await revocations.refresh(using: work.store)
            let changes = revocations.takeDoubted(limit: batch)
            var lost: [Revocation] = []
            var fault: (any Error)?
            _ = try await work.installs.loop.map(changes) { change in
                do {
                    guard try await work.restore(change) else { return }
                    revocations.noteWrittenBack(change.entry)
                    lost.append(change.entry)
                } catch {
                    // It may have been written all the same.
                    revocations.noteWrittenBack(change.entry)
                    revocations.doubt(change.entry)
                    fault = error
                }
            }
            try await work.report(lost, to: log)
            if let fault { throw fault }
        }
    }

    /// The operator's own entry may be lost too. The log line that was written beside it has the name and the reason.
    private func report(_ lost: [Revocation], to log: Log) async throws {
        guard !lost.isEmpty else { return }
        log.warn("writes_lost", "the store had lost \(lost.count) changes, which were written back")
        let author = try AuditEntry.Author(name: "attestgate", reason: "written back after the store lost it")
        let actions = SupportActions(on: installs, by: author, log: log)
        for (kind, entries) in Dictionary(grouping: lost, by: \.kind) {
            let action: AuditEntry.Action =
                switch kind {
                case .revoked, .marked: .revoked
                case .restored, .unmarked: .unrevoked
                case .deleted, .erased: .deleted
                case .allowed, .userAllowed, .review: .allowed
                case .userBanned, .banned, .held, .shared: .banned
                case .userUnbanned, .unbanned: .unbanned
                }
            let isOfUser = [.userBan, .history, .userException].contains(kind.topic)
            try await actions.record(
                action, entries.map { isOfUser ? .userDigest($0.subject) : .install($0.subject) },
                detail: kind.topic == .mark ? "with the device" : nil)
        }
    }

    /// Says whether the store lacked the change.
    private func restore(_ change: DoubtedChange) async throws -> Bool {
        let entry = change.entry
        let wasLost: Bool
        switch entry.kind.topic {
        case .installBan: return try await restoreBan(on: entry, isLogged: change.isLogged)
        case .userBan: wasLost = try await restoreUserBan(entry)
        case .exception: wasLost = try await restoreException(entry)
        case .userException: wasLost = try await restoreUserException(entry)
        // The loss has ended every token that it was meant for.
        case .review: return false
        case .mark: wasLost = try await restoreMark(entry)
        case .history: wasLost = try await restoreErasure(entry)
        case .install:
            guard let found = try await restoreInstall(change) else { return false }
            wasLost = found
        }
        // With its own time, so that it overrules no change that has come since.
        if !change.isLogged {
            try await store.announce(entry.kind, of: entry.subject, detail: entry.detail, repeating: entry.at)
        }
        return wasLost
    }

    /// Nil if the entry no longer applies.
    private func restoreInstall(_ change: DoubtedChange) async throws -> Bool? {
        let entry = change.entry
        guard let record = try await store.install(entry.subject) else {
            guard entry.kind == .revoked else { return false }
            // Its enrolment is lost too, so it is as good as reinstalled.
            try await store.announce(.deleted, of: entry.subject)
            return nil
        }
        switch entry.kind {
        case .revoked where record.revokedAt == nil:
            let revoked = InstallRecord(record.install, revokedAt: entry.at)
            _ = try await store.addInstall(revoked, ttl: installs.policy.retention.installs)
            return true
        case .restored where record.revokedAt != nil:
            return try await store.unrevokeInstall(
                entry.subject, ttl: installs.policy.retention.installs, announcing: false)
        case .deleted:
            // It may have enrolled or been imported again, which the log does not show.
            let isRecent = installs.clock() - entry.at < .minutes(10)
            guard record.install.enrolledAt < entry.at, !change.isLogged || isRecent else { return false }
            return try await installs.delete(entry.subject)
        default:
            return false
        }
    }

    private func restoreUserBan(_ entry: Revocation) async throws -> Bool {
        let wasLost = try await bans.set(digest: entry.subject, bannedAt: entry.kind == .userBanned ? entry.at : nil)
        if wasLost { try await bans.publish(onInstallsOf: entry.subject) }
        return wasLost
    }

    /// The user's ban is back by now. What may still be missing is that the user was named on this install.
    private func restoreBan(on entry: Revocation, isLogged: Bool) async throws -> Bool {
        var wasLost = false
        if let digest = entry.detail, try await bans.bannedAt(digest: digest) != nil {
            try await store.modifyInstall(entry.subject) { install in
                wasLost = install.latestUser.map { $0.digest != digest && $0.lastSeen < entry.at } ?? true
                if wasLost { install.unnamedUser = Install.LatestUser(digest: digest, lastSeen: entry.at) }
            }
        }
        if wasLost, let digest = entry.detail {
            try await UnlistedInstalls(ofUser: digest, in: store)
                .add([entry.subject], for: installs.policy.retention.installs, at: installs.clock())
        }
        if try await !bans.agrees(with: entry) || !isLogged { try await bans.publish(on: entry.subject) }
        return wasLost
    }

    private func restoreException(_ entry: Revocation) async throws -> Bool {
        guard let given = entry.detail.flatMap(TierException.init(stored:)) else { return false }
        let exception = given.until > entry.at ? given : nil
        var wasLost = false
        try await store.modifyInstall(entry.subject) { install in
            var facts = Facts(install.facts)
            // An install that has been deleted since has lost its exception with the rest.
            wasLost = facts.exception != exception && install.enrolledAt <= entry.at
            if wasLost { facts.exception = exception }
            install.facts = facts.values
        }
        // Tokens have been made since the loss.
        if wasLost { try await store.announce(.review, of: entry.subject) }
        return wasLost
    }

    private func restoreUserException(_ entry: Revocation) async throws -> Bool {
        let exception = entry.detail.flatMap(TierException.init(stored:))
        let wasLost = try await installs.exceptions.set(exception, of: entry.subject, at: installs.clock())
        // Its installs may have lost their flags, which were written after it.
        if wasLost || exception != nil { try await installs.exceptions.publish(onInstallsOf: entry.subject) }
        return wasLost
    }

    private func restoreMark(_ entry: Revocation) async throws -> Bool {
        guard entry.kind == .marked else { return try await installs.liftMark(of: entry.subject, again: false) }
        let mark = try await DeviceRecord.load(entry.subject, from: store)?.mark
        guard mark != .marking, mark != .marked else { return false }
        return try await installs.markDevice(of: entry.subject) != nil
    }

    /// A user who has come back since has a new history, which stays.
    private func restoreErasure(_ entry: Revocation) async throws -> Bool {
        guard let history = try await UserHistory.load(digest: entry.subject, from: store),
            history.lastSeen ?? .distantPast <= entry.at
        else { return false }
        return try await installs.forget(user: history.user)
    }
}
