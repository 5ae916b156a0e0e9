import Primitives

/// One enrolled copy of an app: what was established about it, and never what was concluded.
package struct Install: Equatable, Sendable {
    /// A user that the API has named on this install.
    package struct User: Equatable, Sendable {
        package let id: String
        package let lastSeen: Timestamp

        package init(id: String, lastSeen: Timestamp) {
            self.id = id
            self.lastSeen = lastSeen
        }
    }

    package let id: String
    package var app: String
    package let platform: String
    package var enrolledAt: Timestamp
    /// When platform evidence last arrived.
    package var attestedAt: Timestamp
    package var renewedAt: Timestamp
    /// The thumbprint of the session key.
    package var sessionKey: String?
    /// The App Attest key, on Apple.
    package var attestKey: P256PublicKey?
    package var appID: String?
    /// The serial numbers of the key attestation chain, on Android.
    package var serials: [String] = []
    /// The digest of the credential, for a debug install.
    package var credential: String?
    package var facts: [String: [String]] = [:]
    /// The most recently named comes last.
    package var users: [User] = []
    /// Until when the last user's second factor counts.
    package var stepUpUntil: Timestamp?

    package init(id: String, app: String, platform: String, at now: Timestamp) {
        self.id = id
        self.app = app
        self.platform = platform
        enrolledAt = now
        attestedAt = now
        renewedAt = now
    }

    /// The stored form. Names are short because there are millions; an unknown member is ignored.
    package var document: JSON {
        .of([
            "a": app, "p": platform, "e": enrolledAt.milliseconds, "t": attestedAt.milliseconds,
            "r": renewedAt.milliseconds, "j": sessionKey, "k": attestKey?.point.base64URL, "i": appID,
            "s": serials.isEmpty ? nil : serials, "c": credential, "f": facts.isEmpty ? nil : facts,
            "u": users.isEmpty ? nil : users.map { JSON.array([$0.id.json, $0.lastSeen.milliseconds.json]) },
            "x": stepUpUntil?.milliseconds,
        ])
    }

    package init?(id: String, document: JSON) {
        func time(_ json: JSON) -> Timestamp? { json.int.map(Timestamp.init(milliseconds:)) }
        guard let app = document["a"].string, let platform = document["p"].string, let enrolled = time(document["e"])
        else { return nil }
        self.init(id: id, app: app, platform: platform, at: enrolled)
        attestedAt = time(document["t"]) ?? enrolled
        renewedAt = time(document["r"]) ?? enrolled
        sessionKey = document["j"].string
        appID = document["i"].string
        credential = document["c"].string
        attestKey = document["k"].string?.base64Decoded.flatMap(P256PublicKey.init(point:))
        serials = document["s"].strings
        stepUpUntil = time(document["x"])
        for fact in document["f"].members ?? [] { facts[fact.name] = fact.value.strings }
        users = (document["u"].array ?? []).compactMap { pair in
            guard let id = pair.array?.first?.string, let seen = pair.array?.last.flatMap(time) else { return nil }
            return User(id: id, lastSeen: seen)
        }
    }
}

/// An install together with the parts that only the store's atomic steps change.
package struct InstallRecord: Sendable {
    package private(set) var install: Install
    package let counter: UInt32
    package let revokedAt: Timestamp?
    /// How often the counter stood still or went back, which a cloned app would cause.
    package let counterFaults: Int
    /// The document as it was read, to tell whether it has changed since.
    private(set) var stored: Bytes

    package init(_ install: Install, counter: UInt32 = 0, revokedAt: Timestamp? = nil, counterFaults: Int = 0) {
        self.install = install
        self.counter = counter
        self.revokedAt = revokedAt
        self.counterFaults = counterFaults
        stored = install.document.encoded
    }

    init(id: String, stored: Bytes, counter: Int?, revokedAt: Int?, counterFaults: Int?) throws {
        guard let json = try? JSON(parsing: stored), let install = Install(id: id, document: json) else {
            throw StoreUnavailable.damaged(install: id)
        }
        self.install = install
        self.stored = stored
        self.counter = UInt32(clamping: counter ?? 0)
        self.revokedAt = revokedAt.map(Timestamp.init(milliseconds:))
        self.counterFaults = Int(UInt32(clamping: counterFaults ?? 0))
    }

    package func replacing(_ install: Install) -> InstallRecord {
        var copy = self
        copy.install = install
        copy.stored = install.document.encoded
        return copy
    }
}

extension Store {
    /// For what must work on a damaged record too, which counts as absent. An outage is thrown.
    package func readableInstall(_ id: String) async throws -> InstallRecord? {
        do { return try await install(id) } catch let fault as StoreUnavailable where fault.isDamage { return nil }
    }
}
