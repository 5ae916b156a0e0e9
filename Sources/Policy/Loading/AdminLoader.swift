import Primitives

extension Policy.Admin {
    init?(_ value: Value) {
        guard value.isMap else {
            guard let address = value.listenAddress else { return nil }
            self.init(listen: address)
            return
        }
        let read: Policy.Admin? = value.section { section in
            let address = section.require("listen", example: "127.0.0.1:9901")?.listenAddress
            let token = section["token"]?.parse("16 characters or more", isSecret: true) {
                $0.utf8.count >= 16 ? $0 : nil
            }
            let accounts = section["accounts"].map(Account.all) ?? []
            let singleSignOn = section["sso"]?.section(SingleSignOn.init)
            return address.map { Self(listen: $0, token: token, accounts: accounts, singleSignOn: singleSignOn) }
        }
        guard let read else { return nil }
        self = read
    }
}

extension Policy.Admin.Account {
    fileprivate static func all(_ list: Value) -> [Self] {
        var accounts: [Self] = []
        for item in list.items() {
            let account: Self? = item.section { section in
                let name = section.require("name", example: "oncall")?.parse("a name of at most 128 bytes") {
                    (1...128).contains($0.utf8.count) ? $0 : nil
                }
                let role: Policy.Admin.Role? = section.require("role", example: "viewer")?.choice()
                let digest = section.require("sha256", example: "DIGEST, from `attestgate account`")?.secretDigest
                guard let name, let role, let digest else { return nil }
                return Self(name: name, role: role, sha256: digest)
            }
            guard let account else { continue }
            if let other = accounts.first(where: { $0.sha256 == account.sha256 }) {
                item.report("this token already belongs to `\(other.name)`", fix: "give each account its own")
            }
            accounts.append(account)
        }
        return accounts
    }
}

extension Policy.Admin.SingleSignOn {
    fileprivate init?(_ section: Section) {
        let named = section.require("caller", example: "staff")
        let claim = section.require("claim", example: "groups")?.claimName
        var groups: [Policy.Admin.Role: [String]] = [:]
        for role in Policy.Admin.Role.allCases {
            groups[role] = section[role.rawValue]?.items(allowingNone: true).compactMap(\.nonEmptyText)
        }
        if groups.values.allSatisfy(\.isEmpty) {
            section.whole.report("`sso` gives nobody a role", fix: "list groups under `viewer`, `support` or `admin`")
        }
        guard let named, let caller = named.identifier, let claim else { return nil }
        self.init(caller: caller, claim: claim, position: named.node.position, groups: groups)
    }

    func checkCaller(among callers: [Caller], errors: inout PolicyError) {
        let conditions = callers.first { $0.name == caller }?.conditions ?? []
        let logins = conditions.count { if case .jwt(let rule) = $0 { !rule.isAppCheck } else { false } }
        guard logins == 0 else { return }
        errors.add("no caller named `\(caller)` has a `jwt`; add one under `callers`", at: position)
    }
}
