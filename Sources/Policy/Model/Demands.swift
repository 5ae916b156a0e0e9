import Primitives

/// Digests of what a policy asks of clients, so that figures which were counted under one policy do not vouch for
/// another. A route's mode takes no part, since observing and enforcing judge alike.
package final class Demands: Sendable {
    /// By the name of each route and GraphQL rule. Empty for one that checks nothing.
    private let byRoute: [String: String]
    /// Of what bears on every route: which requests each takes, and which apps and versions are known.
    private let common: String

    package init(_ policy: Policy) {
        let apps = policy.apps.flatMap { app in
            app.releases.map { platform, _, release in
                let identities = app.identities(on: platform, at: .distantPast).sorted()
                return Self.digest([app.name, release.minVersion?.description ?? ""] + identities)
            }
        }
        let unattested = policy.apps.filter(\.takesUnattested).map { "unattested " + $0.name }
        common = Self.digest(apps + unattested + policy.routes.all.map(Self.selector))
        var callers: [String: String] = [:]
        for caller in policy.callers { callers[caller.name] = Self.digest(of: caller) }
        // A tier is met by any that is better, too.
        var tiers: [String: String] = [:]
        var better = ""
        for name in policy.tiers.names {
            better = Self.digest([better, name] + (policy.tiers[name].map(Self.entries) ?? []))
            tiers[name] = better
        }
        func parts(of route: Route) -> [String] {
            let needs = route.requirements
            return [Self.selector(of: route), tiers[needs.tier] ?? ""] + needs.callers.map { callers[$0.name] ?? "" }
                + Self.settings(of: needs)
        }
        var byRoute: [String: String] = [:]
        for route in policy.routes.all {
            let rules = route.graphQL?.rules ?? []
            let ofRules = rules.map { Self.digest(parts(of: $0.route) + $0.fields) }
            for (rule, digest) in zip(rules, ofRules) { byRoute[rule.route.name] = digest }
            byRoute[route.name] = route.checksNothing && rules.isEmpty ? "" : Self.digest(parts(of: route) + ofRules)
        }
        self.byRoute = byRoute
    }

    /// Of one route's own demands. Nil if the policy has no such route.
    package subscript(route: String) -> String? { byRoute[route] }

    /// Of all that decides the route's requests. Nil where nothing is checked, and empty for what is no route.
    package func basis(of route: String) -> String? {
        guard let own = byRoute[route] else { return "" }
        return own.isEmpty ? nil : common + own
    }

    private static func digest(_ parts: [String]) -> String {
        String(parts.joined(separator: "\n").sha256.prefix(4).hex.prefix(7))
    }

    private static func selector(of route: Route) -> String {
        ([route.path.text] + (route.methods ?? []).sorted() + (route.hosts ?? []).sorted()).joined(separator: " ")
    }

    private static func entries(of tier: Tier) -> [String] {
        Platform.allCases.flatMap { platform in
            (tier.entries[platform] ?? []).map { conditions in
                platform.rawValue + conditions.map { " \($0.fact.rawValue): \($0)" }.joined()
            }
        }
    }

    private static func settings(of needs: Route.Requirements) -> [String] {
        let optional: [String?] = [
            needs.apps?.sorted().joined(separator: " "),
            needs.maxAttestationAge?.description, needs.grants.map { "\($0.maxUses) \($0.maxLifetime)" },
            needs.cors?.origins.sorted().joined(separator: " "),
        ]
        return [needs.proof.rawValue, "\(needs.stepUp.word) \(needs.allowsMethodOverride)"]
            + (needs.onSignal.all.isEmpty ? [] : ["\(needs.onSignal.denied); \(needs.onSignal.needingStepUp)"])
            + optional.map { $0 ?? "-" } + needs.rateLimits.map(\.description).sorted()
    }

    private static func digest(of caller: Caller) -> String {
        let conditions = caller.conditions.flatMap { condition -> [String] in
            switch condition {
            case .addresses(let ranges): ranges.map { "\($0)" }
            case .apiKey(let header, let digests): [header] + digests.map(\.hex)
            case .clientCertificate(_, let names): ["certificate"] + (names ?? [])
            case .jwt(let rule):
                rule.issuers + (rule.audiences ?? []) + (rule.loadBalancers ?? [])
                    + rule.claims.flatMap { [$0.name] + $0.values }
            }
        }
        return digest([caller.name, caller.rateLimit?.description ?? ""] + conditions)
    }
}
