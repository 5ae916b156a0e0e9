import Gateway
import HTTP
import Net
import Policy
import Primitives

extension Command {
    static let explain: Command = Command(
        name: "explain", operands: ["METHOD", "PATH"], summary: "Say which route applies and what it demands",
        options: [
            .policy, Option("host", "NAME", "The request's host, when routes have hosts"),
            Option("install", "ID", "Also say whether this install would pass, and what cost it its tier"),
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

        let route: Route
        do { route = try policy.routes.route(for: request) } catch {
            say("  Refused with \(Refusal(error).code.rawValue): \(Refusal(error).detail)")
            throw Failed()
        }
        say(table(demands(of: route, in: policy), indent: "  "))
        guard let id = arguments["install"] else { return }
        guard let story = try await withDesk(arguments, { try await $0.story(of: id) }) else {
            throw unknownInstall(id)
        }
        say(
            "\nInstall \(story["id"].plain) (\(story["app"].plain), \(story["platform"].plain)) has tier \(story["tier"].plain)."
        )
        for missed in story["missed_tiers"].array ?? [] {
            say("  Not \(missed["tier"].plain): \(missed["why"].plain.printable)")
        }
        let answer = prospect(of: story, under: route.requirements, tiers: policy.tiers)
        say(answer.map { "Enforcing this route refuses it with \($0.rawValue)." } ?? "It passes this route.")
    }

    private static func demands(of route: Route, in policy: Policy) -> [[String]] {
        let demands = route.requirements
        let carries: [ProofLevel: String] = [
            .none: "nothing is checked", .token: "the token alone", .dpop: "the token and a single-use proof",
            .signed: "the token and a single-use proof over the target, Authorization and body",
            .attested: "a signed request with fresh evidence from Apple or Google",
        ]
        let limits = policy.tiers.names.compactMap { tier in demands.rateLimits[tier].map { "\(tier) \($0)" } }
        let checked: [(String, String?)] = [
            ("tier", "\(demands.tier) or better" + (demands.allowsStepUp ? ", or a lower one after step-up" : "")),
            ("mode", demands.mode),
            ("apps", demands.apps?.joined(separator: ", ")),
            ("on_outage", demands.forwardsOnOutage ? "forward" : "deny"),
            ("rate_limit", limits.isEmpty ? nil : limits.joined(separator: ", ")),
            ("max_attestation_age", demands.maxAttestationAge?.description),
            ("grants", demands.grants.map { "up to \($0.maxUses) uses within \($0.maxLifetime)" }),
        ]
        let rows: [(String, String?)] =
            [
                ("route", "\(route.name) (\(route.position))"),
                ("proof", "\(demands.proof): \(carries[demands.proof] ?? "")"),
            ]
            + (demands.proof == .none ? [] : checked)
            + [
                ("cors", demands.cors?.origins.joined(separator: ", ")),
                ("upstream", route.forwarding.upstream.map { policy.upstreams[$0].name }),
            ]
        return rows.compactMap { name, value in value.map { [name, $0] } }
    }

    /// The refusal that a well-formed request by this install would meet.
    private static func prospect(of story: JSON, under demands: Route.Requirements, tiers: Tiers) -> RefusalCode? {
        let tier = story["tier"].plain
        if demands.proof == .none { return nil }
        if story["revoked_at"] != .null { return .installRevoked }
        if demands.apps?.contains(story["app"].plain) == false { return .appNotAllowed }
        if let limit = demands.maxAttestationAge, demands.proof != .attested, tier != Tiers.debug,
            let attested = Timestamp(rfc3339: story["attested_at"].plain), Timestamp.now - attested > limit
        {
            return .attestationStale
        }
        if tiers.tier(tier, reaches: demands.tier) { return nil }
        guard demands.allowsStepUp, tiers[tier] != nil else { return .tierInsufficient }
        return story["step_up_until"] == .null ? .stepUpRequired : nil
    }
}
