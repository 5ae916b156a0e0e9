/// A link in an app's own chain of request handlers.
public protocol AttestGateInterceptor: Sendable {
    /// Handles the request, passing it on with `next`.
    func intercept(_ request: URLRequest, next: AttestGateNext) async throws -> (Data, HTTPURLResponse)
}

/// Does the waiting for a token. Put it first, so that the app's own tokens do not age while they wait.
public struct AttestGateGatingInterceptor: AttestGateInterceptor {
    private let gate: AttestGate

    /// Waits for this client.
    public init(_ gate: AttestGate) { self.gate = gate }

    /// Waits for a token, then passes the request on unchanged.
    public func intercept(_ request: URLRequest, next: AttestGateNext) async throws -> (Data, HTTPURLResponse) {
        if let outgoing = AttestGateRequest(request) { try await gate.waitForToken(before: outgoing) }
        return try await next(request)
    }
}

/// Signs each attempt afresh, and obeys refusals. Put it last, after whatever sets `Authorization`.
public struct AttestGateSigningInterceptor: AttestGateInterceptor {
    private let gate: AttestGate
    private let session: URLSession?

    /// Signs with this client. Pass the `session` at the chain's end, if it has `Authorization` in its
    /// `httpAdditionalHeaders`.
    public init(_ gate: AttestGate, session: URLSession? = nil) {
        self.gate = gate
        self.session = session
    }

    /// Passes the request on signed, once for each attempt.
    public func intercept(_ request: URLRequest, next: AttestGateNext) async throws -> (Data, HTTPURLResponse) {
        try await gate.send(request, session: session, through: next)
    }
}
