import Primitives

extension PolicyCase {
    package static let maximumRepeats: Int = 10_000

    /// Reads a file of cases. Each may name only what the policy has.
    package static func all(
        in yaml: Bytes, path: String, for policy: Policy, environment: @escaping (String) -> String? = { _ in nil }
    ) throws(PolicyError) -> [PolicyCase] {
        let context = LoadContext(PolicyInputs(environment: environment))
        let list = Value(
            node: try YAMLTree.read(yaml, file: path, errors: &context.errors), name: "case", context: context)
        var cases: [PolicyCase] = []
        if case .list(let items) = list.node.content, !items.isEmpty {
            let names = KnownNames(policy)
            cases = list.items().compactMap { $0.section { PolicyCase($0, in: policy, names: names) } }
        } else {
            list.report("the file holds no list of cases", fix: "write `- {request: GET /, expect: allowed}` for each")
        }
        guard context.errors.isEmpty else { throw context.errors }
        return cases
    }

    private struct KnownNames {
        let routes: [String]
        let hosts: [String]

        init(_ policy: Policy) {
            routes = policy.routes.all.map(\.name)
            hosts = Set(policy.routes.all.flatMap { $0.hosts ?? [] }).sorted()
        }
    }

    private init?(_ section: Section, in policy: Policy, names: KnownNames) {
        let name = section["name"]?.text
        let line = section.require("request", example: "POST /payments")?
            .parse("a method and a path, such as POST /payments") {
                try Self.requestLine($0, hosts: names.hosts, in: policy)
            }
        let body = Self.body(section)
        let address = section["address"]?.parse("an IP address") { IPAddress($0) }
        let repeats = section["repeat"]?.number(in: 1...Self.maximumRepeats)
        let client = Self.client(section, in: policy)
        let preflight = section["preflight"]?.parse("an origin such as https://app.example.com", Origin.canonical)
        if section["install"] != nil || section["caller"] != nil {
            section["preflight"]?.report("a preflight brings no credentials", fix: "take `install` and `caller` out")
        }
        let expectation = section.require("expect", example: "allowed").flatMap(Expectation.init)
        let reason: RefusalCode? = section["reason"]?.choice()
        let route = section["route"]?.choice(of: names.routes)
        let tier = section["tier"]?.choice(of: policy.tiers.names)
        if section["install"] == nil { section["tier"]?.report("only an install has a tier", fix: "add `install`") }
        guard let line, let expectation else { return nil }
        if case .refused = expectation {
            section["reason"]?.report("`reason` says why a request is unverified", fix: "write `expect: unverified`")
        }
        self.init(
            name: name ?? "\(line.method) \(line.target)", position: section.whole.node.position, method: line.method,
            host: line.host, target: line.target, body: body, address: address, repeats: repeats ?? 1, client: client,
            preflight: preflight, expectation: expectation, reason: reason, route: route, tier: tier)
    }

    private static func requestLine(_ text: String, hosts: [String], in policy: Policy) throws
        -> (method: String, host: String, target: String)?
    {
        let words = text.split(whereSeparator: \.isWhitespace).map(String.init)
        guard words.count == 2, words[0].utf8.allSatisfy({ $0.isLetter || $0.is("-") }) else { return nil }
        let url = HTTPURL(words[1])
        let target = url.map { $0.target.hasPrefix("/") ? $0.target : "/" + $0.target } ?? words[1]
        guard target.hasPrefix("/"), target.utf8.allSatisfy({ $0 > 0x20 && $0 != 0x7f && !$0.is("#") }) else {
            return nil
        }
        guard !policy.answersItself(target.cut(at: "?")?.before ?? target) else {
            throw Problem("the gateway answers this path itself, by no route", fix: "test a path of your API")
        }
        guard url != nil || hosts.count <= 1 else {
            throw Problem("the routes name several hosts", fix: "write the whole URL, such as https://\(hosts[0])/")
        }
        return (words[0].uppercased(), url?.authority ?? hosts.first ?? "localhost", target)
    }

    private static func body(_ section: Section) -> Bytes {
        guard let document = section["graphql"] else { return section["body"]?.text?.bytes ?? [] }
        section["body"]?.report("`body` and `graphql` exclude each other", fix: "take one out")
        return JSON.of(["query": document.text]).encoded
    }

    private static func client(_ section: Section, in policy: Policy) -> Client {
        if let install = section["install"] {
            section["caller"]?.report("`install` and `caller` exclude each other", fix: "take one out")
            return install.section { Install($0, in: policy) }.map(Client.install) ?? .stranger
        }
        let name = section["caller"]?.choice(of: policy.callers.map(\.name))
        return policy.callers.first { $0.name == name }.map(Client.caller) ?? .stranger
    }
}

