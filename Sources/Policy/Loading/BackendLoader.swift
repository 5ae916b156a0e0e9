import Primitives

extension ClientTLS {
    fileprivate init(_ section: Section) {
        let name = section["server_name"]?.parse("a host name, with no scheme or port") {
            IPAddress($0) != nil || !$0.contains(":") && HostPort($0, defaultPort: 0) != nil ? $0 : nil
        }
        self.init(authority: section["ca"]?.file, serverName: name)
        if [section["certificate"], section["key"]].contains(where: { $0 != nil }) {
            identity = CertificateFiles(section)
        }
    }
}

extension UpstreamPolicy {
    init(name: String, _ value: Value) {
        self.init(name: name)
        if value.isMap { value.section { read($0) } } else { urls = Self.origins(value) }
    }

    private mutating func read(_ section: Section) {
        urls = section.require("url", example: "http://127.0.0.1:9000").map(Self.origins) ?? []
        section.read("tls", into: &tls) { $0.section(ClientTLS.init) }
        if urls.contains(where: { !$0.isSecure }) {
            section["tls"]?.report("`tls` has no effect on an http:// address", fix: "write https://")
        }
        section.read("http2", into: &usesHTTP2, \.flag)
        section.read("send_facts", into: &sendsFacts, \.flag)
        section.read("headers", into: &headers) { $0.section(UpstreamHeaders.init) }
        isThirdParty = section["third_party"]?.flag ?? !headers.setWhenVerified.isEmpty
        if !isThirdParty, !headers.keep.isEmpty {
            section["headers"]?.report(
                "`keep` has no effect on your own API", fix: "take it out, or set `third_party: true`")
        }
        host = section["host"]?.parse("a host name") { HostPort($0, defaultPort: 0) == nil ? nil : $0 }
        section.read("connect_timeout", into: &connectTimeout, \.duration)
        section.read("timeout", into: &timeout, \.duration)
        section.read("idle_timeout", into: &idleTimeout, \.duration)
        section.read("max_connection_age", into: &maxConnectionAge, \.duration)
        section.read("dns_refresh", into: &dnsRefresh, \.duration)
        healthCheck = section["health_check"]?.section { check in
            let every = check["interval"]?.duration ?? .seconds(5)
            let path = check.require("path", example: "/health")?.parse("a path such as /health") { text in
                text.hasPrefix("/") && text.utf8.allSatisfy { $0 > 0x20 && $0 < 0x7f } ? text : nil
            }
            return path.map { ($0, every) }
        }
    }

    private static func origins(_ value: Value) -> [HTTPURL] {
        value.items().compactMap { item in
            guard let url = item.url else { return nil }
            if !["", "/"].contains(url.target) {
                item.report("an upstream's URL cannot have a path", fix: "put the path in the route's `add_prefix`")
            }
            return url
        }
    }
}

extension UpstreamHeaders {
    fileprivate init(_ section: Section) {
        self.init()
        var names: Set<String> = []
        func settings(_ key: String) -> [(name: String, value: String)] {
            (section[key]?.entries ?? []).compactMap { key, value in
                let text = value.parse("one line of printable ASCII", isSecret: true) { $0.isHeaderValue ? $0 : nil }
                guard let name = key.headerName, let text else { return nil }
                if !names.insert(name.lowercased()).inserted { key.report("`\(name)` is set twice", fix: "keep one") }
                return (name, text)
            }
        }
        setAlways = settings("set_always")
        setWhenVerified = settings("set_when_verified")
        // The identity headers may be named too.
        func listed(_ key: String) -> [String] {
            (section[key]?.items() ?? []).compactMap {
                $0.text?.lowercased().hasPrefix("x-attest-") == true ? $0.token : $0.headerName
            }
        }
        remove = listed("remove")
        keep = listed("keep")
    }
}

extension StorePolicy {
    init?(_ value: Value) {
        var redis = RedisTarget()
        var tls = ClientTLS?.none
        if value.isMap {
            value.section { redis.read($0, tls: &tls) }
        } else if let text = value.text, text.lowercased().hasPrefix("sqlite:") {
            let path = String(text.dropFirst(text.dropFirst(7).hasPrefix("//") ? 9 : 7))
            if path.isEmpty || path.hasPrefix(":") {
                value.report("the store needs a file", fix: "write sqlite:attestgate.db")
            }
            self = .sqlite(path: value.resolved(path))
            return
        } else {
            value.parse("sqlite:FILE, redis://HOST:PORT or rediss://HOST:PORT", isSecret: true) {
                redis.add(url: $0, tls: &tls)
            }
        }
        guard !redis.seeds.isEmpty else { return nil }
        self = .redis(redis, tls: tls)
    }
}

extension RedisTarget {
    fileprivate mutating func read(_ section: Section, tls: inout ClientTLS?) {
        for item in section.require("url", example: "redis://127.0.0.1:6379")?.items() ?? [] {
            item.parse("redis://HOST:PORT or rediss://HOST:PORT", isSecret: true) { add(url: $0, tls: &tls) }
        }
        sentinelName = section["sentinel"]?.text
        sentinelPassword = section["sentinel_password"]?.text
        username = section["username"]?.text ?? username
        password = section["password"]?.text ?? password
        if section["password"] != nil { unescapedPassword = nil }
        passwordFile = section["password_file"]?.file?.path
        if password != nil { section["password_file"]?.report("the store has two passwords", fix: "keep one") }
        sentinelUsername = section["sentinel_username"]?.text
        section.read("durable", into: &isDurable, \.flag)
        section.read("may_lose_data", into: &mayLoseData, \.flag)
        section.read("wait", into: &wait) { $0.duration(in: .zero...TimeSpan.seconds(10)) }
        section.read("database", into: &database) { $0.number(in: 0...65535) }
        section.read("key_prefix", into: &keyPrefix) { value in
            value.parse("at most 64 letters, digits and : . _ -") { text in
                text.utf8.count <= 64 && text.utf8.allSatisfy { $0.isLetter || $0.isDigit || ":._-".utf8.contains($0) }
                    ? text : nil
            }
        }
        guard let settings = section["tls"] else { return }
        if tls == nil, section["url"]?.isUnchecked != true {
            settings.report("`tls` has no effect on a redis:// address", fix: "write rediss://")
        }
        tls = settings.section(ClientTLS.init)
    }

    /// Takes in `redis[s]://[[user]:password@]host[:port][/database]`, also as `valkey[s]://`; nil if it is not that.
    fileprivate mutating func add(url: String, tls: inout ClientTLS?) -> Void? {
        guard let (scheme, slashed) = url.cut(at: ":"),
            ["redis", "rediss", "valkey", "valkeys"].contains(scheme.lowercased()),
            slashed.hasPrefix("//")
        else { return nil }
        var rest = slashed.dropFirst(2)
        if let at = rest.lastIndex(of: "@") {
            let (user, secret) = rest[..<at].cut(at: ":") ?? ("", String(rest[..<at]))
            username = user.isEmpty ? nil : user.percentDecoded.text
            password = secret.isEmpty ? nil : secret.percentDecoded.text
            unescapedPassword = password == secret || password == nil ? nil : secret
            rest = rest[rest.index(after: at)...]
        }
        let (authority, number) = rest.cut(at: "/") ?? (String(rest), "")
        guard let endpoint = HostPort(authority, defaultPort: 6379),
            let index = number.isEmpty ? database : number.slice.decimal
        else { return nil }
        seeds = seeds + [endpoint]
        database = index
        if ["rediss", "valkeys"].contains(scheme.lowercased()) { tls = ClientTLS() }
        return ()
    }
}
