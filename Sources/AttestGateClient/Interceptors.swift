/// A link in an app's own chain of request handlers.
public protocol RequestInterceptor: Sendable {
    func intercept(_ request: URLRequest, next: Next) async throws -> (Data, HTTPURLResponse)
}

/// Holds requests until attestation is done. Put it first, so that the app's own tokens do not age while they wait.
public struct GatingInterceptor: RequestInterceptor {
    private let gate: AttestGate

    public init(_ gate: AttestGate) { self.gate = gate }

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

    public init(_ gate: AttestGate) { self.gate = gate }

    public func intercept(_ request: URLRequest, next: Next) async throws -> (Data, HTTPURLResponse) {
        try await gate.send(request, through: next)
    }
}
