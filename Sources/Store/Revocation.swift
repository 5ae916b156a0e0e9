import Primitives

/// An entry in the short log from which every replica learns what operators have changed. It says enough for a replica
/// to make the change again, should the store lose it.
package struct Revocation: Equatable, Sendable {
    package enum Kind: String, Sendable {
        case revoked
        /// It may enrol again.
        case deleted
        /// Its revocation was lifted.
        case restored
        /// Its latest user is banned, or no longer is.
        case banned, unbanned
        /// These follow `banned`, with the user's digest as their detail. A shared install has an earlier user too.
        case held, shared
        /// The detail is the end of an exception in milliseconds, a colon, and its tier.
        case allowed
        /// Its device is to be marked, or its mark lifted.
        case marked, unmarked
        /// The subject of these is a user's digest.
        case userBanned = "user_banned"
        case userUnbanned = "user_unbanned"
        case erased
        /// The detail is as for `allowed`.
        case userAllowed = "user_allowed"
        /// The exception of the install's latest user may have changed, so its tokens are held against the store.
        case review

        package var topic: Topic {
            switch self {
            case .revoked, .deleted, .restored: .install
            case .banned, .unbanned, .held, .shared: .installBan
            case .allowed: .exception
            case .marked, .unmarked: .mark
            case .userBanned, .userUnbanned: .userBan
            case .erased: .history
            case .userAllowed: .userException
            case .review: .review
            }
        }
    }

    /// An entry overrides the earlier ones of its topic and subject. Each topic may rest on those before it.
    package enum Topic: Int, CaseIterable, Sendable {
        case userBan, install, installBan, exception, mark, history, userException, review
    }

    /// Longer than any token lives.
    package static let lifetime: TimeSpan = .hours(25)

    /// An install's id, or a user's digest.
    package let subject: String
    package let detail: String?
    package let at: Timestamp
    /// Rises along the log.
    package let position: Int
    package let kind: Kind
    /// A replica wrote it again after a loss, so it may follow an entry that is newer.
    package let isRepeat: Bool

    package var isDeletion: Bool { kind == .deleted }

    /// The log has a name and a flag for each entry. Kinds beyond the first two stand before the id in the name, so
    /// a release that does not know one takes it for the deletion of an install that nobody has.
    static func stored(_ kind: Kind, of id: String, detail: String? = nil) -> (name: String, flag: Int) {
        switch kind {
        case .revoked: (id, 0)
        case .deleted: (id, 1)
        default: (kind.rawValue + ":" + id + (detail.map { ":" + $0 } ?? ""), 1)
        }
    }

    init(name: String, flag: Int?, at: Timestamp, position: Int, isRepeat: Bool = false) {
        self.at = at
        self.position = position
        self.isRepeat = isRepeat
        if let (prefix, rest) = name.cut(at: ":"), let named = Kind(rawValue: prefix) {
            let parts = rest.cut(at: ":")
            kind = named
            subject = parts?.0 ?? rest
            detail = parts?.1
        } else {
            kind = flag == 1 ? .deleted : .revoked
            subject = name
            detail = nil
        }
    }
}
