import HTTP
import Net
import Policy
import Primitives
import Store

/// Reads and writes the install behind a request.
package final class InstallRepository {
    /// From its enrolment, whatever it does meanwhile. Then it enrols again.
    private static let provisionalLifetime: TimeSpan = .days(3)

    private let store: any Store
    private let retention: Policy.Retention
    private let platforms: PlatformAdapters
    let loop: EventLoop
    package let bans: UserBans
    package let exceptions: UserExceptions

    package init(
        store: any Store, retention: Policy.Retention, platforms: PlatformAdapters, revocations: RevocationCache? = nil,
        on loop: EventLoop
    ) {
        self.loop = loop
        bans = UserBans(store: store, revocations: revocations)
        exceptions = UserExceptions(store: store, revocations: revocations)
        self.store = store
        self.retention = retention
        self.platforms = platforms
    }

    func install(_ id: String) async throws(Failure) -> InstallRecord? {
        try await fromStore { try await store.install(id) }
    }

    /// An install that exists and is not revoked.
    package func activeInstall(_ id: String) async throws(Failure) -> InstallRecord {
        guard let record = try await install(id) else { throw .unknownInstall }
        if let time = record.revokedAt { try Judge.screen(.revoked(at: time)) }
        return record
    }

    /// The user whose second factor still counts on this install.
    func stepUpUser(of id: String, at now: Timestamp) async throws(Failure) -> String? {
        guard let install = try await install(id)?.install, install.stepUpUntil ?? .distantPast > now else {
            return nil
        }
        return install.users.last?.id
    }

    /// Whether users sign in on the install by this request. It is so twenty times an hour, since each reaches the API.
    func takesSignIn(_ request: RequestHead, on id: String) async throws(Failure) -> Bool {
        guard try await install(id)?.install.signInRequest == request.signInDigest else { return false }
        let rate = Rate(count: 20, period: .hours(1))
        return try await fromStore { try await store.wait(for: .signIn(install: id), at: rate) } == nil
    }

    func history(of user: String) async throws(Failure) -> UserHistory? {
        try await fromStore { try await UserHistory.load(user, from: store) }
    }

    /// An install that enrols again keeps its counter, its history and any revocation.
    package func add(_ enrolment: Enrolment, at now: Timestamp) async throws(Failure) -> Install {
        let adapter = try platforms.adapter(for: enrolment.install)
        var install = enrolment.install
        let lifetime = install.isProvisional ? min(Self.provisionalLifetime, retention.installs) : retention.installs
        if try await !fromStore({ try await store.addInstall(InstallRecord(install), ttl: lifetime) }) {
            let known = try await activeInstall(install.id)
            guard known.install.platform == install.platform, known.install.app == install.app else {
                throw Failure(
                    .appMismatch, "key_in_use", "the key belongs to \(known.install.app) on \(known.install.platform)")
            }
            install = try await update(known) { known in
                // New evidence of another kind does not make an old verdict any younger.
                if !adapter.lacksVerdict(enrolment.fresh, of: known) { known.attestedAt = now }
                enrolment.apply(to: &known, at: now)
            }
        }
        try await enrolment.afterStoring?()
        adapter.factsChanged(of: install)
        return install
    }

    /// Records a renewal or new evidence. `isRoutine` evidence comes with every request, and is written only when it
    /// says something new.
    package func renew(
        _ record: InstallRecord, with fresh: FreshFacts?, sessionKey: String? = nil, statedVersion: String? = nil,
        device: StatedDevice? = nil, isRoutine: Bool = false, at now: Timestamp
    ) async throws(Failure) -> Install {
        func change(_ install: inout Install) {
            fresh?.apply(to: &install)
            install.noteVersion(statedAs: statedVersion, beside: fresh)
            if let device { install.note(device, beside: fresh) }
            install.sessionKey = sessionKey ?? install.sessionKey
            install.renewedAt = now
            if fresh?.isUnread == false { install.attestedAt = now }
            install.forgetUsers(before: now - retention.history)
        }
        var install = record.install
        change(&install)
        let hasChanged = install.facts != record.install.facts
        if hasChanged { try platforms.adapter(for: install).factsChanged(of: install) }
        // A plain renewal only keeps the install from expiring, which need not be written every few minutes.
        let interval = min(TimeSpan.hours(1), .milliseconds(retention.installs.milliseconds / 4))
        guard hasChanged || fresh != nil && !isRoutine || now - record.install.renewedAt >= interval else {
            return install
        }
        var later = record.install
        (later.renewedAt, later.attestedAt) = (install.renewedAt, install.attestedAt)
        guard later == install else { return try await write(install, over: record, at: now, change) }
        // Nobody waits for times alone. If they are lost, the install's evidence only looks older than it is.
        await SideTask(on: loop) { [self, later] in
            try await write(later, over: record, at: now) {
                ($0.renewedAt, $0.attestedAt) = (max($0.renewedAt, now), max($0.attestedAt, later.attestedAt))
            }
        }
        return install
    }

    private func write(
        _ renewed: Install, over record: InstallRecord, at now: Timestamp, _ change: (inout Install) -> Void
    )
        async throws(Failure) -> Install
    {
        if let user = renewed.unnamedUser {
            try await fromStore {
                try await UnlistedInstalls(ofUser: user.digest, in: store).add(
                    [record.install.id], for: retention.installs, at: now)
            }
        }
        return try await update(record, change)
    }

    private func update(_ record: InstallRecord, _ change: (inout Install) -> Void) async throws(Failure) -> Install {
        let lifetime = record.install.isProvisional ? nil : retention.installs
        let updated = try await fromStore {
            try await store.modifyInstall(record.install.id, startingFrom: record, ttl: lifetime, change)
        }
        guard let updated else { throw .unknownInstall }
        return updated.install
    }
}

extension Install {
    /// An id in either base64 alphabet, in its stored form.
    package static func canonicalID(_ id: String) -> String? {
        id.base64Decoded.flatMap { $0.count == 32 ? $0.base64URL : nil }
    }
}
