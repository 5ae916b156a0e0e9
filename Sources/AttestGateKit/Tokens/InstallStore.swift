/// What one user's client keeps between launches. The names of the items and of their members must not change, or
/// every phone would enrol again.
struct InstallStore: Sendable {
    /// Keys that are not yet enrolled.
    struct Candidate: Codable, Equatable {
        var attestKeyID: String?
        var sessionKey: Data?
        /// Apple would not attest this key. It is tried again for as long as no other may be made.
        var hasFailed: Bool = false
        /// Set before the enrolment is sent, since the reply may be lost.
        var enrolment: Enrolment?
    }

    /// Kept so that it can be sent again, because Apple attests a key only once.
    struct Enrolment: Codable, Equatable {
        let installID: String
        let challenge: String
        let body: [String: String]
    }

    struct Record: Codable, Equatable {
        private var attestKeyID: String?
        private var sessionKey: Data?
        private var installID: String?
        var evidenceAt: Date?
        var candidate: Candidate?

        var install: Install? {
            get { installID.map { Install(installID: $0, attestKeyID: attestKeyID, sessionKey: sessionKey) } }
            set {
                installID = newValue?.installID
                attestKeyID = newValue?.attestKeyID
                sessionKey = newValue?.sessionKey
            }
        }

        /// A record from version 0.1 holds a key that is not yet attested in the install's members.
        var keysToEnroll: Candidate {
            candidate ?? (installID == nil ? Candidate(attestKeyID: attestKeyID, sessionKey: sessionKey) : Candidate())
        }
    }

    private struct Pause: Codable {
        let since: Timestamp
        let seconds: TimeInterval
    }

    private let configuration: AttestGateConfiguration
    private let platform: AttestGatePlatform
    private let items: StoredItems
    private let slot: String
    /// Whether the install is a debug credential's.
    let isDebug: Bool

    init(_ configuration: AttestGateConfiguration, _ platform: AttestGatePlatform, slot: Profile.Slot) {
        self.configuration = configuration
        self.platform = platform
        items = StoredItems(configuration, platform)
        self.slot = slot.name
        isDebug = slot.isDebug
    }

    // MARK: The install and its token

    func load() throws -> Record { try items.read("install.\(slot)") ?? Record() }

    func update(_ change: (inout Record) -> Void) throws {
        let stored = try load()
        var record = stored
        change(&record)
        if record != stored { try items.write(record, to: "install.\(slot)") }
    }

    /// Notes that the gateway has given this install a token.
    func confirm(_ install: AnyInstall, by token: Token) throws {
        switch install {
        case .attested(let install):
            try update { record in
                if record.candidate?.enrolment?.installID == install.installID { record.candidate = nil }
                record.install = install
                // The time is worked out anew from each token, and a second's difference is not worth a write.
                let shift = token.evidenceAt?.timeIntervalSince(record.evidenceAt ?? .distantPast) ?? 0
                if abs(shift) > 60 { record.evidenceAt = token.evidenceAt }
            }
        case .unattested(var install):
            guard install.installID == nil else { return }
            install.installID = token.keyThumbprint
            try keep(install)
        }
    }

    /// An install without evidence is the one in use for as long as it is stored. An App Attest key's ID is stored as Apple
    /// spells it, in plain base64.
    func installID() throws -> String? {
        try unattested()?.installID ?? load().install.map { Data($0.installID.utf8).urlSafe }
    }

    func forget() throws {
        try items.delete("install.\(slot)")
        try forgetUnattested()
        forgetToken()
    }

    /// A token can always be asked for again, so storage errors are ignored.
    var token: Token? { configuration.storesToken ? try? items.read("token.\(slot)") : nil }

    func keep(_ token: Token) { if configuration.storesToken { try? items.write(token, to: "token.\(slot)") } }

    func forgetToken() { if configuration.storesToken { try? items.delete("token.\(slot)") } }

    // MARK: Without evidence

    func unattested() throws -> UnattestedInstall? { try items.read("unattested.\(slot)") }

    func keep(_ install: UnattestedInstall) throws { try items.write(install, to: "unattested.\(slot)") }

    /// Gives the time since when the device has failed to give evidence.
    func noteFailing() throws -> Timestamp {
        if let since: Timestamp = try items.read("failing.\(slot)") { return since }
        let now = platform.time.now
        try items.write(now, to: "failing.\(slot)")
        return now
    }

    /// Most devices have neither item, so they are spared the writes.
    func forgetUnattested() throws {
        if try unattested() != nil { try items.delete("unattested.\(slot)") }
        if try items.read("failing.\(slot)") as Timestamp? != nil { try items.delete("failing.\(slot)") }
    }

    // MARK: Rollout

    /// The random number from 0 to 99 that `rollout` is compared with. It is drawn once.
    func bucket() throws -> Int? {
        if let known: [Int] = try items.read("bucket"), let bucket = known.first, (0..<100).contains(bucket) {
            return bucket
        }
        guard !configuration.isExtension else { return nil }
        let drawn = min(Int(platform.time.jitter(in: 0...100)), 99)
        try items.write([drawn], to: "bucket")
        return drawn
    }

    /// What is left of the gateway's last pause: zero once it is over, and nil if a token has come since.
    var pauseLeft: TimeInterval? {
        guard let pause: Pause = try? items.read(pauseName) else { return nil }
        return max(pause.seconds - platform.time.age(of: pause.since), 0)
    }

    func recordPause(_ seconds: TimeInterval) {
        forgetToken()
        try? items.write(Pause(since: platform.time.now, seconds: seconds), to: pauseName)
    }

    func endPause() { try? items.delete(pauseName) }

    private var pauseName: String { "pause." + (configuration.gateway.origin ?? "") }

    // MARK: Failed keys

    /// Each attested key raises the device's fraud metric for 30 days. So once `newKeysPerDay` keys have failed,
    /// the next waits 15 seconds, and each after it twice as long, up to an hour.
    func mayMakeKey() throws -> Bool {
        let failures = try recentKeyFailures()
        let excess = failures.count - configuration.newKeysPerDay
        guard excess >= 0 else { return true }
        guard let last = failures.last else { return false }
        return abs(platform.time.date.timeIntervalSince1970 - last) >= min(15 * pow(2, Double(excess)), 3600)
    }

    func recordKeyFailure() throws {
        try items.write(recentKeyFailures() + [platform.time.date.timeIntervalSince1970], to: "new-keys")
    }

    private func recentKeyFailures() throws -> [TimeInterval] {
        let all: [TimeInterval] = try items.read("new-keys") ?? []
        return all.filter { abs(platform.time.date.timeIntervalSince1970 - $0) < 86400 }
    }

}
