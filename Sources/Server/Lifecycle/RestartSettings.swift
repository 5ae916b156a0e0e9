import Policy

extension Policy {
    /// Takes back each change that only a restart can make, with all that hangs on it. Gives their names.
    mutating func keepSettingsThatNeedARestart(of running: Policy) -> [String] {
        var names: [String] = []
        func keep<Value: Equatable>(_ name: String, _ setting: WritableKeyPath<Policy, Value>) {
            guard self[keyPath: setting] != running[keyPath: setting] else { return }
            self[keyPath: setting] = running[keyPath: setting]
            names.append(name)
        }
        keep("listen", \.listen)
        if admin?.listen != running.admin?.listen {
            // The old port stays open, so it must not lose its credentials.
            if admin?.asksForCredentials == true, let address = running.admin?.listen {
                admin?.listen = address
            } else {
                admin = running.admin
            }
            names.append("admin")
        }
        keep("workers", \.workers)
        // With no keys named, the key would be the one beside the other store.
        if store != running.store, session.keys.isEmpty { session.keys = running.session.keys }
        keep("store", \.store)
        keep("forward_auth", \.forwardAuth)
        return names
    }
}
