/// What lets requests be signed.
struct Session: Sendable {
    /// When an install without evidence tries for one with it.
    struct MoveUp: Sendable {
        let dueAt: TimeInterval
        /// For a request that was refused.
        let earliestAt: TimeInterval
    }

    let install: Install
    /// Nil when every request is signed with App Attest.
    let token: (text: String, signer: Signer)?
    let tier: String?
    let renewAt: TimeInterval
    let expiresAt: TimeInterval
    let bucket: Int?
    let id: UUID = UUID()
    /// Nil unless the gateway gave one to this process, with the token.
    var seal: Seal?
    /// Nil unless the install is without evidence.
    var moveUp: MoveUp?

    var isUnattested: Bool { moveUp != nil }
}

/// The keys that the gateway knows a copy of the app by.
struct Install: Codable, Sendable {
    var installID: String
    var attestKeyID: String?
    var sessionKey: Data?
}

/// An install as it is stored, with evidence or without.
enum AnyInstall: Sendable {
    case attested(Install)
    case unattested(UnattestedInstall)
}

/// A token as the gateway gave it.
struct Token: Codable, Sendable {
    let text: String
    let tier: String?
    let life: TimeInterval
    let askedAt: Timestamp
    let keyThumbprint: String
    let appVersion: String?

    /// When the install last gave evidence, on the user's clock.
    var evidenceAt: Date? {
        let claims = text.split(separator: ".").dropFirst().first.flatMap(Data.init(base64URL:))?.jsonObject
        guard let issued = claims?["iat"] as? Double, let attested = claims?["attested_at"] as? Double else {
            return nil
        }
        return askedAt.date - (issued - attested)
    }
}

/// What the next attempt to get a session has to do.
enum Need: Equatable, Sendable {
    /// Any token will do, also a stored one.
    case token
    /// The last token was refused.
    case renewal
    case evidence
    /// The install is without evidence, and it is time to try for one with it.
    case betterTier
    /// The gateway does not know this install.
    case enrolment(forgetting: String)
    /// This install's App Attest key fails. It stays in use until another has enrolled.
    case replacement(of: String)
}
