/// A link in an app's own chain of request handlers.
public protocol RequestInterceptor: Sendable {
    /// Handles the request, passing it on with `next`.
    func intercept(_ request: URLRequest, next: Next) async throws -> (Data, HTTPURLResponse)
}

/// Holds requests until attestation is done. Put it first, so that the app's own tokens do not age while they wait.
public struct GatingInterceptor: RequestInterceptor {
    private let gate: AttestGate

    /// Waits for this client.
    public init(_ gate: AttestGate) { self.gate = gate }

    /// Waits for a token, then passes the request on unchanged.
    public func intercept(_ request: URLRequest, next: Next) async throws -> (Data, HTTPURLResponse) {
        do {
            if gate.configuration.covers(request.url) { try await gate.waitUntilReady() }
        } catch AttestGateError.unavailable where gate.configuration.sendsUnavailable {}
        return try await next(request)
    }
}

/// Signs each sending afresh, and obeys refusals. Put it last, after whatever sets `Authorization`.
public struct SigningInterceptor: RequestInterceptor {
    private let gate: AttestGate

    /// Signs with this client.
    public init(_ gate: AttestGate) { self.gate = gate }

    /// Passes the request on signed, once for each attempt.
    public func intercept(_ request: URLRequest, next: Next) async throws -> (Data, HTTPURLResponse) {
        try await gate.send(request, through: next)
    }
}
