/// How an app talks to its gateway.
public struct Configuration: Sendable {
    /// How requests are signed.
    public enum Scheme: Equatable, Sendable {
        /// Attest once, and sign with a session key.
        case session
        /// Sign every request with App Attest, for a policy with `signed_requests`. Requests then go one at a time.
        case signEveryRequest(includingQuery: Bool)
    }

    /// The gateway's public URL.
    public var gateway: URL
    /// Other origins behind the same gateway. Credentials go to these and the gateway, and nowhere else.
    public var otherOrigins: [URL] = []
    /// How requests are signed.
    public var scheme: Scheme = .session
    /// Names whose key to use from the start; see `AttestGate.setUser`.
    public var user: String?
    /// An app extension uses the app's install, and never attests or writes.
    public var isExtension: Bool = Bundle.main.bundlePath.hasSuffix(".appex")
    /// Sends requests with `X-Attest-Unavailable` from a device that cannot attest, where they would otherwise fail.
    public var sendsUnavailable: Bool = false
    /// How long each request waits for attestation.
    public var timeout: TimeInterval = 30
    /// How many App Attest keys may be made in a day.
    public var newKeysPerDay: Int = 5
    /// A larger or streamed body is left out of the signature, which only `dpop` routes allow.
    public var maximumSignedBody: Int = 1 << 20
    var credential: String?

    /// The defaults, for the gateway at this URL.
    public init(gateway: URL) { self.gateway = gateway }

    #if DEBUG || targetEnvironment(simulator)
        /// From `attestgate debug-credential`. Code that sets it does not compile in a release build for a device.
        public var debugCredential: String? {
            get { credential }
            set { credential = newValue }
        }
    #endif

    func covers(_ url: URL?) -> Bool {
        url?.origin != nil && ([gateway] + otherOrigins).contains { $0.origin == url?.origin }
    }
}

/// What the client is doing, for an app's own UI and logs.
public enum State: Equatable, Sendable {
    /// Nothing has been asked of it yet.
    case idle
    /// It is attesting a new key.
    case enrolling
    /// It is getting a token for a key that the gateway knows.
    case renewing
    /// It will try again after this long.
    case waiting(seconds: TimeInterval)
    /// The tier is nil when every request is signed with App Attest.
    case ready(tier: String?)
    /// The last attempt to get a token failed.
    case failed(AttestGateError)
}

/// Why a request has no answer from the API.
public enum AttestGateError: Error, Equatable, Sendable {
    /// The user must pass the API's second factor; then send the request again.
    case stepUpRequired(Refusal)
    /// The gateway refused, and sending again would not help.
    case refused(Refusal)
    /// This device cannot attest, for now or for good. The reason is what `X-Attest-Unavailable` would say.
    case unavailable(reason: String)
    /// An extension needs the app to be opened.
    case needsApp
    /// No token came within the timeout.
    case timedOut
    /// The gateway could not be reached, or the device's storage could not be used.
    case failed(String)
}

/// The gateway's answer to a request that did not pass.
public struct Refusal: Error, Equatable, Sendable {
    /// The cause, such as `tier_insufficient`.
    public let code: String
    /// What the gateway says to do, such as `stop`.
    public let action: String
    /// Give this to the gateway's operator, whose log says why.
    public let requestID: String?
    /// How many seconds to wait before sending again.
    public let retryAfter: TimeInterval?

    /// The API may have acted on the request, so it was not sent again.
    public var mayHaveBeenCarriedOut: Bool { action == "retry_if_safe" }

    init?(_ body: Data, _ response: HTTPURLResponse) {
        guard let code = response.value(forHTTPHeaderField: "X-Attest-Error") else { return nil }
        self.code = code
        // A reply to HEAD has no body, so the action is also a header.
        action = response.value(forHTTPHeaderField: "X-Attest-Action") ?? body.jsonObject["action"] as? String ?? "stop"
        requestID = response.value(forHTTPHeaderField: "X-Request-Id")
        retryAfter = response.value(forHTTPHeaderField: "Retry-After").flatMap { Int($0) }.map {
            TimeInterval(min(max($0, 0), 3600))
        }
    }
}
