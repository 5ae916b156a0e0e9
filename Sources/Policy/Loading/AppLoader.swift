import Primitives

extension App {
    static func all(_ value: Value, tiers: Tiers) -> [App] {
        let identities = Identities()
        return value.named.map { name, value in
            var app = App(name: name)
            value.section { section in
                app.apple = section["apple"]?.section { Apple($0, identities) }
                app.android = section["android"]?.section { Android($0, identities) }
                app.web = section["web"]?.section { Web($0, identities) }
                app.debug = (section["debug"]?.items(allowingNone: true) ?? []).compactMap {
                    $0.section { DebugCredential($0, identities, tiers: tiers) }
                }
                section.read("unattested", into: &app.takesUnattested, \.flag)
                if value.entries.isEmpty {
                    value.report("`\(name)` has no platform", fix: "add `apple`, `android`, `web` or `debug`")
                }
            }
            return app
        }
    }
}

/// Evidence finds its app by an App ID, a package, an origin or a credential, so each may stand only once.
private final class Identities {
    private var places: [String: Position] = [:]

    func claim(_ identity: String, by value: Value) {
        let place = value.node.position
        guard let first = places.updateValue(place, forKey: value.name + identity) else { return }
        value.report(
            "this `\(value.name)` is already used on \(first.described(from: place))", fix: "give it to one app, once")
    }
}

extension App.Apple {
    fileprivate init(_ section: Section, _ identities: Identities) {
        self.init()
        for item in section.require("app_ids", example: "[ABCDE12345.com.example.shop]")?.items() ?? [] {
            let id = item.parse("the ten-character App ID prefix, a dot and the bundle ID") { text -> String? in
                guard let (prefix, bundle) = text.cut(at: "."), prefix.utf8.count == 10, !bundle.isEmpty,
                    prefix.utf8.allSatisfy({ $0.isDigit || $0.isLetter && $0 != $0.lowercased }),
                    bundle.isPlainName
                else { return nil }
                return text
            }
            guard let id else { continue }
            identities.claim(id, by: item)
            appIDs.append(id)
        }
        release = Release(section)
        section.read("counter_window", into: &counterWindow) { $0.number(in: 0...1024) }
        section.read("reattest_after", into: &reattestAfter, \.durationOrZero)
        section.read("receipt_max_age", into: &receiptMaxAge, \.duration)
        section.read("signed_requests", into: &signedRequests) { value in
            value.isMap
                ? value.section { $0["query"]?.flag == false ? .pathOnly : .pathAndQuery }
                : value.flag.map { $0 ? .pathAndQuery : .off }
        }
        fraudMetric = section["fraud_metric"]?.section { metric in
            let key = DeveloperKey(metric)
            let rate = metric["rate"]?.rate ?? Rate(count: 20, period: .seconds(1))
            return key.map { FraudMetric(key: $0, rate: rate) }
        }
        deviceCheck = section["device_check"]?.section { check in
            let key = DeveloperKey(check)
            guard let bit = check.require("bit", example: "0")?.number(in: 0...1), let key else { return nil }
            return DeviceCheck(key: key, bit: bit)
        }
        expected = section["expect"].map { Condition.all($0, on: .apple) } ?? Condition.usualLaunch
    }
}

extension App.Apple.DeveloperKey {
    fileprivate init?(_ section: Section) {
        let team = section.require("team_id", example: "ABCDE12345")?.identifier
        let keyID = section.require("key_id", example: "KEY1234567")?.identifier
        guard let file = section.require("key", example: "AuthKey.p8")?.file, let team, let keyID else { return nil }
        self.init(teamID: team, keyID: keyID, file: file)
    }
}

