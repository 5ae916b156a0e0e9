import Gateway
import HTTP
import Policy
import Primitives
import Store

/// A browser's evidence is a Turnstile token: a bot check that is tied to the session key, and says nothing of hardware.
final class WebAdapter: PlatformAdapter, PlatformService {
    let platform: Platform = .web
    let evidenceMember: String? = "captcha_token"
    private let dependencies: PlatformDependencies
    private let turnstile: TurnstileService

    init(_ dependencies: PlatformDependencies) {
        self.dependencies = dependencies
        turnstile = TurnstileService(dependencies)
    }

    private var sites: [(app: String, web: App.Web)] {
        dependencies.policy.apps.compactMap { app in app.web.map { (app.name, $0) } }
    }

    // MARK: Evidence

    func verify(enrolment fields: RequestFields, binding: Binding, _ context: RequestContext, note: inout String?)
        async throws(Failure) -> Pending<Enrolment>
    {
        let token = try fields.text("captcha_token")
        let origin = try context.singleHeader("origin", else: .requestMalformed)?.text.lowercased() ?? "none"
        guard let site = sites.first(where: { $0.web.origins.contains(origin) }) else {
            throw Failure(
                .appMismatch, "wrong_origin", "expected an Origin among an app's `web.origins`, saw \(origin.clipped())"
            )
        }
        let install = Install(id: binding.key.thumbprint, app: site.app, platform: platform.rawValue, at: context.now)
        let pending = try verify(token, app: site.app, site.web, from: .unproven, binding: binding, context)
        return Pending { () async throws(Failure) in Enrolment(install, fresh: try await pending.confirm()) }
    }

    func verify(evidence: String, of install: Install, binding: Binding, _ context: RequestContext, note: inout String?)
        throws(Failure) -> Pending<FreshFacts>
    {
        let web = try settings(\.web, of: install, in: dependencies.policy)
        return try verify(evidence, app: install.app, web, from: .install(install.id), binding: binding, context)
    }

    private func verify(
        _ token: String, app: String, _ web: App.Web, from spender: DecodeBudget.Spender, binding: Binding,
        _ context: RequestContext
    ) throws(Failure) -> Pending<FreshFacts> {
        // Cloudflare might answer anything else with an error of its own, which would pass for an outage.
        guard token.utf8.count <= TurnstileService.maximumTokenSize, token.utf8.allSatisfy({ $0 > 0x20 && $0 < 0x7f })
        else { throw Failure(.evidenceInvalid, "malformed", "expected a Turnstile token of at most 2,048 characters") }
        let budget = DecodeBudget(app: app, daily: web.dailyChecks, of: .turnstile, at: context.now)
        return Pending { [dependencies, turnstile, address = context.client] () async throws(Failure) in
            let verdict = try await turnstile.verify(token, app: app, secret: web.turnstileSecret) {
                () async throws(Failure) in
                try await budget.charge(spender, at: address, in: dependencies.store, alerts: dependencies.alerts)
            }
            let facts = try Self.facts(of: verdict, web, binding: binding)
            if spender == .unproven { await budget.creditGenuineToken(in: dependencies.store) }
            return FreshFacts(facts: facts)
        }
    }

    private static func facts(of verdict: TurnstileService.Verdict, _ web: App.Web, binding: Binding) throws(Failure)
        -> Facts
    {
        let hostname = verdict.hostname.lowercased()
        guard web.hostnames.contains(hostname) else {
            throw Failure(
                .appMismatch, "wrong_hostname",
                "expected a widget on \(web.hostnames.joined(separator: " or ")), saw \(hostname.clipped())")
        }
        guard verdict.customData == binding.hash.base64URL else {
            throw Failure(
                .bindingMismatch, "cdata",
                "expected cData \(binding.hash.base64URL), saw \(verdict.customData.clipped())")
        }
        var facts = Facts()
        facts[.hostname] = [hostname]
        return facts
    }

    func renewalWithoutEvidence(of install: Install, _ context: RequestContext, note: inout String?) throws(Failure)
        -> Renewal
    {
        let web = try settings(\.web, of: install, in: dependencies.policy)
        // When Turnstile is down, browsers get no token from it either.
        if turnstile.vendor.hasJustFailed(for: install.app), isInGrace(install, at: context.now) { return .asStored }
        try requireEvidence(of: install, within: web.reattestAfter, at: context.now)
        return .asStored
    }

    func isInGrace(_ install: Install, at now: Timestamp) -> Bool {
        guard let web = dependencies.policy.app(named: install.app)?.web else { return false }
        return now - install.attestedAt < web.reattestAfter + web.outageGrace
    }

    // MARK: Beyond the common protocol

    func gauges(isStoreUp: Bool) async -> MetricsRegistry {
        var gauges = MetricsRegistry()
        if !sites.isEmpty { turnstile.vendor.addHealth(to: &gauges) }
        for (app, web) in sites {
            gauges.add(.turnstileChecksBudget, [app], web.dailyChecks)
            let budget = DecodeBudget(app: app, daily: web.dailyChecks, of: .turnstile, at: dependencies.clock())
            if isStoreUp, let spent = try? await budget.spent(in: dependencies.store) {
                gauges.add(.turnstileChecksSpent, [app], spent)
            }
        }
        return gauges
    }

    var probes: [Probe] {
        sites.map { [turnstile] site in
            Probe("Turnstile secret of \(site.app)") {
                try await turnstile.checkSecret(site.web.turnstileSecret)
                return .proved("Cloudflare knows it")
            }
        }
    }
}
