import Primitives

extension Policy {
    package struct Loaded {
        package let policy: Policy
        /// Empty unless secrets may be absent.
        package let unchecked: [UncheckedValue]
    }

    package static let maximumFileSize: Int = YAMLTree.Limits.policy.size

    /// Reads a policy that needs no other file. `path` names it in messages, and anchors the relative paths in it.
    package init(yaml: Bytes, path: String, environment: @escaping (String) -> String?) throws(PolicyError) {
        self = try Self.load(yaml, path: path, inputs: PolicyInputs(environment: environment)).policy
    }

    package static func load(_ yaml: Bytes, path: String, inputs: PolicyInputs) throws(PolicyError) -> Loaded {
        let context = LoadContext(inputs)
        let root = Value(
            node: try YAMLTree.read(yaml, file: path, errors: &context.errors), name: "policy", context: context)
        var policy = Policy()
        if root.isMap {
            let joined = Includes.joined(root)
            joined?.section { policy.read($0) }
            if let joined, context.errors.isEmpty { policy.digest = PolicyDigest.of(joined) }
        } else {
            root.report(
                "the file holds no policy", fix: "give it `upstreams`, `apps` and `routes`, or run `attestgate init`")
        }
        guard context.errors.isEmpty else { throw context.errors }
        policy.revision = (context.includedDigest + yaml).sha256.prefix(4).hex
        return Loaded(
            policy: policy, unchecked: context.unchecked.values.sorted { $0.position < $1.position }
        )
    }

    /// What the loader looks for in the sections that this text has, whatever mistakes it holds.
    package static func vocabulary(of yaml: Bytes) throws(PolicyError) -> PolicyVocabulary {
        let context = LoadContext(PolicyInputs { _ in "a value from the environment" })
        context.vocabulary = PolicyVocabulary()
        let node = try YAMLTree.read(yaml, file: "policy", errors: &context.errors)
        var policy = Policy()
        Value(node: node, name: "policy", context: context).section { policy.read($0) }
        return context.vocabulary ?? PolicyVocabulary()
    }

    private mutating func read(_ top: Section) {
        // `Includes` has already joined those files to this one.
        _ = top["include"]
        candidate = top["candidate"]?.file
        readListeners(top)
        top.read("workers", into: &workers) { $0.isWord("auto") ? nil : $0.number(in: 1...256) }
        store =
            top.whole.context.readingStore { top["store"].flatMap(StorePolicy.init) }
            ?? .sqlite(path: top.whole.resolved("attestgate.db"))
        let tokenFile = defaultTokenFile(top)
        admin?.tokenFile = tokenFile
        top["log"]?.section { $0.read("access", into: &accessLog) { $0.choice() } }
        top["session"]?.section { session.read($0) }
        if case .redis = store, session.keys.isEmpty {
            top["store"]?.report(
                "replicas on Redis must share their session key",
                fix: "run `attestgate keygen session.pem` and add `session: {keys: [session.pem]}`")
        }
        top["limits"]?.section { limits.read($0) }
        top["drain"]?.section { section in
            section.read("delay", into: &drain.delay, \.durationOrZero)
            section.read("timeout", into: &drain.timeout, \.durationOrZero)
        }
        top["retention"]?.section { section in
            top.whole.context.readingStore {
                section.read("installs", into: &retention.installs, \.duration)
                section.read("history", into: &retention.history, \.duration)
            }
        }
        top["alerts"]?.section { alerts.read($0) }
        top.read("signals", into: &signals, SignalSettings.init)
        top["telemetry"]?.section { telemetry.read($0) }
        top["vendors"]?.section { vendors.read($0) }
        top["extra_roots"]?.section { section in
            section.read("apple", into: &extraRoots.apple, \.files)
            section.read("apple_receipts", into: &extraRoots.appleReceipts, \.files)
            section.read("google", into: &extraRoots.google, \.files)
        }

        let upstreamList =
            forwardAuth.isEmpty ? top.require("upstreams", example: "{api: http://127.0.0.1:9000}") : top["upstreams"]
        upstreams = upstreamList?.named.map(UpstreamPolicy.init) ?? []
        callers = top["callers"].map { Caller.all($0, in: self) } ?? []
        admin?.singleSignOn?.checkCaller(among: callers, errors: &top.whole.context.errors)
        let example = "{shop: {apple: {app_ids: [TEAMID.com.example.shop]}}}"
        top.whole.context.readingRules {
            tiers = top["tiers"].map(Tiers.init) ?? .standard
            if let list = top["extend_tiers"] { tiers = tiers.extended(by: list) }
        }
        let appList = top["callers"] == nil ? top.require("apps", example: example) : top["apps"]
        apps = appList.map { App.all($0, tiers: tiers) } ?? []
        top.whole.context.readingRules {
            if upstreams.isEmpty, let fact = [Fact.userInstalls, .installUsers].first(where: tiers.mention) {
                (top["extend_tiers"] ?? top["tiers"])?.report(
                    "forward auth sees no reply, so `\(fact.rawValue)` would always be 0",
                    fix: "take that condition out, or use the full proxy with `upstreams`")
            }
            if let list = top.require("routes", example: "[{path: /**}]"), top.whole.context.inputs.readsRoutes {
                routes = RouteTable(list, in: self)
            }
        }
        if top.whole.context.errors.isEmpty, !top.whole.context.inputs.needsStore, let apps = top["apps"] {
            LockOutChecks.run(on: self, apps: apps)
        }
    }

