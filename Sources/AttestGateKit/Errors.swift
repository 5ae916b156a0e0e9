/// Why a request has no answer from the API. A network failure is thrown as the transport's own error, as `URLError`.
public enum AttestGateError: Error, Equatable, Sendable {
    /// The user must pass the API's second factor; then send the request again.
    case stepUpRequired(AttestGateRefusal)
    /// The gateway refused, and sending again would not help.
    case refused(AttestGateRefusal)
    /// This device cannot attest, for now or for good. The reason is what `X-Attest-Unavailable` would say.
    case unavailable(reason: String)
    /// An extension needs the app to be opened.
    case needsApp
    /// No token or evidence came within the timeout.
    case timedOut
    /// The device's storage or keys could not be used.
    case failed(String)
}

/// This version of the app is below the policy's `min_version`. Ask the user to update it.
public struct AttestGateUpgradeRequired: Error, Equatable, Sendable {
    /// The gateway's answer.
    public let refusal: AttestGateRefusal

    /// An error, for the app's own tests.
    public init(refusal: AttestGateRefusal) { self.refusal = refusal }
}

/// The gateway's answer to a request that did not pass.
public struct AttestGateRefusal: Error, Equatable, Sendable {
    /// The cause, such as `tier_insufficient`.
    public let code: String
    /// What the gateway says to do, such as `stop`.
    public let action: String
    /// Give this to the gateway's operator, whose log says why.
    public let requestID: String?
    /// How many seconds to wait before sending again.
    public let retryAfter: TimeInterval?
    /// The gateway's time, from a refusal that blames the device's clock.
    private(set) var gatewayTime: Date?

    /// The API may have acted on the request, so it was not sent again.
    public var mayHaveBeenCarriedOut: Bool { action == "retry_if_safe" }

    var asksForRetry: Bool { action.hasPrefix("retry") }

    /// A refusal, for the app's own tests.
    public init(code: String, action: String, requestID: String? = nil, retryAfter: TimeInterval? = nil) {
        self.code = code
        self.action = action
        self.requestID = requestID
        self.retryAfter = retryAfter
    }

    /// Reads a reply from any HTTP stack, given a way to look up its headers. Nil if the reply is no refusal.
    public init?(header: (_ name: String) -> String?) {
        guard let code = header("X-Attest-Error") else { return nil }
        self.init(
            code: code, action: header("X-Attest-Action") ?? "stop", requestID: header("X-Request-Id"),
            retryAfter: header("Retry-After").flatMap { Int($0) }.map { TimeInterval(min(max($0, 0), 3600)) })
        if code == "timestamp_stale" { gatewayTime = header("Date").flatMap(Date.init(httpDate:)) }
    }

    /// Nil if the response is no refusal. The body is needed only if something on the way drops `X-Attest-Action`.
    public init?(_ response: HTTPURLResponse, body: Data = Data()) {
        self.init { name in
            response.value(forHTTPHeaderField: name)
                ?? (name == "X-Attest-Action" ? body.jsonObject["action"] as? String : nil)
        }
    }
}

extension AttestGateError {
    init(_ error: any Error) {
        switch error {
        case let known as AttestGateError: self = known
        case let refusal as AttestGateRefusal:
            self = refusal.action == "step_up" ? .stepUpRequired(refusal) : .refused(refusal)
        default: self = .failed("\(error)")
        }
    }
}
