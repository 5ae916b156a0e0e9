import Apollo
import AttestGateKit

/// For Apollo iOS 2. Put it last among the HTTP interceptors, and have the session follow no redirect.
public nonisolated struct AttestGateApolloInterceptor: HTTPInterceptor {
    private let gate: AttestGate
    private let isQuery: Bool
    private let session: URLSession?

    /// A query, unlike a mutation, may be sent again after an outage.
    /// Pass Apollo's `session`, if it has `Authorization` in its `httpAdditionalHeaders`.
    public init(_ gate: AttestGate, isQuery: Bool, session: URLSession? = nil) {
        self.gate = gate
        self.isQuery = isQuery
        self.session = session
    }

    /// Signs each attempt, and obeys refusals.
    public func intercept(request: URLRequest, next: NextHTTPInterceptorFunction) async throws -> HTTPResponse {
        guard var outgoing = AttestGateRequest(request, session: session) else { return try await next(request) }
        outgoing.isSafeToRepeat = isQuery
        var resend: AttestGateResend?
        while true {
            let prepared = try await gate.prepare(outgoing, after: resend)
            var signed = request
            for (name, value) in prepared.headers { signed.setValue(value, forHTTPHeaderField: name) }
            let reply = try await next(signed)
            guard let refusal = AttestGateRefusal(reply.response) else { return reply }
            switch await gate.resolve(refusal, for: prepared) {
            case .resend(let again): resend = again
            case .deliver: return reply
            case .fail(let error): throw error
            }
        }
    }
}