    /// Beside a SQLite store, or else where systemd keeps the service's state, or else beside the policy.
    private func defaultTokenFile(_ top: Section) -> String {
        if case .sqlite(let path) = store { return path + ".admin-token" }
        let name = "attestgate.admin-token"
        return top.whole.context.inputs.environment("STATE_DIRECTORY").map { $0 + "/" + name }
            ?? top.whole.resolved(name)
    }

    private mutating func readListeners(_ top: Section) {
        top.read("listen", into: &listen, \.listenAddress)
        admin = top["admin"].flatMap(Admin.init)
        if admin?.listen == listen, listen.port != 0, top["listen"]?.isUnchecked != true {
            top["admin"]?.report("`admin` has the same address as `listen`", fix: "give it a port of its own")
        }
        publicURLs = (top["public_url"]?.items() ?? []).compactMap(\.url)
        trustedProxies = (top["trusted_proxies"]?.items(allowingNone: true) ?? []).compactMap(\.addressRange)
        top.read("proxy_protocol", into: &usesProxyProtocol, \.flag)
        if usesProxyProtocol, trustedProxies.isEmpty, top["trusted_proxies"]?.isUnchecked != true {
            top["proxy_protocol"]?.report(
                "anyone could claim any address", fix: "list the load balancers in `trusted_proxies`")
        }
        certificates = (top["tls"]?.items() ?? []).compactMap { $0.section { CertificateFiles($0) } }
        forwardAuth = (top["forward_auth"]?.items() ?? []).compactMap { $0.section(ForwardAuth.init) }
    }
}

extension Value {
    /// Whether this is the scalar `word`, in any case.
    func isWord(_ word: String) -> Bool {
        if case .scalar = node.content { text?.lowercased() == word } else { false }
    }

    /// The entries of a map of names, of which there must be one at least.
    var named: [(name: String, value: Value)] {
        let entries = entries
        if isMap, entries.isEmpty { report("`\(name)` is empty", fix: "add an entry") }
        return entries.compactMap { key, value in context.readingRules { key.identifier }.map { ($0, value) } }
    }
}

extension CertificateFiles {
    init?(_ section: Section) {
        let certificate = section.require("certificate", example: "cert.pem")?.file
        guard let key = section.require("key", example: "key.pem")?.file, let certificate else { return nil }
        self.init(certificate: certificate, key: key)
    }
}

extension Policy.ForwardAuth {
    fileprivate init?(_ section: Section) {
        let address = section.require("listen", example: "127.0.0.1:8081")?.listenAddress
        let dialect: Dialect? = section.require("dialect", example: "nginx")?.choice()
        let bringsBody = section["body"]?.flag ?? false
        let sendsFacts = section["send_facts"]?.flag ?? false
        if bringsBody, dialect == .nginx || dialect == .caddy {
            section["body"]?.report("nginx and Caddy send no body to a decision service", fix: "take `body` out")
        }
        guard let address, let dialect else { return nil }
        self.init(listen: address, dialect: dialect, bringsBody: bringsBody, sendsFacts: sendsFacts)
    }
}

