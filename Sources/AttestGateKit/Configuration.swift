/// How an app talks to its gateway.
public struct AttestGateConfiguration: Sendable {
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
    /// Names whose key to use from the start. If it is never set, not even to nil, that is whoever the app last ran as;
    /// see `AttestGate.setUser`.
    public var user: String? { didSet { userChoice = .named(user) } }
    /// Whether the client starts switched on; see `AttestGate.setEnabled`.
    public var isEnabled: Bool = true
    /// An app extension uses the app's install, and never attests or writes.
    public var isExtension: Bool = Bundle.main.needsApp
    /// The app's bundle ID, by which the gateway finds its `rollout`.
    public var bundleID: String? = (Bundle.main.needsApp ? Bundle.main.app : Bundle.main).bundleIdentifier
    /// The app's build number, also in an extension, which the gateway compares with `min_version`.
    public var appVersion: String? = Bundle.main.app.object(forInfoDictionaryKey: "CFBundleVersion") as? String

    /// Fails a request that cannot be signed. Otherwise it goes with `X-Attest-Unavailable`, and the gateway decides.
    public var requiresToken: Bool = false
    /// How long a request waits for a token, or for evidence, before it goes without.
    public var tokenWait: TimeInterval = 3
    /// Requests whose path starts with one of these go at once, signed only if a token is at hand.
    public var pathsThatNeverWait: [String] = []
    /// How long a request may wait in all, once it is known to need a token or evidence.
    public var timeout: TimeInterval = 30

    /// How many resends after an outage or overload may come in a burst, over all requests. One is regained every ten
    /// seconds. Nil sets no limit.
    public var retryBudget: Int? = 10
    /// Gives the gateway's 502 and 504 to the app as plain responses, and does not send those requests again.
    public var returnsUpstreamErrors: Bool = false
    /// Sends attested requests one at a time. A policy with `counter_window` does not need that.
    public var sendsAssertionsInOrder: Bool = true
    /// A larger or streamed body is left out of the signature, which only `dpop` routes allow.
    public var maximumSignedBody: Int = 1 << 20

    /// Keeps the token in the Keychain, so that a launch within its life needs no round trip.
    public var storesToken: Bool = true
    /// The policy's `reattest_after`. Fresh evidence is given shortly before it is due, which saves two round trips.
    public var reattestAfter: TimeInterval = 86400
    /// Sends Apple's DeviceCheck token with each enrolment and renewal.
    public var sendsDeviceToken: Bool = true
    /// How many App Attest keys may fail in a day before each further key has to wait.
    public var newKeysPerDay: Int = 5
    /// Told what the client does, for the app's metrics. It is called on any thread, and must return quickly.
    public var onEvent: (@Sendable (AttestGateEvent) -> Void)?

    var credential: String?
    private(set) var userChoice: UserChoice = .stored

    /// The defaults, for the gateway at this URL.
    public init(gatewayURL: URL) { gateway = gatewayURL }

    #if DEBUG || targetEnvironment(simulator)
        /// From `attestgate debug-credential`. Code that sets it does not compile in a release build for a device.
        public var debugCredential: String? {
            get { credential }
            set { credential = newValue }
        }
    #endif

    func covers(_ url: URL?) -> Bool {
        guard let origin = url?.origin else { return false }
        return gateway.origin == origin || otherOrigins.contains { $0.origin == origin }
    }

    /// What the app is thrown.
    func publicError(_ error: any Error) -> any Error {
        if error is CancellationError { return error }
        let cause = Failure(error).error
        guard case AttestGateError.refused(let refusal) = cause, refusal.action == "upgrade" else { return cause }
        return AttestGateUpgradeRequired(refusal: refusal)
    }
}
