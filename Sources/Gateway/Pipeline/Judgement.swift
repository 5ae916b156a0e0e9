import Policy
import Primitives
import Store

extension Worker {
    /// Holds an identity against a route's demands. Consumes nothing. Gives the user whose step-up let it in, if one did.
    func judge(_ identity: Identity, by demands: Route.Requirements, _ visit: Visit, tiers: Tiers? = nil) async throws
        -> String?
    {
        let subject = identity.subject
        try Self.checkLevel(of: identity, against: demands)
        if let apps = demands.apps, !apps.contains(subject.app) {
            throw Refusal(.appNotAllowed, "app", "expected app \(apps.joined(separator: " or ")), saw \(subject.app)")
        }
        if let limit = demands.maxAttestationAge, subject.platform != .debug, visit.now - subject.attestedAt > limit {
            throw Refusal(
                .attestationStale, "max_attestation_age",
                "expected evidence from the last \(limit), saw some from \(subject.attestedAt)")
        }
        let tiers = tiers ?? visit.configuration.policy.tiers
        if tiers.tier(subject.tier, reaches: demands.tier) { return nil }

        let mayStepUp = demands.allowsStepUp && subject.platform != .debug && tiers[subject.tier] != nil
        if mayStepUp, let install = try await store.install(subject.id)?.install,
            install.stepUpUntil ?? .distantPast > visit.now,
            let user = install.users.last
        {
            return user.id
        }
        let why = (try? await facts(of: subject)).map { tiers.why(not: demands.tier, for: $0, on: subject.platform) }
        throw Refusal(
            mayStepUp ? .stepUpRequired : .tierInsufficient, why?.reason ?? "tier",
            "expected tier \(demands.tier), saw \(subject.tier)" + (why.map { " (\($0.detail))" } ?? ""))
    }

    private static func checkLevel(of identity: Identity, against demands: Route.Requirements) throws {
        if identity.isByGrant {
            guard demands.grants != nil else {
                throw Refusal(.grantNotAllowed, "route", "expected a route with `grants`")
            }
        } else if identity.level < demands.proof {
            throw Refusal(
                identity.level == .signed ? .evidenceRequired : .proofMissing, "proof_level",
                "expected proof \(demands.proof), saw \(identity.level)")
        }
    }

    func limitRate(of identity: Identity, on route: Route) async throws {
        guard !route.requirements.rateLimits.isEmpty, let rate = route.requirements.rateLimits[identity.subject.tier]
        else {
            return
        }
        try await rateLimit(
            "route:\(route.name.sha256.prefix(9).base64URL):\(identity.subject.id)", at: rate, reason: "route")
    }

    /// Throws `rate_limited` when the fleet has used the rate up. `spread` keeps those who wait from returning together.
    func rateLimit(_ name: String, at rate: Rate, reason: String, spread: TimeSpan = .zero) async throws {
        guard let wait = try await store.rateLimit(name, count: rate.count, period: rate.period) else { return }
        throw Refusal(
            .rateLimited, reason, "expected at most \(rate)",
            retryAfter: wait + .milliseconds(.random(in: 0...spread.milliseconds)))
    }

    /// The facts behind a subject's tier. They are read from the store once for each token.
    func facts(of subject: Subject) async throws -> Facts {
        if let known = subject.facts { return known }
        guard let install = try await store.install(subject.id)?.install else { throw Refusal.unknownInstall }
        let facts = try await currentFacts(of: install, withoutPlay: subject.isWithoutPlay)
        subject.facts = facts
        return facts
    }
}

extension Refusal {
    static var unknownInstall: Refusal {
        Refusal(.installUnknown, "not_stored", "expected an install that the store knows")
    }

    static func revoked(at time: Timestamp) -> Refusal {
        Refusal(.installRevoked, "revoked", "the install was revoked at \(time)")
    }
}
