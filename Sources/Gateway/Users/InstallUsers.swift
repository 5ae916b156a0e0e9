import HTTP
import Primitives
import Store

/// Who uses an install. What is added here is stored beside its facts, which every release carries along.
extension Install {
    /// The user whose ban would refuse the install.
    package struct LatestUser: Equatable {
        package let digest: String
        package let lastSeen: Timestamp

        package init(digest: String, lastSeen: Timestamp) {
            self.digest = digest
            self.lastSeen = lastSeen
        }
    }

    private static let unnamedUserName: String = "unnamed_user"
    private static let signInName: String = "sign_in"
    private static let unprovedName: String = "unproved_users"

    /// The latest user, where their id has been erased or has aged out.
    package var unnamedUser: LatestUser? {
        get {
            guard let parts = facts[Self.unnamedUserName], parts.count == 2 else { return nil }
            let user = LatestUser(digest: parts[0], lastSeen: Timestamp(milliseconds: Int(parts[1]) ?? 0))
            return users.last.map { $0.lastSeen > user.lastSeen } == true ? nil : user
        }
        set { facts[Self.unnamedUserName] = newValue.map { [$0.digest, String($0.lastSeen.milliseconds)] } }
    }

    package var latestUser: LatestUser? {
        unnamedUser ?? users.last.map { LatestUser(digest: StoreKey.digest($0.id), lastSeen: $0.lastSeen) }
    }

    /// The `signInDigest` of the request on which the install last passed from one user to another.
    var signInRequest: String? {
        get { facts[Self.signInName]?.first }
        set { facts[Self.signInName] = newValue.map { [$0] } }
    }

    /// Its users, but for those that were named only in reply to a token, which could have been stolen.
    package var provedUsers: [User] {
        guard let unproved = facts[Self.unprovedName] else { return users }
        return users.filter { !unproved.contains(StoreKey.digest($0.id, size: 6)) }
    }

    /// Makes this the latest user, and drops those who were last seen before `time`.
    mutating func add(_ user: User, isProved: Bool, forgettingBefore time: Timestamp) {
        let proved = provedUsers.map(\.id) + (isProved ? [user.id] : [])
        let others = users.filter { $0.id != user.id && $0.lastSeen > time }
        users = (others + [user]).suffix(UserHistory.maximumUsersPerInstall)
        noteProved(proved)
    }

    private mutating func noteProved(_ ids: [String]) {
        let unproved = users.filter { !ids.contains($0.id) }.map { StoreKey.digest($0.id, size: 6) }
        facts[Self.unprovedName] = unproved.isEmpty ? nil : unproved
    }

    package mutating func forgetUsers(before time: Timestamp) { forgetUsers { $0.lastSeen <= time } }

    /// The latest user's digest stays, so that no ban ends with it.
    package mutating func forgetUsers(where isForgotten: (User) -> Bool) {
        if let last = users.last, isForgotten(last) {
            unnamedUser = latestUser
            stepUpUntil = nil
        }
        users.removeAll(where: isForgotten)
        noteProved(provedUsers.map(\.id))
        dropValuesOfForgottenUsers()
    }

    /// Takes in the users of another copy of the same install.
    package mutating func mergeUsers(of other: Install) {
        let own = latestUser
        let isNewer = other.latestUser.map { $0.lastSeen > own?.lastSeen ?? .distantPast } ?? false
        let unnamed = isNewer ? other.unnamedUser : unnamedUser
        // The sort is stable, so of two users at one time the one that was latest stays so.
        let all = (isNewer ? users + other.users : other.users + users).sorted { $0.lastSeen < $1.lastSeen }
        var seen: Set<String> = []
        users = all.reversed().filter { seen.insert($0.id).inserted }.prefix(UserHistory.maximumUsersPerInstall)
            .reversed()
        unnamedUser = unnamed
        guard isNewer else { return }
        signInRequest = other.signInRequest ?? signInRequest
        stepUpUntil = other.stepUpUntil
    }
}

extension RequestHead {
    var signInDigest: String { (method.bytes + [32] + path).sha256.prefix(9).base64URL }
}
