/// What an app, its later launches and its extensions must agree on, to use one install. It is stored, so the names of
/// its members must not change.
struct Profile: Codable, Equatable, Sendable {
    /// What an install's items are named after.
    struct Slot: Codable, Equatable, Sendable {
        /// The gateway's URL as the app first spelled it.
        let gateway: String
        var isDebug: Bool
        // Only digests, since the Keychain outlasts the app and a user's name may be an address.
        private let usualName: String
        private let debugName: String

        init(gateway: String, isDebug: Bool, user: String?, _ platform: AttestGatePlatform) {
            func name(_ isDebug: Bool) -> String {
                platform.keys.sha256("\(gateway) \(isDebug) \(user ?? "")".data).base64URL
            }
            self.gateway = gateway
            self.isDebug = isDebug
            usualName = name(false)
            debugName = name(true)
        }

        var name: String { isDebug ? debugName : usualName }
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
        guard let old = profile?.slot else { return }
        let slot = Profile.Slot(gateway: old.gateway, isDebug: old.isDebug, user: user, platform)
        profile?.slot = slot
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
        guard let stored else {
            return Profile(slot: try slotInUse(by: choice.user), appVersion: configuration.appVersion)
        }
        var slot = stored.slot
        if case .named(let user) = choice {
            slot = Profile.Slot(gateway: slot.gateway, isDebug: slot.isDebug, user: user, platform)
        }
        guard configuration.isExtension else {
            slot.isDebug = configuration.credential != nil
            return Profile(slot: slot, appVersion: configuration.appVersion)
        }
        // The extension's is the later one if the app was updated and has not been opened since.
        let versions = [stored.appVersion, configuration.appVersion].compactMap { $0 }
        return Profile(slot: slot, appVersion: versions.max { $0.compare($1, options: .numeric) == .orderedAscending })
    }

    /// A release that stored no profile may have left an install under another spelling.
    private func slotInUse(by user: String?) throws -> Profile.Slot {
        let usual = configuration.gateway.normalised
        let slots = ["\(configuration.gateway)", usual, usual + "/"].map {
            Profile.Slot(gateway: $0, isDebug: configuration.credential != nil, user: user, platform)
        }
        return try slots.first { try InstallStore(configuration, platform, slot: $0).load() != InstallStore.Record() }
            ?? slots[0]
    }
}

/// Whose install to use.
enum UserChoice: Sendable {
    /// Whoever the app last ran as.
    case stored
    case named(String?)

    var user: String? { if case .named(let user) = self { user } else { nil } }
}
