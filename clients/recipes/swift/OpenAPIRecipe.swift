import AttestGateKit
import HTTPTypes
import OpenAPIRuntime

/// For Swift OpenAPI Generator. Put it last among the middlewares, and have the session follow no redirect.
public struct AttestGateMiddleware: ClientMiddleware {
    private static let maximumSignedBody: Int = 1 << 20

    private let gate: AttestGate

    /// Signs with `gate`.
    public init(_ gate: AttestGate) { self.gate = gate }

    /// Signs each attempt, and obeys refusals. A large body, or one of unknown length, is streamed unsigned.
    public func intercept(
        _ request: HTTPRequest, body: HTTPBody?, baseURL: URL, operationID: String,
        next: @Sendable (HTTPRequest, HTTPBody?, URL) async throws -> (HTTPResponse, HTTPBody?)
    ) async throws -> (HTTPResponse, HTTPBody?) {
        guard let url = URL(string: baseURL.absoluteString + (request.path ?? "")) else { throw URLError(.badURL) }
        var outgoing = AttestGateRequest(
            method: request.method.rawValue, url: url, authorization: request.headerFields[.authorization])
        var body = body
        if let whole = body, case .known(let length) = whole.length, length <= Self.maximumSignedBody {
            let bytes = try await Data(collecting: whole, upTo: Self.maximumSignedBody)
            body = HTTPBody(bytes)
            outgoing.body = .data(bytes)
        } else if let stream = body {
            outgoing.body = .unsigned
            outgoing.canBeResent = stream.iterationBehavior == .multiple
        }
        return try await gate.perform(outgoing) { headers in
            var signed = request
            for (name, value) in headers { if let name = HTTPField.Name(name) { signed.headerFields[name] = value } }
            return try await next(signed, body, baseURL)
        } refusal: { reply in
            AttestGateRefusal { name in HTTPField.Name(name).flatMap { reply.0.headerFields[$0] } }
        }
    }
}
