import Primitives

/// An entry in the short log from which every replica learns what has become of an install.
package struct Revocation: Equatable, Sendable {
    package enum Kind: String, Sendable {
        case revoked
        /// It may enrol again.
        case deleted
        /// Its revocation was lifted.
        case restored
        /// Its latest user is banned, or no longer is.
        case banned, unbanned
    }

    /// Longer than any token lives.
    package static let lifetime: TimeSpan = .hours(25)

    package let kind: Kind
    package let installID: String
    package let at: Timestamp

    package var isDeletion: Bool { kind == .deleted }

    /// The log has a name and a flag for each entry. Kinds beyond the first two stand before the id in the name.
    static func stored(_ kind: Kind, of id: String) -> (name: String, flag: Int) {
        switch kind {
        case .revoked: (id, 0)
        case .deleted: (id, 1)
        case .restored, .banned, .unbanned: (kind.rawValue + ":" + id, 1)
        }
    }

    init(name: String, flag: Int?, at: Timestamp) {
        self.at = at
        if let (prefix, id) = name.cut(at: ":"), let named = Kind(rawValue: prefix) {
            kind = named
            installID = id
        } else {
            kind = flag == 1 ? .deleted : .revoked
            installID = name
        }
    }

}
