import Gateway
import HTTP
import Net
import Operations
import Policy
import Primitives
import Server

extension Command {
    static let explain: Command = Command(
        name: "explain", operands: ["METHOD", "PATH"], summary: "Say which route applies and what it demands",
        options: [
            .policy, Option("host", "NAME", "The request's host, when routes have hosts"),
            Option("install", "ID", "Also say whether this install would pass, and what cost it its tier"),
            Option("caller", "NAME", "Also say whether this caller would pass"),
            Option(
                "field", "NAME", "A GraphQL root field that the request runs, such as mutation.pay; may be repeated"),
        ]
    ) { arguments in
        let policy = try Policy(path: arguments.required("policy"))
        let url = HTTPURL(arguments.operands[1])
        var request = RequestHead(
            method: arguments.operands[0].uppercased(), target: (url?.target ?? arguments.operands[1]).slice)
        guard request.target.isOriginForm else { throw UsageError("PATH must start with /") }
        let host = arguments["host"] ?? url?.authority ?? policy.routes.all.lazy.compactMap { $0.hosts?.min() }.first
        request.headers.add("Host", host ?? "localhost")
        say("\(request.method) \(request.path.text)" + (host.map { " on \($0)" } ?? ""))
        guard !request.path.text.hasPrefix("/attest/v1/") else { return say("  The gateway answers this itself.") }

        var match: RouteMatch
        do throws(Failure) { match = try policy.routes.match(request) } catch {
            say("  Refused with \(error.code.rawValue): \(error.detail)")
            if error.code == .noRoute, case let methods = routedMethods(for: request, in: policy), !methods.isEmpty {
                say("  This path has a route only for \(methods.joined(separator: ", ")).")
            }
            throw Failed()
        }
        say(table(requirements(of: match.route, in: policy), indent: "  "))
        if let fault = match.fault { say("  Enforcing refuses it with \(fault.code.rawValue): \(fault.detail)") }
        for other in match.others {
            say("A lenient API could take it for another route, so it must also meet:")
            say(table(requirements(of: other, in: policy), indent: "  "))
        }
        match.addRules(for: Dictionary(arguments.all("field").map { ($0, 1) }, uniquingKeysWith: +))
        if let name = arguments["caller"] { try await explain(callerNamed: name, on: match, in: policy) }
        guard let id = arguments["install"] else { return }
        let judged = match
        let (details, failure) = try await withInstalls(arguments) { installs in
            guard let details = try await installs.details(of: id) else { throw unknownInstall(id) }
            let stored = details.summary.record.install.id
            return (details, await installs.explainer.failure(ofInstall: stored, on: judged, at: .now))
        }
        let install = details.summary.record.install
        let kind = "app \(install.app), platform \(install.platform)"
        say("\nInstall \(install.id) (\(kind)) has tier \(details.summary.tier ?? "none").")
        for missed in details.missedTiers { say("  Not \(missed.name): \(missed.why.printable)") }
        say(failure.map { "Enforcing this route refuses it with \($0.code.rawValue)." } ?? "It passes this route.")
    }

    private static func routedMethods(for request: RequestHead, in policy: Policy) -> [String] {
        Set(policy.routes.all.flatMap { $0.methods ?? [] }).sorted().filter { method in
            var other = request
            other.method = method
            return (try? policy.routes.match(other)) != nil
        }
    }

    private static func explain(callerNamed name: String, on match: RouteMatch, in policy: Policy) async throws {
        guard let caller = policy.callers.first(where: { $0.name == name }) else {
            throw UsageError("the policy has no caller named \(name.redacted)")
        }
        let failure = await Explainer.failure(ofCaller: caller, on: match, by: Judge(policy), at: .now)
        say(
            failure.map { "\nEnforcing this route refuses \(name) with \($0.code.rawValue)." }
                ?? "\n\(name) passes this route.")
    }

    private static func summary(of rule: GraphQLRules.Rule, tiers: Tiers) -> String {
        let needs = rule.route.requirements
        let limits = tiers.names.compactMap { tier in needs.rateLimits[tier].map { "\(tier) \($0)" } }
        let parts = ["proof \(needs.proof)", "tier \(needs.tier)"] + limits
        return rule.fields.joined(separator: ", ") + ": " + parts.joined(separator: ", ")
    }

    private static func requirements(of route: Route, in policy: Policy) -> [[String]] {
        let requirements = route.requirements
        let carries: [ProofLevel: String] = [
            .none: "nothing is checked", .token: "the token alone", .dpop: "the token and a single-use proof",
            .signed: "the token and a single-use proof over the target, Authorization and body",
            .attested: "a signed request with fresh evidence from Apple or Google",
        ]
        let limits = policy.tiers.names.compactMap { tier in requirements.rateLimits[tier].map { "\(tier) \($0)" } }
        let checked: [(String, String?)] = [
            (
                "tier",
                "\(requirements.tier) or better" + (requirements.allowsStepUp ? ", or a lower one after step-up" : "")
            ),
            ("mode", requirements.mode),
            ("apps", requirements.apps.map { $0.isEmpty ? "none" : $0.joined(separator: ", ") }),
            ("callers", requirements.callers.isEmpty ? nil : requirements.callers.map(\.name).joined(separator: ", ")),
            ("on_outage", requirements.forwardsOnOutage ? "forward" : "deny"),
            ("rate_limit", limits.isEmpty ? nil : limits.joined(separator: ", ")),
            ("max_attestation_age", requirements.maxAttestationAge?.description),
            ("grants", requirements.grants.map { "up to \($0.maxUses) uses within \($0.maxLifetime)" }),
        ]
        let rows: [(String, String?)] =
            [
                ("route", "\(route.name) (\(route.position))"),
                ("proof", "\(requirements.proof): \(carries[requirements.proof] ?? "")"),
            ]
            + (requirements.proof == .none ? [] : checked)
            + [
                ("cors", requirements.cors?.origins.joined(separator: ", ")),
                ("upstream", route.forwarding.upstream.map { policy.upstreams[$0].name }),
            ]
        let forAppsAlone = requirements.apps?.isEmpty == true ? ["proof", "tier"] : []
        let rules = (route.graphQL?.rules ?? []).map { ["graphql", summary(of: $0, tiers: policy.tiers)] }
        return rows.filter { !forAppsAlone.contains($0.0) }.compactMap { name, value in value.map { [name, $0] } }
            + rules
    }

}
