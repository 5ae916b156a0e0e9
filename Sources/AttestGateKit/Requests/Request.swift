/// What the client needs to know of a request, whichever HTTP stack sends it.
public struct AttestGateRequest: Sendable {
    /// What the signature covers of the body.
    public enum Body: Sendable {
        /// These bytes. A request with no body has empty data.
        case data(Data)
        /// This file's bytes, which are hashed as a stream.
        case file(URL)
        /// The protocol's `rh`, worked out by the caller over the method, target, `Authorization` and body.
        case requestHash(String)
        /// Nothing, which only `dpop` routes allow.
        case unsigned
    }

    /// In upper case, as it is sent.
    public var method: String
    /// With the path and query exactly as they are sent.
    public var url: URL
    /// The value of the `Authorization` header.
    public var authorization: String?
    /// What the signature covers of the body.
    public var body: Body
    /// Brings a fresh assertion from the start. Otherwise the request brings one when the gateway asks.
    public var isAttested: Bool = false
    /// Whether the API may get it twice. By default that holds for idempotent methods. Set it for a GraphQL query.
    public var isSafeToRepeat: Bool
    /// False if the body can be read only once. If it is refused it fails, but the client recovers for the next one.
    public var canBeResent: Bool = true
    /// Nothing will leave the device, so there is nothing to wait for.
    var isForCacheOnly: Bool = false

    /// A request of these parts.
    public init(method: String, url: URL, authorization: String? = nil, body: Body = .data(Data())) {
        self.method = method
        self.url = url
        self.authorization = authorization
        self.body = body
        isSafeToRepeat = ["GET", "HEAD", "PUT", "DELETE", "OPTIONS"].contains(method)
    }

    /// Pass `body` if it is sent apart from the request, as by an upload task. Pass the `session` that sends it,
    /// if that has `Authorization` in its `httpAdditionalHeaders`. Nil for a request with no URL.
    public init?(_ request: URLRequest, body: Body? = nil, session: URLSession? = nil) {
        guard let url = request.url else { return nil }
        let isStreamed = request.httpBodyStream != nil
        self.init(
            method: request.method, url: url,
            authorization: request.value(forHTTPHeaderField: "Authorization") ?? session?.defaultAuthorization,
            body: body ?? (isStreamed ? .unsigned : .data(request.httpBody ?? Data())))
        canBeResent = !isStreamed
        isForCacheOnly = request.cachePolicy == .returnCacheDataDontLoad
    }
}

/// One attempt at a request. Keep it until the reply is in, for `AttestGate.resolve`.
public struct AttestGatePreparedRequest: Sendable {
    /// Set these on the request, and change nothing else before it is sent.
    public internal(set) var headers: [String: String] = [:]

    let request: AttestGateRequest
    var history: AttestGateResend
    var session: Session?
    var isBodySigned: Bool = false
    var isSealed: Bool = false
    /// Why it goes without a token or without evidence.
    var failure: Failure?
    /// The sender has to unlock `AttestGate.assertions`.
    var holdsLock: Bool = false
}

/// What the earlier attempts at a request have shown. Pass it to `AttestGate.prepare` for the next.
public struct AttestGateResend: Sendable {
    var attempts: Int = 0
    /// How much of the timeout is used. Time on the network does not count.
    var waited: TimeInterval = 0
    var needsEvidence: Bool = false
    /// The route is enforced, so sending it without credentials is of no use.
    var mustSign: Bool = false
    /// False if the gateway takes no seal here, or if the client will not see the reply.
    var maySeal: Bool = true
}

/// What to do about a refusal.
public enum AttestGateResolution: Sendable {
    /// Prepare the request again with this value, and send it. Any wait is already over.
    case resend(AttestGateResend)
    /// Give the app the response as it is.
    case deliver
    /// Give the app this error.
    case fail(any Error)
}