extension Policy.Session {
    fileprivate mutating func read(_ section: Section) {
        section.read("ttl", into: &ttl) { $0.duration(in: .seconds(1)...TimeSpan.hours(24)) }
        section.read("challenge_ttl", into: &challengeTTL) { $0.duration(in: .seconds(1)...TimeSpan.hours(1)) }
        for method in (section["sealed_methods"]?.items(allowingNone: true) ?? []).compactMap(Route.method) {
            if !sealedMethods.contains(method) { sealedMethods.append(method) }
        }
        sealSecret = section["seal_secret"]?.parse("16 random characters or more", isSecret: true) {
            $0.utf8.count >= 16 ? $0 : nil
        }
        section.read("keys", into: &keys, \.sessionKeys)
        section.read("upstream_keys", into: &upstreamKeys, \.upstreamKeys)
        if keys.first?.isOnDevice == true, section["upstream_keys"] == nil {
            section["keys"]?.report(
                "no forwarded request waits for a device, so your API's tokens need a key of their own",
                fix: "run `attestgate keygen upstream.pem` and add `upstream_keys: [upstream.pem]`")
        }
    }
}

extension Policy.Limits {
    fileprivate mutating func read(_ section: Section) {
        section.read("max_signed_body", into: &maxSignedBody) { $0.size(in: 0...1 << 30) }
        section.read("enrollments", into: &enrollments, \.rate)
        section.read("per_address", into: &perAddress, \.rate)
        section.read("unattested", into: &unattested, \.rate)
        section.read("renewals", into: &renewals, \.rate)
        section.read("proofs_per_install", into: &proofsPerInstall, \.rate)
        section.read("buffered_bytes", into: &bufferedBytes) { $0.size(in: 1 << 20...1 << 40) }
        heldBodies = max(heldBodies, maxSignedBody)
        section.read("held_bodies", into: &heldBodies) { [maxSignedBody] in $0.size(in: maxSignedBody...1 << 40) }
        section.read("max_header_size", into: &maxHeaderSize) { $0.size(in: 4096...128 << 10) }
        section.read("connections", into: &connections) { $0.number(in: 1...10_000_000) }
        section.read("requests", into: &requests) { $0.number(in: 1...10_000_000) }
        section.read("streams", into: &streams) { $0.number(in: 1...1000) }
        section.read("header_timeout", into: &headerTimeout, \.duration)
        section.read("body_timeout", into: &bodyTimeout, \.duration)
        section.read("send_timeout", into: &sendTimeout, \.duration)
        section.read("idle_timeout", into: &idleTimeout, \.duration)
    }
}

extension Policy.Alerts {
    fileprivate mutating func read(_ section: Section) {
        webhook = section["webhook"]?.url
        secret = (webhook == nil ? section["secret"] : section.require("secret", example: "${ALERT_SECRET}"))?.text
        section.read("period", into: &period) { $0.duration(in: .seconds(1)...TimeSpan.days(30)) }
        section.read("fraud_metric", into: &fraudMetric) { $0.number(in: 0...1_000_000) }
        section.read("unsupported_per_user", into: &unsupportedPerUser) { $0.number(in: 1...1_000_000) }
        section.read("unsupported_per_app", into: &unsupportedPerApp) { $0.number(in: 1...1_000_000_000) }
    }
}

extension Policy.Vendors {
    fileprivate mutating func read(_ section: Section) {
        isSet = true
        section["apple"]?.section { apple in
            apple.read("attestation_roots", into: &appleAttestationRoots, \.files)
            apple.read("receipt_roots", into: &appleReceiptRoots, \.files)
            appleFraudURL = apple["fraud_url"]?.url
            appleDeviceCheckURL = apple["device_check_url"]?.url
        }
        firebaseKeysURL = section["firebase"]?.section { $0["jwks_url"]?.url }
        turnstileURL = section["turnstile"]?.section { $0["verify_url"]?.url }
        section["google"]?.section { google in
            google.read("attestation_roots", into: &googleRoots, \.files)
            googleDecodeURL = google["decode_url"]?.url
            googleStatusURL = google["status_url"]?.url
            googleMetadataURL = google["metadata_url"]?.url
        }
    }
}
