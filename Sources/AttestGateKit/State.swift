/// What the client is doing, for an app's own UI and logs.
public enum AttestGateState: Equatable, Sendable {
    /// Nothing has been asked of it yet, or it is switched off.
    case idle
    /// It is attesting a new key.
    case enrolling
    /// It is getting a token for a key that the gateway knows.
    case renewing
    /// It will try again after this long.
    case waiting(seconds: TimeInterval)
    /// The tier is `unproven` for an install without evidence, and nil when every request is signed with App Attest.
    case ready(tier: String?)
    /// The last attempt to get a token failed.
    case failed(AttestGateError)
}

/// One thing that the client did, for an app's metrics. It holds no secret.
public struct AttestGateEvent: Equatable, Sendable {
    /// What happened.
    public enum Kind: String, Sendable {
        /// A token was loaded, renewed or enrolled for. The detail is its tier.
        case tokenObtained = "token_obtained"
        /// No token could be had. The detail is the reason.
        case tokenFailed = "token_failed"
        /// A request was signed.
        case requestSigned = "request_signed"
        /// A request goes with `X-Attest-Unavailable`. The detail is the reason.
        case requestUnsigned = "request_unsigned"
        /// The gateway refused a request. The detail is the code.
        case requestRefused = "request_refused"
    }

    /// What happened.
    public let kind: Kind
    /// A tier, reason or code, as `kind` says.
    public let detail: String?
    /// How many seconds the client spent on it.
    public let duration: TimeInterval

    /// An event, for the app's own tests.
    public init(kind: Kind, detail: String? = nil, duration: TimeInterval = 0) {
        self.kind = kind
        self.detail = detail
        self.duration = duration
    }
}