extension PolicyCase.Expectation {
    fileprivate init?(_ value: Value) {
        let words = ["allowed"] + PolicyCase.Status.allCases.map(\.rawValue) + RefusalCode.allCases.map(\.rawValue)
        guard let word = value.choice(of: words) else { return nil }
        self = RefusalCode(rawValue: word).map(Self.refused) ?? .allowed(PolicyCase.Status(rawValue: word))
    }
}

extension PolicyCase.Install {
    fileprivate init?(_ section: Section, in policy: Policy) {
        let app = Self.choice("app", of: policy.apps.map(\.name), in: section).flatMap(policy.app(named:))
        let platforms: [Platform] =
            app.map {
                $0.releases.map(\.platform) + ($0.debug.isEmpty ? [] : [.debug])
                    + ($0.takesUnattested ? [.unattested] : [])
            } ?? Platform.allCases
        let platform = Self.choice("platform", of: platforms.map(\.rawValue), in: section).flatMap(Platform.init)
        let proofs = ProofLevel.allCases.filter { $0 != .none }.map(\.rawValue) + ["grant"]
        let proof = section["proof"]?.choice(of: proofs)
        let written = section["facts"]
        let credential = section["credential"]
        let version = section["app_version"]?.nonEmptyText
        let age = section["attestation_age"]?.durationOrZero
        let hasSteppedUp = section["step_up"]?.flag
        let raised = (section["signals"]?.items(allowingNone: true) ?? []).compactMap { $0.choice() as Signal? }
        let exception = section["exception"]?.choice(of: policy.tiers.all.map(\.name))
        let isVerdictPending = section["verdict_pending"]?.flag == true
        guard let app, let platform else { return nil }
        var facts = written?.section { Facts($0, on: platform) } ?? Facts()
        for fact in Fact.all(on: platform) where !facts[fact].isEmpty {
            guard let key = app.missingKey(for: fact, on: platform) else { continue }
            written?.report("no install of `\(app.name)` has `\(fact.rawValue)`", fix: "give the app `\(key)`")
            break
        }
        // The gateway itself counts these, so they are never unreported.
        for fact in [Fact.userInstalls, .installUsers, .installAge] where facts[fact].isEmpty { facts.set(fact, 0) }
        facts.exception = exception.map { TierException(tier: $0, until: Timestamp(milliseconds: .max)) }
        if isVerdictPending {
            facts.noteVerdictPending(at: .distantPast, reason: "case")
            if platform != .android || facts.canRenewEvidence(on: .android) {
                section["verdict_pending"]?.report(
                    "only an Android install with no fact from Play awaits a verdict", fix: "take one of the two out")
            }
        }
        if facts.signedVersion == nil { facts.statedVersion = version }
        if platform == .debug {
            facts.credential = Self.credential(of: app, in: section)?.sha256.base64URL
        } else {
            credential?.report("only a debug install has a credential", fix: "write `platform: debug`")
        }
        self.init(
            app: app.name, platform: platform, facts: facts, proof: proof.flatMap(ProofLevel.init),
            bringsGrant: proof == "grant", attestationAge: age ?? .zero, hasSteppedUp: hasSteppedUp ?? false)
        signals = SignalSet(of: raised)
    }

    /// Where no credential has a tier, it makes no difference which one is meant.
    private static func credential(of app: App, in section: Section) -> App.DebugCredential? {
        guard section["credential"] != nil || app.debug.contains(where: { $0.tier != Tiers.debug }) else { return nil }
        let name = choice("credential", of: app.debug.map(\.name), in: section)
        return app.debug.filter { $0.name == name }.max { $0.expires < $1.expires }
    }

    /// The key may be left out where there is only one to choose.
    private static func choice(_ key: String, of names: [String], in section: Section) -> String? {
        if section[key] == nil, names.count == 1 { return names[0] }
        return section.require(key, example: names.first ?? "NAME")?.choice(of: names)
    }
}

extension Facts {
    fileprivate init(_ section: Section, on platform: Platform) {
        self.init()
        for fact in Fact.all(on: platform) {
            let written = section[fact.rawValue]?.items(allowingNone: true) ?? []
            self[fact] = written.filter { !$0.isWord("unreported") }.compactMap { Self.value($0, of: fact) }
        }
    }

    /// In the spelling that the verifiers give it.
    private static func value(_ value: Value, of fact: Fact) -> String? {
        switch fact.kind {
        case .choice(let names): value.choice(of: names)
        case .flag: value.flag.map { String($0) }
        case .hex: value.digest?.hex
        case .text: value.nonEmptyText.map(Fact.canonical)
        case .number: value.number(in: 0...1 << 53).map { String($0) }
        case .version:
            value.parse("a version such as 120 or 4.2.1") { text in
                text.utf8.first?.isDigit == true && !text.contains(",") ? text : nil
            }
        }
    }
}
