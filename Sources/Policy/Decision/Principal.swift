import Primitives

/// An install and its tier, as a token states them or as they were just judged.
package final class InstallClaims {
    package let id: String
    package let app: String
    // The small ones stand together, which keeps the whole within 256 bytes.
    package let platform: Platform
    /// It renewed without its vendor's verdict, so the stored one does not count.
    package let isWithoutVerdict: Bool
    /// Support has made an exception for it or its user. `facts.exception` says which, and this needs no store.
    package var hasException: Bool
    /// Google has yet to give its first verdict.
    package var isVerdictPending: Bool
    package let tier: String
    package let attestedAt: Timestamp
    package let version: String?
    /// A deletion ends only the claims that were made before it.
    package let statedAt: Timestamp
    /// The facts behind the tier. A token does not carry them, so they are kept here once read.
    package var facts: Facts?
    package var factsReadAt: Timestamp
    /// As last known. A token does not carry it either.
    package var sanction: Sanction?
    package var provenance: Provenance = Provenance()
    package var standing: Standing = Standing()
    /// The version as a metric may show it, once known.
    package var versionLabel: String?
    package var device: DeviceLabel?
    /// For a debug install, the `terms` of its credential when it was judged.
    package var credentialTerms: String?

    package init(
        id: String, app: String, platform: Platform, tier: String, attestedAt: Timestamp, version: String?,
        isWithoutVerdict: Bool, statedAt: Timestamp, facts: Facts? = nil
    ) {
        self.id = id
        self.app = app
        self.platform = platform
        self.tier = tier
        // Making a key is no evidence, however lately it was done.
        self.attestedAt = platform == .unattested ? Timestamp(seconds: 0) : attestedAt
        self.version = version
        self.isWithoutVerdict = isWithoutVerdict
        self.statedAt = statedAt
        self.facts = facts
        factsReadAt = statedAt
        hasException = facts?.exception != nil
        isVerdictPending = facts?.verdictPendingAt != nil
    }

    /// Whom its requests count against in a fair share. Nil, and so the address, where installs cost nothing.
    package var holder: String? { platform == .unattested && !hasException ? nil : id }

    package func with(tier: String) -> InstallClaims {
        let copy = InstallClaims(
            id: id, app: app, platform: platform, tier: tier, attestedAt: attestedAt, version: version,
            isWithoutVerdict: isWithoutVerdict, statedAt: statedAt, facts: facts)
        copy.factsReadAt = factsReadAt
        copy.sanction = sanction
        (copy.provenance, copy.standing) = (provenance, standing)
        (copy.device, copy.credentialTerms) = (device, credentialTerms)
        (copy.hasException, copy.isVerdictPending) = (hasException, isVerdictPending)
        return copy
    }
}

/// What it takes to count one use of a grant.
package final class GrantTerms {
    package let name: String
    package let uses: Int
    package let issued: Timestamp
    package let expires: Timestamp
    package let installEnrolledAt: Timestamp
    package let epoch: String?

    package init(
        name: String, uses: Int, issued: Timestamp, expires: Timestamp, installEnrolledAt: Timestamp,
        epoch: String? = nil
    ) {
        self.epoch = epoch
        self.name = name
        self.uses = uses
        self.issued = issued
        self.expires = expires
        self.installEnrolledAt = installEnrolledAt
    }
}

/// An install, and how its request showed that it is one. A class, since it is handed on at each step.
package final class AppPrincipal {
    package let claims: InstallClaims
    package let level: ProofLevel
    /// The proof was made with the token's seal key, and not with the session key.
    package let isSealed: Bool
    /// It also brought evidence, which its vendor could not read.
    package let hasUnreadEvidence: Bool
    package let grant: GrantTerms?
    /// What the upstream can check against the JWKS. The gateway itself refuses it.
    package let upstreamToken: Bytes?

    package init(
        _ claims: InstallClaims, level: ProofLevel, isSealed: Bool = false, hasUnreadEvidence: Bool = false,
        grant: GrantTerms? = nil, upstreamToken: Bytes? = nil
    ) {
        self.claims = claims
        self.level = level
        self.isSealed = isSealed
        self.hasUnreadEvidence = hasUnreadEvidence
        self.grant = grant
        self.upstreamToken = upstreamToken
    }

    package func with(_ claims: InstallClaims) -> AppPrincipal {
        AppPrincipal(
            claims, level: level, isSealed: isSealed, hasUnreadEvidence: hasUnreadEvidence, grant: grant,
            upstreamToken: upstreamToken)
    }

    package var proofName: String { grant != nil ? "grant" : isSealed ? "sealed" : level.rawValue }

    /// More than a token or a grant, which could have been stolen.
    package var isProvedByKey: Bool { level >= .dpop }

    /// A step-up outlasts the token, so only a request that the session key signed may start one.
    package var mayStartStepUp: Bool { level >= .dpop && !isSealed }
}

/// A caller whose conditions hold.
package struct CallerPrincipal {
    package let caller: Caller
    /// A JWT's `sub`, or a certificate's name.
    package let subject: String?

    /// Tells the caller's clients apart, for rates.
    package let client: String

    package init(_ caller: Caller, subject: String?, client: String? = nil) {
        self.caller = caller
        self.subject = subject
        self.client = client ?? subject ?? ""
    }

    /// A partner's own rate stands in for a route's, which is written for one phone or one user.
    var isPartnerWithRate: Bool {
        caller.rateLimit != nil && !caller.conditions.contains { if case .jwt = $0 { true } else { false } }
    }
}

/// Whom a request is from. It is copied at each step, so each case is one reference.
package enum Principal {
    case app(AppPrincipal)
    indirect case caller(CallerPrincipal)

    package var app: AppPrincipal? { if case .app(let app) = self { app } else { nil } }
    package var caller: CallerPrincipal? { if case .caller(let caller) = self { caller } else { nil } }
}

/// What a request's credentials came to.
package enum Authentication {
    case proved(Principal)
    /// Every signature holds, and an outage kept the rest from being checked.
    case unconfirmed(Principal, outage: Failure)
    case failed(Failure)

    /// For a request whose routes ask for no proof.
    package static var unexamined: Authentication { .failed(.notExamined) }

    package var isUnexamined: Bool {
        if case .failed(let failure) = self { failure === Failure.notExamined } else { false }
    }

    package var principal: Principal? {
        switch self {
        case .proved(let principal), .unconfirmed(let principal, _): principal
        case .failed: nil
        }
    }
}
