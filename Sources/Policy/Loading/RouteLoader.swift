import Primitives

extension RouteTable {
    package static let maximumRoutes: Int = 20000

    /// `policy` has its upstreams, apps and tiers already.
    convenience init(_ list: Value, in policy: Policy) {
        let items = list.items()
        if items.count > Self.maximumRoutes {
            list.report("there are more than \(Self.maximumRoutes) routes", fix: "join some with * or **")
        }
        var names: Set<String> = []
        self.init(
            items.prefix(Self.maximumRoutes).compactMap { $0.section { Route($0, in: policy, takenNames: &names) } },
            publicHosts: policy.publicURLs.compactMap { Self.hostName($0.authority) })
        if policy.publicURLs.isEmpty { checkHostsStayServed(errors: &list.context.errors) }
        for (index, route) in all.enumerated() {
            guard let earlier = shadow(of: index) else { continue }
            list.context.errors.add(
                "the route `\(route.path.text)` is unreachable, because `\(earlier.path.text)` on "
                    + "\(earlier.position.described(from: route.position)) matches first; move it above that one, or take it out",
                at: route.position)
        }
    }

    /// The first `hosts` closes every host that no route names, which must not befall another file's routes.
    private func checkHostsStayServed(errors: inout PolicyError) {
        let hosted = all.filter { $0.hosts != nil }
        let files = Set(hosted.map(\.position.file))
        guard let first = hosted.first, let other = all.first(where: { !files.contains($0.position.file) }) else {
            return
        }
        errors.add(
            "`hosts` closes every other host to the route `\(other.path.text)` on \(other.position.described(from: first.position)); "
                + "set `public_url` to the hosts that it serves, or give it `hosts` too", at: first.position)
    }
}

extension Route {
    private static let usualMethods: [String] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]

    /// Any method will do but a slip for a usual one, which would send that one's requests to a later, weaker route.
    static func method(_ item: Value) -> String? {
        let method = item.parse("one method for each item, such as [GET, POST]") { text in
            !text.isEmpty && text.utf8.allSatisfy { $0.isLetter || $0.is("-") } ? text.uppercased() : nil
        }
        if let method, !usualMethods.contains(method), let meant = method.nearest(in: usualMethods) {
            item.report("`\(method)` looks misspelt", fix: "did you mean \(meant)?")
        }
        return method
    }

    fileprivate convenience init?(_ section: Section, in policy: Policy, takenNames: inout Set<String>) {
        let path = section.require("path", example: "/**")?.parse("a path", PathPattern.init)
        let written = section["methods"]?.items().compactMap(Self.method)
        let hosts = section["hosts"]?.items().compactMap {
            $0.parse("a host name, without scheme or wildcard", RouteTable.hostName)
        }
        let given = section["name"]?.identifier
        let requirements = Requirements(section, in: policy)
        let forwarding = Forwarding(section, path: path, in: policy)
        let graphQLSection = section["graphql"]
        guard let path, written?.isEmpty != true, hosts?.isEmpty != true else { return nil }

        // Routes may share a path, and then their methods and hosts tell them apart.
        let fuller = [written?.joined(separator: ","), (hosts?.joined(separator: ",") ?? "") + path.text].compactMap {
            $0
        }
        let name = given ?? (takenNames.contains(path.text) ? fuller.joined(separator: " ") : path.text)
        let isNew = takenNames.insert(name).inserted
        if !isNew, given != nil {
            section["name"]?.report("another route is named `\(name)`", fix: "choose another name")
        }
        let unique = isNew ? name : "\(name) #\(takenNames.count)"
        let position = section.whole.node.position
        let graphQL = graphQLSection?.section {
            GraphQLRules($0, over: requirements, in: policy) { suffix, needs in
                Route(
                    name: unique + suffix, position: position, path: path, methods: nil, hosts: nil,
                    requirements: needs, forwarding: forwarding, isRule: true)
            }
        }
        self.init(
            name: unique, position: position, path: path,
            methods: written.map { Set($0 + ($0.contains("GET") ? ["HEAD"] : [])) }, hosts: hosts.map(Set.init),
            requirements: requirements, forwarding: forwarding, graphQL: graphQL)
    }
}

