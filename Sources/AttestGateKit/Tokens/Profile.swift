/// What an app, its later launches and its extensions must agree on, to use one install. It is stored, so the names of
/// its members must not change.
struct Profile: Codable, Equatable, Sendable {
    /// What an install's items are named after.
    struct Slot: Codable, Equatable, Sendable {
        /// The gateway's URL as the app first spelled it.
        var gateway: String
        var isDebug: Bool
        var user: String?
    }

    var slot: Slot
    var appVersion: String?
}

/// Works out the profile from the configuration, `setUser` and what the app has stored.
struct ProfileStore: Sendable {
    private let configuration: AttestGateConfiguration
    private let platform: AttestGatePlatform
    private let items: StoredItems
    private var choice: UserChoice
    private var profile: Profile?
    private var stored: Profile?

    private var name: String { "profile." + platform.keys.sha256(configuration.gateway.normalised.data).base64URL }

    init(_ configuration: AttestGateConfiguration, _ platform: AttestGatePlatform) {
        self.configuration = configuration
        self.platform = platform
        items = StoredItems(configuration, platform)
        choice = configuration.userChoice
    }

    /// An extension reads it each time, since the app may sign out while the extension lives.
    mutating func present() throws -> Profile {
        if let profile, !configuration.isExtension { return profile }
        stored = try items.read(name)
        let fresh = try resolved()
        profile = fresh
        return fresh
    }

    mutating func choose(_ user: String?) {
        choice = .named(user)
        profile?.slot.user = user
    }

    /// The install works without this write, so a failure is left for the next call to mend.
    mutating func save() {
        // A sign-out often cancels the task that asks for it.
        guard let profile, profile != stored, (try? items.write(profile, to: name, evenIfCancelled: true)) != nil else {
            return
        }
        stored = profile
    }

    private func resolved() throws -> Profile {
        var slot = Profile.Slot(gateway: "", isDebug: configuration.credential != nil, user: stored?.slot.user)
        if case .named(let user) = choice { slot.user = user }
        slot.gateway = try stored?.slot.gateway ?? spellingInUse(for: slot)
        guard configuration.isExtension, let stored else {
            return Profile(slot: slot, appVersion: configuration.appVersion)
        }
        slot.isDebug = stored.slot.isDebug
        // The extension's is the later one if the app was updated and has not been opened since.
        let versions = [stored.appVersion, configuration.appVersion].compactMap { $0 }
        return Profile(slot: slot, appVersion: versions.max { $0.compare($1, options: .numeric) == .orderedAscending })
    }

    /// A release that stored no profile may have left an install under another spelling.
    private func spellingInUse(for slot: Profile.Slot) throws -> String {
        let own = "\(configuration.gateway)"
        let usual = configuration.gateway.normalised
        return try [own, usual, usual + "/"].first { spelling in
            var slot = slot
            slot.gateway = spelling
            return try InstallStore(configuration, platform, slot: slot).load() != InstallStore.Record()
        } ?? own
    }
}

/// Whose install to use.
enum UserChoice: Sendable {
    /// Whoever the app last ran as.
    case stored
    case named(String?)
}
