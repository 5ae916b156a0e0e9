/// What a client should do about a refusal.
package enum RefusalAction: String, Sendable {
    case refresh, reattest, enroll, retry, stop, upgrade, pause
    case attestRequest = "attest_request"
    case retryIfSafe = "retry_if_safe"
    case stepUp = "step_up"
}

/// Why a request was refused, as apps see it. A code never changes its name, status or action.
package enum RefusalCode: String, CaseIterable, Sendable {
    case credentialsMissing = "credentials_missing"
    case tokenInvalid = "token_invalid"
    case tokenExpired = "token_expired"
    case proofMissing = "proof_missing"
    case proofInvalid = "proof_invalid"
    case requestMismatch = "request_mismatch"
    case proofReplayed = "proof_replayed"
    case challengeInvalid = "challenge_invalid"
    case counterStale = "counter_stale"
    case timestampStale = "timestamp_stale"
    case evidenceRequired = "evidence_required"
    case evidenceInvalid = "evidence_invalid"
    case bindingMismatch = "binding_mismatch"
    case appMismatch = "app_mismatch"
    case appUnidentified = "app_unidentified"
    case installUnknown = "install_unknown"
    case installRevoked = "install_revoked"
    case userBanned = "user_banned"
    case deviceBanned = "device_banned"
    case blocked
    case abuseSuspected = "abuse_suspected"
    case tierInsufficient = "tier_insufficient"
    case appNotAllowed = "app_not_allowed"
    case callerInvalid = "caller_invalid"
    case upgradeRequired = "upgrade_required"
    case attestationPaused = "attestation_paused"
    case attestationStale = "attestation_stale"
    case stepUpRequired = "step_up_required"
    case grantInvalid = "grant_invalid"
    case grantNotAllowed = "grant_not_allowed"
    case originNotAllowed = "origin_not_allowed"
    case bodyUnavailable = "body_unavailable"
    case requestMalformed = "request_malformed"
    case pathAmbiguous = "path_ambiguous"
    case noRoute = "no_route"
    case methodNotAllowed = "method_not_allowed"
    case requestTimeout = "request_timeout"
    case bodyTooLarge = "body_too_large"
    case rateLimited = "rate_limited"
    case headersTooLarge = "headers_too_large"
    case internalError = "internal_error"
    case overloaded
    case storeUnavailable = "store_unavailable"
    case vendorUnavailable = "vendor_unavailable"
    case upstreamUnavailable = "upstream_unavailable"
    case upstreamTimeout = "upstream_timeout"

    /// The status is never 401, on which many apps sign their user out.
    package var answer: (status: Int, action: RefusalAction, title: String) {
        switch self {
        case .credentialsMissing: (403, .refresh, "The request has no attestation token")
        case .tokenInvalid: (403, .refresh, "The token is not valid")
        case .tokenExpired: (403, .refresh, "The token has expired")
        case .proofMissing: (403, .stop, "This route needs a signed request")
        case .proofInvalid: (403, .stop, "The proof is not valid")
        case .requestMismatch: (403, .stop, "The request is not the one that was signed")
        case .proofReplayed: (403, .retryIfSafe, "The proof has been used")
        case .challengeInvalid: (403, .retry, "The challenge is unknown, used or expired")
        case .counterStale: (403, .retry, "The assertion's counter has been used")
        case .timestampStale: (403, .retry, "The timestamp is not recent")
        case .evidenceRequired: (403, .attestRequest, "This route needs fresh evidence")
        case .evidenceInvalid: (403, .stop, "The evidence is not valid")
        case .bindingMismatch: (403, .stop, "The evidence was made for another request")
        case .appMismatch: (403, .stop, "The evidence is for another app")
        case .appUnidentified: (403, .enroll, "The device could not name the app; restarting it cures this")
        case .installUnknown: (403, .enroll, "This install is not enrolled")
        case .installRevoked: (403, .stop, "This install is revoked")
        case .userBanned: (403, .stop, "This user is banned")
        case .deviceBanned: (403, .stop, "This device is banned")
        case .blocked: (403, .stop, "This install is blocked")
        case .abuseSuspected: (403, .stop, "This install is suspected of abuse")
        case .tierInsufficient: (403, .stop, "This device or build is not trusted enough")
        case .appNotAllowed: (403, .stop, "This app may not use this route")
        case .callerInvalid: (403, .stop, "The caller's credentials are not valid")
        case .upgradeRequired: (403, .upgrade, "This version of the app is too old")
        case .attestationPaused: (503, .pause, "Attestation is paused for this installation")
        case .attestationStale: (403, .reattest, "The last attestation is too old")
        case .stepUpRequired: (403, .stepUp, "A second factor is needed on this device")
        case .grantInvalid: (403, .stop, "The grant is unknown, used up, expired or for another request")
        case .grantNotAllowed: (403, .stop, "This route takes no grants")
        case .originNotAllowed: (403, .stop, "This origin may not use this route")
        case .bodyUnavailable: (403, .stop, "The request's body cannot be verified here")
        case .requestMalformed: (400, .stop, "The request is malformed")
        case .pathAmbiguous: (400, .stop, "The path can be read in more than one way")
        case .noRoute: (404, .stop, "No route matches")
        case .methodNotAllowed: (405, .stop, "This endpoint takes another method")
        case .requestTimeout: (408, .retryIfSafe, "The request arrived too slowly")
        case .bodyTooLarge: (413, .stop, "The body is too large")
        case .rateLimited: (429, .retry, "Too many requests")
        case .headersTooLarge: (431, .stop, "The headers are too large")
        case .internalError: (500, .retryIfSafe, "The gateway failed")
        case .overloaded: (503, .retry, "The gateway is overloaded")
        case .storeUnavailable: (503, .retry, "The gateway's store is unavailable")
        case .vendorUnavailable: (503, .retry, "The attestation service is unavailable")
        case .upstreamUnavailable: (502, .retryIfSafe, "The API is unavailable")
        case .upstreamTimeout: (504, .retryIfSafe, "The API did not answer in time")
        }
    }
}
