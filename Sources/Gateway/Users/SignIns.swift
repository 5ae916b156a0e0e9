import Policy
import Primitives
import Store
import Synchronization

/// The API has named a user in its reply to an install.
struct SignIn: Sendable {
    let user: String
    let installID: String
    let at: Timestamp
    /// The request's `signInDigest`.
    let request: String
    /// A banned user would not get the reply.
    var isEnforced: Bool
    var stepUp: TimeSpan?
    /// The request showed the install's key.
    let isProved: Bool
    /// This replica holds the install's user to be banned.
    let isSanctioned: Bool
    /// What the request gave for the rate limits that go by a value.
    var values: [String] = []
    /// It waited for the store, and gives way to a later one.
    var isLate: Bool = false
}

/// What one replica keeps of sign-ins for when the store is down.
package final class SignInMemory: Sendable {
    private static let maximumWaiting: Int = 10000

    /// A hash of the user that was last recorded on each install.
    private let recorded: Mutex<BoundedCache<String, Int>> = Mutex(BoundedCache(capacity: 100_000))
    private let waiting: Mutex<[String: SignIn]> = Mutex([:])

    package init() {}

    func isRecorded(_ user: String, on id: String) -> Bool { recorded.withLock { $0.value(for: id) } == user.hashValue }

    fileprivate func noteRecorded(_ signIn: SignIn) {
        recorded.withLock { $0.insert(signIn.user.hashValue, for: signIn.installID) }
    }

    /// Keeps one for each install and user.
    func postpone(_ signIn: SignIn) {
        var late = signIn
        (late.stepUp, late.isLate) = (nil, true)
        waiting.withLock { if $0.count < Self.maximumWaiting { $0[late.installID + late.user] = late } }
    }

    fileprivate func takeWaiting() -> [SignIn] {
        waiting.withLock { waiting in
            defer { waiting = [:] }
            return waiting.values.sorted { $0.at < $1.at }
        }
    }
}

/// Records who uses an install. A banned user takes no install from another, and leaves none to a new account.
package final class SignIns {
    let memory: SignInMemory
    let bans: UserBans
    private let exceptions: UserExceptions
    private let store: any Store
    private let retention: Policy.Retention
    private let abuse: any AbuseWatch
    private let clock: WallClock
    private let log: Log

    package init(
        store: any Store, retention: Policy.Retention, memory: SignInMemory, revocations: RevocationCache,
        abuse: any AbuseWatch, clock: @escaping WallClock, log: Log
    ) {
        self.log = log
        self.store = store
        self.retention = retention
        self.memory = memory
        self.abuse = abuse
        self.clock = clock
        bans = UserBans(store: store, revocations: revocations)
        exceptions = UserExceptions(store: store, revocations: revocations)
    }

    /// Records those that the store could not take.
    package func recordWaiting() async throws {
        var rest = memory.takeWaiting()[...]
        defer { for signIn in rest { memory.postpone(signIn) } }
        while let signIn = rest.first {
            // A damaged install would hold up all the others.
            if let stored = try await store.readableInstall(signIn.installID) {
                _ = try await apply(signIn, to: stored, isRetry: true)
            }
            rest = rest.dropFirst()
        }
    }

    func sanction(of user: String) async throws -> Sanction? {
        try await bans.bannedAt(user).map { .userBanned(at: $0, isShared: false) }
    }

    /// Gives the ban that stands against the reply. A retry completes whatever an earlier attempt began.
    /// `known` is the install as this request has read it.
    func record(_ signIn: SignIn, on known: Install? = nil, isRetry: Bool) async throws -> Sanction? {
        // Most responses name the same user again, and cost one read at most.
        func isNothingNew(on install: Install) -> Bool {
            guard let latest = install.users.last, latest.id == signIn.user, signIn.at - latest.lastSeen < .hours(1),
                install.unnamedUser == nil, signIn.stepUp == nil, !signIn.isSanctioned, !isRetry,
                install.knows(signIn.values, of: signIn.user), !signIn.isProved || install.provedUsers.last == latest
            else { return false }
            memory.noteRecorded(signIn)
            return true
        }
        if let known, isNothingNew(on: known) { return nil }
        guard let stored = try await store.install(signIn.installID) else { return try await sanction(of: signIn.user) }
        return isNothingNew(on: stored.install) ? nil : try await apply(signIn, to: stored, isRetry: isRetry)
    }

    private func apply(_ signIn: SignIn, to stored: InstallRecord, isRetry: Bool) async throws -> Sanction? {
        let install = stored.install
        let ofUser = try await sanction(of: signIn.user)
        let ofInstall = try await bans.sanction(on: install)
        if signIn.isLate, install.latestUser.map({ $0.lastSeen > signIn.at }) == true { return ofUser }
        if let ofInstall, ofUser != nil || !install.users.contains(where: { $0.id == signIn.user }) {
            // Only an earlier user, who is not banned, takes the install back.
            if isRetry || !signIn.isSanctioned { try await bans.publish(on: install.id) }
            return ofUser ?? ofInstall
        }
        // The banned user gets no session, so the install stays with the user it has.
        if let ofUser, signIn.isEnforced, install.latestUser != nil { return ofUser }

        try await link(signIn, to: stored)
        try await exceptions.note(signIn.user, on: install, isRetry: isRetry || signIn.isLate)
        // Read again, for a ban that has come meanwhile and has not found this install.
        let found = try await sanction(of: signIn.user)
        if found != nil || ofInstall != nil || signIn.isSanctioned { try await bans.publish(on: install.id) }
        if found == nil { memory.noteRecorded(signIn) }
        return found
    }

    private func link(_ signIn: SignIn, to stored: InstallRecord) async throws {
        let (user, id, now) = (signIn.user, signIn.installID, signIn.at)
        var before: [String] = []
        // The history first: if the second write fails, the next response repeats both.
        let history = try await UserHistory.modify(user, in: store, retention: retention.history, at: now) { history in
            before = history.installs.map(\.text)
            let first = history.installs.first { $0.text == id }?.first ?? now
            history.installs = history.installs.filter { $0.text != id } + [.init(text: id, first: first, last: now)]
        }
        let dropped = Array(Set(before).subtracting(history.installs.map(\.text)))
        try await UnlistedInstalls(ofUser: StoreKey.digest(user), in: store).add(
            dropped, for: retention.installs, at: now)

        let lifetime = stored.install.isProvisional ? retention.installs : nil
        let linked = try await store.modifyInstall(id, startingFrom: stored, ttl: lifetime) { install in
            let isChange = install.users.last?.id != user
            if signIn.stepUp != nil || isChange { install.stepUpUntil = signIn.stepUp.map { clock() + $0 } }
            install.add(
                Install.User(id: user, lastSeen: now), isProved: signIn.isProved,
                forgettingBefore: now - retention.history)
            if isChange, install.users.count > 1 { install.signInRequest = signIn.request }
            install.unnamedUser = nil
            install.remember(signIn.values, of: user)
        }
        if let linked, signIn.isProved { abuse.noteUsers(of: linked.install, at: now) }
        guard stored.install.users.last?.id != user else { return }
        log.event(
            "user_linked",
            [
                "install": id, "app": stored.install.app, "platform": stored.install.platform, "user": user,
                "user_digest": StoreKey.digest(user), "is_new": !stored.install.users.contains { $0.id == user },
            ])
    }
}
