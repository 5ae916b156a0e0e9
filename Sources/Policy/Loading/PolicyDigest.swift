import Primitives

/// A name for what a policy says, by which replicas can be compared. Comments, layout, the order of keys and the way
/// it is split into files take no part, and neither do secrets or what replicas may differ in.
enum PolicyDigest {
    /// Sections about one replica's own place and work.
    private static let ownSections: Set<String> = [
        "include", "listen", "admin", "workers", "tls", "store", "log", "drain", "telemetry", "forward_auth",
        "trusted_proxies", "proxy_protocol", "candidate",
    ]
    /// `*` stands for any one key.
    private static let ownKeys: [[String]] = [
        "session.keys", "session.upstream_keys", "session.seal_secret", "alerts.secret", "alerts.webhook",
        "upstreams.*.url", "upstreams.*.tls", "upstreams.*.headers.set_always.*",
        "upstreams.*.headers.set_when_verified.*", "apps.*.android.decryption_key", "apps.*.android.verification_key",
        "apps.*.android.service_account", "apps.*.apple.*.key", "apps.*.web.turnstile.secret",
    ].map { $0.pieces(".") }

    /// For a policy that has loaded with no mistake.
    static func of(_ policy: Value) -> String {
        var text = Bytes()
        add(policy.node, at: [], in: policy.context, to: &text)
        return text.sha256.prefix(6).hex
    }

    private static func add(_ node: Node, at path: [String], in context: LoadContext, to text: inout Bytes) {
        func add(word: String) { text += "\(word.utf8.count):\(word)".utf8 }
        switch node.content {
        case .null: break
        case .scalar(let raw):
            // An upstream may be written as just its address.
            guard path.count != 2 || path[0] != "upstreams" else { return }
            add(word: Value(node: node, name: "", context: context).interpolated(raw) ?? raw)
        case .list(let items):
            // One value stands for a list of one, so only the items leave a mark.
            for item in items { Self.add(item, at: path, in: context, to: &text) }
        case .map(let entries):
            text += "{".utf8
            for (key, _, value) in entries.sorted(by: { $0.key < $1.key }) {
                guard !path.isEmpty || !ownSections.contains(key) else { continue }
                add(word: key)
                let inner = path + [key]
                guard !ownKeys.contains(where: { $0.elementsEqual(inner) { $0 == "*" || $0 == $1 } }) else { continue }
                Self.add(value, at: inner, in: context, to: &text)
                text += ",".utf8
            }
            text += "}".utf8
        }
    }
}