extension Route.Requirements {
    fileprivate init(_ section: Section, in policy: Policy) {
        self.init()
        let tiers = policy.tiers.names
        section.read("proof", into: &proof) { $0.choice() }
        section.read("tier", into: &tier) { $0.choice(of: tiers) }
        callers = (section["callers"]?.items() ?? []).compactMap { item in
            item.choice(of: policy.callers.map(\.name)).flatMap { name in policy.callers.first { $0.name == name } }
        }
        apps = section["apps"]?.items(allowingNone: section["callers"] != nil).compactMap {
            $0.choice(of: policy.apps.map(\.name))
        }

        section.read("on_signal", into: &onSignal, SignalRules.init)
        section.read("step_up", into: &stepUp) { value in
            value.parse("true, false or any") { text -> Route.StepUp? in
                text.lowercased() == "any" ? .anyInstall : Value.flag(text).map { $0 ? .lowerTiers : .nobody }
            }
        }
        section.read("method_override", into: &allowsMethodOverride, \.flag)
        section.read("mode", into: &enforcedShare) { $0.parse("enforce, observe, or a share such as 25%", Self.share) }
        section.read("on_outage", into: &forwardsOnOutage) {
            $0.choice(of: ["deny", "forward"]).map { $0 == "forward" }
        }
        rateLimits = RateLimit.all(
            section["rate_limit"], forUsers: section["user_rate_limit"], proof: proof, in: policy)
        maxAttestationAge = section["max_attestation_age"]?.duration
        grants = section["grants"].flatMap(Route.Grants.init)
        cors = section["cors"]?.section(Route.CORS.init)
        section.read("shared_cache", into: &allowsSharedCache, \.flag)

        if proof == .none {
            // A GraphQL rule that asks for a proof takes these over from its route.
            let forRules =
                section["graphql"] == nil ? ["apps", "callers", "step_up", "on_signal", "max_attestation_age"] : []
            for key in ["tier", "grants"] + forRules {
                section[key]?.report(
                    "`\(key)` has no effect with `proof: none`", fix: "take it out, or ask for a proof")
            }
        } else if section["tier"] == nil, apps != [], !tiers.contains(tier) {
            section.whole.report(
                "the default tier `standard` is not among this policy's tiers", fix: "give this route a `tier`")
        }
        if proof == .attested, grants != nil {
            section["grants"]?.report(
                "a grant cannot bring fresh evidence", fix: "use `proof: signed`, or take `grants` out")
        }
    }

    private static func share(_ text: String) -> Int? {
        if let named = ["enforce": 10000, "observe": 0][text.lowercased()] { return named }
        return text.percentage.map { Int(($0 * 100).rounded()) }
    }

}

extension Route.Grants {
    fileprivate init?(_ value: Value) {
        self.init()
        guard value.isMap || value.flag == true else { return nil }
        guard value.isMap else { return }
        value.section { section in
            section.read("max_lifetime", into: &maxLifetime) { $0.duration(in: .seconds(1)...TimeSpan.days(30)) }
            section.read("max_uses", into: &maxUses) { $0.number(in: 1...10000) }
        }
    }
}

extension Route.CORS {
    fileprivate init(_ section: Section) {
        self.init()
        origins = (section.require("origins", example: "[https://app.example.com]")?.items() ?? []).compactMap { item in
            item.parse("an origin such as https://app.example.com or capacitor://localhost, or \"*\"") { text in
                text == "*" ? text : Origin.canonical(text)
            }
        }
        section.read("credentials", into: &allowsCredentials, \.flag)
        section.read("max_age", into: &maxAge, \.durationOrZero)
        if allowsCredentials, origins.contains("*") {
            section["credentials"]?.report("any site could act with a user's cookies", fix: "list the origins")
        }
    }
}

extension Route.Forwarding {
    fileprivate init(_ section: Section, path: PathPattern?, in policy: Policy) {
        self.init()
        let names = policy.upstreams.map(\.name)
        let named = names.count > 1 ? section.require("upstream", example: names[0]) : section["upstream"]
        upstream = (named?.choice(of: names) ?? names.first).flatMap(names.firstIndex)
        server = upstream.map { own in
            policy.upstreams.firstIndex {
                $0.urls.contains { url in policy.upstreams[own].urls.contains { $0.endpoint == url.endpoint } }
            } ?? own
        }
        timeout = section["timeout"]?.duration
        section.read("strip_prefix", into: &stripPrefix, \.pathPrefix)
        section.read("add_prefix", into: &addPrefix, \.pathPrefix)
        if let path, !(path.text + "/").hasPrefix(stripPrefix.text + "/") {
            section["strip_prefix"]?.report(
                "the route's path does not start with this", fix: "give whole leading segments of it")
        }
    }
}

enum Origin {
    /// An origin as a browser sends it: in lower case, and without its scheme's usual port.
    static func canonical(_ text: String) -> String? {
        let parts = text.lowercased().pieces("/")
        guard parts.count == 3, parts[0].hasSuffix(":"), parts[1].isEmpty, !text.contains("*") else { return nil }
        return HTTPURL(text)?.origin.lowercased() ?? text.lowercased()
    }
}
