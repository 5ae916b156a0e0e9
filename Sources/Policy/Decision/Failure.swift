import Primitives

/// Why a request does not pass. The client learns the code; the reason and detail are for the operator.
package final class Failure: Error, Sendable, CustomStringConvertible {
    /// What code may branch on.
    package enum Kind: Sendable {
        /// The credentials are missing or do not hold.
        case rejected
        /// The credentials hold, and the policy asks for more.
        case denied
        /// The request itself cannot be carried, so not even observe mode lets it through.
        case brokenRequest
        /// Something has run short, which clients can bring about.
        case overload
        /// A store or vendor is down, through nothing that a client did.
        case outage
        case upstream
        case `internal`
    }

    package let code: RefusalCode
    /// One of a fixed set of words, so that it can label a metric.
    package let reason: String
    /// Narrows the reason down, where the cure depends on that. Also from a fixed set.
    package let subreason: String?
    /// What was expected and what was seen.
    package let detail: String
    package let kind: Kind
    package let retryAfter: TimeSpan?
    package let remedy: Remedy?

    package init(
        _ code: RefusalCode, _ reason: String, _ detail: String, kind: Kind? = nil, retryAfter: TimeSpan? = nil,
        remedy: Remedy? = nil, subreason: String? = nil
    ) {
        self.code = code
        self.reason = reason
        self.subreason = subreason
        self.detail = detail
        self.kind = kind ?? code.usualKind
        self.retryAfter = retryAfter
        self.remedy = remedy
    }

    package var description: String { detail }
}

extension Failure {
    package static let noCredentials: Failure = Failure(
        .credentialsMissing, "no_token", "expected X-Attest-Token, saw none")
    static let notExamined: Failure = Failure(.credentialsMissing, "not_examined", "no credentials were looked at")
    package static let unknownInstall: Failure = Failure(
        .installUnknown, "not_stored", "expected an install that the store knows")
    package static let routeTakesNoGrants: Failure = Failure(
        .grantNotAllowed, "route", "expected a route with `grants`")

    package static func revoked(at time: Timestamp) -> Failure {
        Failure(.installRevoked, "revoked", "the install was revoked at \(time)")
    }

    package static func userBanned(at time: Timestamp) -> Failure {
        Failure(.userBanned, "banned", "the install's latest user has been banned since \(time)")
    }

    package static func vendorOutage(_ reason: String, _ detail: String) -> Failure {
        Failure(.vendorUnavailable, reason, detail, kind: .outage)
    }
}

extension RefusalCode {
    /// No code is an outage unless its failure says so, because an outage can open a route.
    fileprivate var usualKind: Failure.Kind {
        switch self {
        case .credentialsMissing, .tokenInvalid, .tokenExpired, .proofMissing, .proofInvalid, .requestMismatch,
            .proofReplayed, .challengeInvalid, .counterStale, .timestampStale, .evidenceInvalid, .bindingMismatch,
            .appMismatch, .appUnidentified, .installUnknown, .grantInvalid, .bodyUnavailable, .requestMalformed,
            .bodyTooLarge, .callerInvalid:
            .rejected
        case .evidenceRequired, .installRevoked, .tierInsufficient, .appNotAllowed, .attestationStale, .stepUpRequired,
            .grantNotAllowed, .originNotAllowed, .pathAmbiguous, .noRoute, .methodNotAllowed, .rateLimited,
            .upgradeRequired, .attestationPaused, .userBanned, .deviceBanned, .blocked, .abuseSuspected:
            .denied
        case .requestTimeout, .headersTooLarge: .brokenRequest
        case .overloaded, .storeUnavailable, .vendorUnavailable: .overload
        case .upstreamUnavailable, .upstreamTimeout: .upstream
        case .internalError: .internal
        }
    }
}

extension Failure {
    package static var bodyUnavailable: Failure {
        Failure(
            .bodyUnavailable, "forward_auth",
            "the proof covers the body, and this proxy sends none; use `proof: dpop` or the full proxy")
    }
}
