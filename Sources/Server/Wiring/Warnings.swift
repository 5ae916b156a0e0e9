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
        for route in routes.all where signals.enabled.isDisjoint(with: route.requirements.onSignal.all) {
            guard !route.requirements.onSignal.all.isEmpty else { continue }
            found.append("`on_signal` has no effect on the route \(route.name), since `signals` turns those off")
        }
        return found + callerWarnings + loadBalancerWarnings + tracing.warnings
    }

    private var callerWarnings: [String] {
        var found: [String] = []
        for route in routes.all {
            let needs = ([route] + (route.graphQL?.rules.map(\.route) ?? [])).filter { !$0.isPublic }.map(
                \.requirements)
            guard route.requirements.apps != [], needs.contains(where: { $0.proof == .attested || $0.tier == "strong" })
            else { continue }
            found += route.requirements.callers.filter(\.restsOnALoginAlone).map {
                "the route \(route.name) asks apps for `strong` or `attested`, and a login JWT alone opens it to the caller \($0.name); a route is as strong as its weakest caller"
            }
        }
        for caller in callers {
            for case .jwt(let rule) in caller.conditions {
                guard case .url(let url) = rule.keys, !url.isSecure, !url.endpoint.isLoopback else { continue }
                found.append(
                    "the keys of the caller \(caller.name) come over http, so anyone on the way could replace them")
            }
        }
        return found
    }
}

extension HostPort {
    var isLoopback: Bool { host == "localhost" || IPAddress(host)?.isLoopback == true }
}
