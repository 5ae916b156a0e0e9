import AttestGateKit
import GRPCCore

/// For gRPC Swift 2, on `dpop` routes. Messages are not signed. A refusal is cured, and the app may then call again.
public nonisolated struct AttestGateGRPCInterceptor: ClientInterceptor {
    private let gate: AttestGate
    private let origin: URL

    /// `origin` is where the channel connects, as an `https` URL.
    public init(_ gate: AttestGate, origin: URL) {
        self.gate = gate
        self.origin = origin
    }

    /// Signs the call.
    public func intercept<Input: Sendable, Output: Sendable>(
        request: StreamingClientRequest<Input>, context: ClientContext,
        next: @concurrent (StreamingClientRequest<Input>, ClientContext) async throws -> StreamingClientResponse<Output>
    ) async throws -> StreamingClientResponse<Output> {
        let url = origin.appendingPathComponent(context.descriptor.fullyQualifiedMethod)
        var outgoing = AttestGateRequest(method: "POST", url: url, body: .unsigned)
        outgoing.canBeResent = false
        return try await gate.perform(outgoing) { headers in
            var signed = request
            for (name, value) in headers { signed.metadata.addString(value, forKey: name.lowercased()) }
            return try await next(signed, context)
        } refusal: { response in
            guard case .failure(let error) = response.accepted else { return nil }
            return AttestGateRefusal { name in error.metadata[stringValues: name.lowercased()].first { _ in true } }
        }
    }
}
