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
                "field", "NAME",
                "A GraphQL root field that it runs, such as mutation.pay; may be repeated (default all)"),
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
        guard !policy.answersItself(request.path.text) else { return try explainEndpoint(request, in: policy) }
        if request.method == "OPTIONS" { explainPreflights(request, in: policy) }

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
        let fields = try rootFields(arguments)
        match.addRules(for: fields)
        if fields == nil, !match.rules.isEmpty { say("With no --field, every GraphQL rule applies.") }
        if let name = arguments["caller"] { try await explain(callerNamed: name, on: match, in: policy) }
        guard let id = arguments["install"] else { return }
        let judged = match
        let (details, failure) = try await withInstalls(arguments, needing: .all) { installs in
            guard let details = try await installs.details(of: id) else { throw unknownInstall(id) }
            let stored = details.summary.record.install.id
            return (details, await installs.explainer.failure(ofInstall: stored, on: judged, at: .now))
        }
        let install = details.summary.record.install
        let kind = "app \(install.app), platform \(install.platform)"
        say("\nInstall \(install.id) (\(kind)) has tier \(details.summary.tier ?? "none").")
        for missed in details.missedTiers { say("  Not \(missed.name): \(missed.why.printable)") }
        let ages = ([match.route] + match.others).filter { $0.requirements.stepUp != .anyInstall }.compactMap(
            \.requirements.maxAttestationAge)
        if failure == nil, details.summary.facts.exception == nil, let age = ages.min(),
            let platform = Platform(rawValue: install.platform),
            !details.summary.facts.canRenewEvidence(on: platform)
        {
            return say(
                "Without Play it cannot attest again, so this route refuses it from \(install.attestedAt + age).")
        }
        if let failure, let cause = cause(of: failure) { say("  " + cause) }
        say(failure.map { "Enforcing this route refuses it with \($0.code.rawValue)." } ?? "It passes this route.")
    }

    /// For the refusals that neither the tiers nor the route's demands explain.
    private static func cause(of failure: Failure) -> String? {
        if failure.subreason != nil { return failure.detail.printable }
        return switch failure.code {
        case .evidenceRequired:
            "It cannot bring fresh evidence: it has no verdict from Play, or uses `signed_requests`. `step_up: any` admits one that never had any."
        case .vendorUnavailable: "Its tier is not settled: \(failure.detail)."
        case .appMismatch, .evidenceInvalid, .installUnknown: "Its evidence does not count: \(failure.detail)."
        default: nil
        }
    }

    /// Nil when none is given. One that could match no rule would pass them all.
    private static func rootFields(_ arguments: Arguments) throws -> [String: Int]? {
        let fields = try arguments.all("field").map { text in
            guard let field = GraphQLRules.field(named: text), !field.hasSuffix("*")
            else { throw UsageError("--field takes a name such as mutation.pay, not \(text.redacted)") }
            return (field, 1)
        }
        return fields.isEmpty ? nil : Dictionary(fields, uniquingKeysWith: +)
    }

    private static func explainEndpoint(_ request: RequestHead, in policy: Policy) throws {
        guard let methods = policy.ownEndpoints[request.path.text] else {
            say(
                "  Refused with no_route: the gateway keeps \(Policy.reservedPrefix) to itself, and has no such endpoint"
            )
            throw Failed()
        }
        if methods.contains(request.method) { return say("  The gateway answers this itself.") }
        if request.method == "OPTIONS", let cors = policy.webCORS {
            return say(
                "  The gateway answers this itself, as a preflight from \(cors.origins.joined(separator: ", ")).")
        }
        say(
            "  Refused with method_not_allowed: the gateway answers this itself, for \(methods.joined(separator: ", "))"
        )
        throw Failed()
    }

    private static func explainPreflights(_ request: RequestHead, in policy: Policy) {
        let methods = Set(["GET", "POST", "PUT", "PATCH", "DELETE"] + policy.routes.all.flatMap { $0.methods ?? [] })
        var methodsByOrigins: [String: [String]] = [:]
        for method in methods.sorted() {
            var preflight = request
            preflight.headers.add("Origin", "null")
            preflight.headers.add("Access-Control-Request-Method", method)
            guard let cors = policy.routes.preflight(preflight)?.route.requirements.cors else { continue }
            methodsByOrigins[cors.origins.joined(separator: ", "), default: []].append(method)
        }
        for (origins, methods) in methodsByOrigins.sorted(by: { $0.key < $1.key }) {
            say(
                "  The gateway answers a preflight for \(methods.joined(separator: ", ")) itself, and allows \(origins)."
            )
        }
        guard !methodsByOrigins.isEmpty else {
            return say("  No route has `cors` here, so a preflight, which brings no credentials, is judged like this:")
        }
        say("Any other OPTIONS request:")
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

    private static func summary(of rule: GraphQLRules.Rule) -> String {
        let needs = rule.route.requirements
        let limits = needs.rateLimits.map(\.description)
        let parts = ["proof \(needs.proof)", "tier \(needs.tier)"] + limits
        return rule.fields.joined(separator: ", ") + ": " + parts.joined(separator: ", ")
    }

    private static func requirements(of route: Route, in policy: Policy) -> [[String]] {
        let requirements = route.requirements
        let carries: [ProofLevel: String] = [
            .none: route.checksNothing ? "nothing is checked" : "no credentials are checked", .token: "the token alone",
            .dpop: "the token and a single-use proof",
            .signed: "the token and a single-use proof over the target, Authorization and body",
            .attested: "a signed request with fresh evidence from Apple or Google",
        ]
        let afterStepUp: [Route.StepUp: String] = [
            .lowerTiers: ", or a lower one after step-up",
            .anyInstall: ", or after step-up a lower one, also without evidence",
        ]
        // Those that reach this route's tier with no phone.
        let credentials = policy.apps.filter { requirements.apps?.contains($0.name) ?? true }.flatMap(\.debug)
            .filter { policy.tiers[$0.tier] != nil && policy.tiers.tier($0.tier, reaches: requirements.tier) }
            .filter { $0.expires > .now }.map { "the credential \($0.name) has tier \($0.tier)" }
        let checked: [(String, String?)] = [
            (
                "tier",
                "\(requirements.tier) or better" + (afterStepUp[requirements.stepUp] ?? "")
            ),
            ("debug", credentials.isEmpty ? nil : credentials.joined(separator: ", ")),
            ("mode", requirements.mode),
            ("apps", requirements.apps.map { $0.isEmpty ? "none" : $0.joined(separator: ", ") }),
            ("callers", requirements.callers.isEmpty ? nil : requirements.callers.map(\.name).joined(separator: ", ")),
            ("on_outage", requirements.forwardsOnOutage ? "forward" : "deny"),

            ("max_attestation_age", requirements.maxAttestationAge?.description),
            ("grants", requirements.grants.map { "up to \($0.maxUses) uses within \($0.maxLifetime)" }),
        ]
        let forRates = route.checksNothing ? [] : ["mode", "on_outage"]
        let shown = checked.filter { !route.isPublic || forRates.contains($0.0) }
        let limits: [(String, String?)] = requirements.rateLimits.map { ("rate_limit", $0.description) }
        let rows: [(String, String?)] =
            [
                ("route", "\(route.name) (\(route.position))"),
                ("proof", "\(requirements.proof): \(carries[requirements.proof] ?? "")"),
            ]
            + shown + limits
            + [
                ("cors", requirements.cors?.origins.joined(separator: ", ")),
                ("upstream", route.forwarding.upstream.map { policy.upstreams[$0].name }),
            ]
        let forAppsAlone = requirements.apps?.isEmpty == true ? ["proof", "tier"] : []
        let rules = (route.graphQL?.rules ?? []).map { ["graphql", summary(of: $0)] }
        return rows.filter { !forAppsAlone.contains($0.0) }.compactMap { name, value in value.map { [name, $0] } }
            + rules
    }

}
