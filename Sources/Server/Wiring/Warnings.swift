import Gateway
import Policy
import Primitives

extension Policy {
    /// What is legal in the policy, and worth a second look.
    package func warnings(at now: Timestamp) -> [String] {
        var found: [String] = []
        if vendors.isSet { found.append("`vendors` replaces the vendors' own roots or addresses; it is for tests") }
        if case .sqlite(let path) = store, let slash = path.lastIndex(of: "/"), !File.exists(String(path[...slash])) {
            found.append("the store's directory \(path[...slash]) does not exist here; `serve` does not make it")
        }
        found += PlatformAdapters.setups.flatMap { $0.warnings(about: self, at: now) }

        if let admin, !admin.asksForCredentials, !admin.listen.isLoopback {
            found.append("`admin` is off loopback and has no `token`, so it serves only the health checks")
        }
        if !forwardAuth.isEmpty, !forwardAuth.contains(where: \.bringsBody) {
            found += routes.all.filter { $0.requirements.proof >= .signed }.map {
                "forward auth brings no body, so it refuses the route \($0.name); give that route `proof: dpop`"
            }
        }
        for route in routes.withRules where signals.enabled.isDisjoint(with: route.requirements.onSignal.all) {
            guard !route.requirements.onSignal.all.isEmpty else { continue }
            found.append("`on_signal` has no effect on the route \(route.name), since `signals` turns those off")
        }
        return found + rateWarnings + callerWarnings + loadBalancerWarnings + tracing.warnings
    }

    private var rateWarnings: [String] {
        var found: [String] = []
        for route in routes.all {
            let limits = route.withRules.flatMap(\.requirements.rateLimits)
            let readsBody = limits.contains { $0.key.value?.place == .body }
            if !forwardAuth.isEmpty, limits.contains(where: { $0.statuses != nil }) {
                found.append(
                    "forward auth sees no reply, so there every request to \(route.name) counts, despite `count`")
            }
            if readsBody, forwardAuth.contains(where: { !$0.bringsBody }) {
                found.append(
                    "forward auth without `body` refuses the route \(route.name), whose rate limit reads the body")
            }
            if readsBody, route.graphQL != nil {
                found.append(
                    "a rate limit of \(route.name) reads the body, and a GraphQL client can write that value into its document instead"
                )
            }
        }
        return found
    }

    private var callerWarnings: [String] {
        var found: [String] = []
        for route in routes.all {
            let needs = route.withRules.filter { !$0.isPublic }.map(
                \.requirements)
            guard route.requirements.apps != [], needs.contains(where: { $0.proof == .attested || $0.tier == "strong" })
            else { continue }
            found += route.requirements.callers.filter(\.restsOnALoginAlone).map {
                "the route \(route.name) asks apps for `strong` or `attested`, and a login JWT alone opens it to the caller \($0.name); a route is as strong as its weakest caller"
            }
        }
        for caller in callers {
            for case .jwt(let rule) in caller.conditions {
                found += rule.doubts.map { "the caller \(caller.name) \($0)" }
                let url: HTTPURL? =
                    switch rule.keys {
                    case .url(let url), .byID(let url): url
                    case .files: nil
                    }
                guard let url, !url.isSecure, !url.endpoint.isLoopback else { continue }
                found.append(
                    "the keys of the caller \(caller.name) come over http, so anyone on the way could replace them")
            }
        }
        return found
    }
}

extension JWTRule {
    /// Values that no token of a well-known service has.
    fileprivate var doubts: [String] {
        var found: [String] = []
        for issuer in issuers {
            guard let url = HTTPURL(issuer), case let host = url.endpoint.host,
                case let hasSlash = issuer.hasSuffix("/")
            else { continue }
            let slashless = [
                ".amazonaws.com", ".google.com", ".okta.com", ".apple.com", ".supabase.co", ".cloudflareaccess.com",
            ]
            if hasSlash
                ? slashless.contains(where: host.hasSuffix)
                : [".auth0.com", "sts.windows.net"].contains(where: host.hasSuffix)
            {
                found.append(
                    "has the issuer \(issuer), which that service writes \(hasSlash ? "without" : "with") a final slash"
                )
            }
        }
        for (name, values) in claims where ["sub", "email"].contains(name) {
            if values.contains(where: { $0.contains("*") }) {
                found.append("has a * in `\(name)`, which is no wildcard")
            }
            let project = audiences?.first?.cut(at: "/")?.after ?? ""
            if isAppCheck, !values.allSatisfy({ $0.hasPrefix("1:\(project):") }) {
                found.append(
                    "has an app ID that does not start with 1:\(project):, as those of that Firebase project do")
            }
        }
        return found
    }
}