extension App.Android {
    fileprivate init(_ section: Section, _ identities: Identities) {
        self.init()
        if let value = section.require("package", example: "com.example.shop") {
            package =
                value.parse("a package name such as com.example.shop") { $0.isPlainName ? $0 : nil } ?? ""
            identities.claim(package, by: value)
        }
        certificates = section.require("certificates", example: "[\"9D:2A:…\"]")?.items().compactMap(\.digest) ?? []
        credentials = section["service_account"].flatMap { value in
            guard value.isMap else { return value.file.map(Credentials.keyFile) }
            return value.section { $0.require("metadata", example: "true")?.flag == true ? .metadataService : nil }
        }
        if [section["decryption_key"], section["verification_key"]].contains(where: { $0 != nil }) {
            let decryption = section.require("decryption_key", example: "${PLAY_DECRYPTION_KEY}")
            let verification = section.require("verification_key", example: "${PLAY_VERIFICATION_KEY}")?.text
            if let decryption, let secret = decryption.text, let verification {
                let blamed = section["verification_key"].flatMap { $0.isUnchecked ? $0 : nil } ?? decryption
                // Play Console wraps the longer key.
                classicKeys = (
                    secret.filter { !$0.isWhitespace }, verification.filter { !$0.isWhitespace },
                    blamed.node.position
                )
            }
        }
        section.read("reattest_after", into: &reattestAfter, \.durationOrZero)
        release = Release(section)
        section.read("outage_grace", into: &outageGrace, \.durationOrZero)
        section.read("verdict_max_age", into: &verdictMaxAge, \.duration)
        section.read("daily_decodes", into: &dailyDecodes) { $0.number(in: 1...1_000_000_000) }
        recallBit = section["device_recall"]?.section { $0.require("bit", example: "first")?.choice() }
        if section["service_account"] == nil {
            section["device_recall"]?.report("only a service account can mark a device", fix: "add `service_account`")
        }
    }
}

extension App.Web {
    fileprivate init(_ section: Section, _ identities: Identities) {
        self.init()
        for item in section.require("origins", example: "[https://shop.example.com]")?.items() ?? [] {
            let origin = item.parse("an origin such as https://shop.example.com, with no path or *") { text in
                HTTPURL(text) == nil ? nil : Origin.canonical(text.hasSuffix("/") ? String(text.dropLast()) : text)
            }
            guard let origin else { continue }
            identities.claim(origin, by: item)
            origins.append(origin)
        }
        let secret = section.require("turnstile", example: "{secret: \"${TURNSTILE_SECRET}\"}")?.section {
            $0.require("secret", example: "${TURNSTILE_SECRET}")?.nonEmptyText
        }
        turnstileSecret = secret?.trimmed ?? ""
        release = Release(section)
        section.read("reattest_after", into: &reattestAfter, \.durationOrZero)
        section.read("outage_grace", into: &outageGrace, \.durationOrZero)
        section.read("daily_checks", into: &dailyChecks) { $0.number(in: 1...1_000_000_000) }
    }
}

extension App.DebugCredential {
    fileprivate init?(_ section: Section, _ identities: Identities, tiers: Tiers) {
        let name = section.require("name", example: "ci")?.identifier
        let expires = section.require("expires", example: "2027-06-01")?.date
        let tier = section.whole.context.readingRules { section["tier"]?.choice(of: tiers.names) }
        guard let value = section.require("sha256", example: "DIGEST"), let digest = value.secretDigest, let name,
            let expires
        else { return nil }
        identities.claim(digest.hex, by: value)
        self.init(name: name, sha256: digest, expires: expires, tier: tier ?? Tiers.debug)
    }
}

extension Release {
    fileprivate init(_ section: Section) {
        self.init()
        minVersion = section.whole.context.readingRules {
            section["min_version"]?.parse("a build number such as 120 or 4.2.1", Version.init)
        }
        section.read("rollout", into: &rollout) { value in
            value.parse("a whole percentage from 0% to 100%") { text in
                text.hasSuffix("%") ? text.dropLast().trimmed.slice.decimal.flatMap { $0 <= 100 ? $0 : nil } : nil
            }
        }
    }
}
