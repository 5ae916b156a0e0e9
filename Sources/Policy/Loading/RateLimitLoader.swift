import Primitives

extension RateLimit {
    private static let maximumEntries: Int = 16

    /// The entries of a route's or a rule's `rate_limit` in any of its forms, and of a `user_rate_limit`.
    static func all(_ value: Value?, forUsers: Value? = nil, proof: ProofLevel, in policy: Policy) -> [RateLimit] {
        let ofUsers = forUsers?.rate.map { [RateLimit(key: .user, rate: $0)] } ?? []
        if let forUsers { check(.user, at: forUsers, proof: proof, in: policy) }
        guard let value else { return ofUsers }
        let tiers = policy.tiers.names
        guard value.isList || value.isEntry(beside: tiers) else {
            check(.install, at: value, proof: proof, in: policy)
            return byInstall(value, tiers: tiers) + ofUsers
        }
        let items = value.items()
        if items.count > maximumEntries {
            value.report("`rate_limit` has more than \(maximumEntries) entries", fix: "take some out")
        }
        var entries = ofUsers
        for item in items.prefix(maximumEntries) {
            guard item.isMap else {
                item.report("an entry of `rate_limit` has `by` and `rate`", fix: "write `{by: install, rate: 10/m}`")
                continue
            }
            guard var entry = item.section({ RateLimit($0, proof: proof, in: policy) }) else { continue }
            entry.label = entry.label(after: entries)
            entries.append(entry)
        }
        return entries
    }

    private init?(_ section: Section, proof: ProofLevel, in policy: Policy) {
        let by = section.require("by", example: "install")
        let key = by?.parse(Key.choices, Key.init)
        let rate = section.require("rate", example: "10/m")?.rate
        let names = policy.tiers.names
        let tiers = section["tier"]?.choice(of: names).map { highest in Array(names.drop { $0 != highest }) }
        let statuses = section["count"].map { Set($0.items().compactMap { $0.number(in: 200...599) }).sorted() }
        if proof == .none {
            section["tier"]?.report("with `proof: none` no request has a tier", fix: "take it out, or ask for a proof")
        }
        if policy.hasOnlyForwardAuth {
            section["count"]?.report(
                "forward auth sees no reply, so it learns no status",
                fix: "take `count` out, or use the full proxy with `upstreams`")
        }
        guard let by, let key, let rate else { return nil }
        Self.check(key, at: by, proof: proof, in: policy)
        self.init(key: key, rate: rate, tiers: tiers, statuses: statuses)
    }

    private static func check(_ key: Key, at place: Value, proof: ProofLevel, in policy: Policy) {
        if proof == .none, [.install, .user, .attestationKey].contains(key) {
            place.report(
                "a limit by \(key) has no effect with `proof: none`",
                fix: "ask for a proof, or write `rate_limit: [{by: network, rate: 60/m}]`")
        }
        guard policy.hasOnlyForwardAuth else { return }
        if key == .user {
            place.report(
                "forward auth sees no reply, so it learns no user",
                fix: "limit by something else, or use the full proxy with `upstreams`")
        } else if key.value?.place == .body, !policy.forwardAuth.contains(where: \.bringsBody) {
            place.report(
                "forward auth brings no body, so every request would be refused",
                fix: "set `forward_auth.body`, or use the full proxy with `upstreams`")
        }
    }

    /// It leaves the rate's number out, so that counts outlast a change of that, and a change of the entries' order.
    private func label(after earlier: [RateLimit]) -> String {
        let taken = earlier.filter { $0.key == key }.map(\.label)
        if key == .install || key == .user, tiers == nil, statuses == nil, !taken.contains("") { return "" }
        let label = "\n\(key) \(rate.period) \(tiers?.first ?? "") \(statuses ?? [])"
        return taken.contains(label) ? "\(label) \(taken.count)" : label
    }

    /// One rate, or one for each tier. An install keeps its count when its tier changes.
    private static func byInstall(_ value: Value, tiers: [String]) -> [RateLimit] {
        guard value.isMap else { return value.rate.map { [RateLimit(key: .install, rate: $0)] } ?? [] }
        var written: [String: Rate?] = [:]
        for (key, rate) in value.entries {
            guard let tier = key.choice(of: tiers) else { continue }
            written.updateValue(rate.isWord("unlimited") ? nil : rate.rate, forKey: tier)
        }
        // A worse tier must not get more than a better one by being left out.
        return tiers.indices.compactMap { index in
            guard case let rate?? = written[tiers[index]] else { return nil }
            let leftOut = tiers[(index + 1)...].prefix { written.index(forKey: $0) == nil }
            return RateLimit(key: .install, rate: rate, tiers: [tiers[index]] + leftOut)
        }
    }
}

extension RateLimit.Key {
    fileprivate static let choices: String =
        "install, user, network, attestation_key, route, header.NAME, query.NAME or body.NAME"

    fileprivate init?(_ text: String) throws {
        let plain: [RateLimit.Key] = [.install, .user, .network, .attestationKey, .route]
        if let key = plain.first(where: { $0.description == text.lowercased() }) {
            self = key
            return
        }
        guard let (word, name) = text.cut(at: "."), let place = RequestValue.Place(rawValue: word.lowercased()),
            name.utf8.count <= 128,
            name.pieces(".").allSatisfy({ $0.contains { $0.isLetter || $0.isNumber } }),
            name.allSatisfy({ $0.isLetter && ($0.isASCII || place != .header) || $0.isNumber || "._-$:".contains($0) })
        else { return nil }
        guard place != .header || !name.lowercased().hasPrefix("x-attest-") else {
            throw Problem("the gateway sets the X-Attest headers itself", fix: "limit by install or by user")
        }
        self = .value(RequestValue(place: place, name: place == .header ? name.lowercased() : name))
    }
}

extension Value {
    fileprivate var isList: Bool { if case .list = node.content { true } else { false } }

    /// One entry without its list, and not a rate for each tier.
    fileprivate func isEntry(beside tiers: [String]) -> Bool {
        isMap && entries.contains { ["by", "rate"].contains($0.value.name) && !tiers.contains($0.value.name) }
    }
}

extension Policy {
    fileprivate var hasOnlyForwardAuth: Bool { upstreams.isEmpty && !forwardAuth.isEmpty }
}
