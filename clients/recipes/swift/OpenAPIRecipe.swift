import AttestGateKit
import HTTPTypes
import OpenAPIRuntime

/// For Swift OpenAPI Generator. Put it last among the middlewares, and have the session follow no redirect.
public nonisolated struct AttestGateMiddleware: ClientMiddleware {
    private let gate: AttestGate
    private let session: URLSession?
    private let streamedOperations: Set<String>

    /// Pass the transport's `session`, if it has `Authorization` in its `httpAdditionalHeaders`. Name the operations
    /// whose body must not be read ahead, such as a live stream. They go unsigned, which only `dpop` routes allow.
    public init(_ gate: AttestGate, session: URLSession? = nil, streamedOperations: Set<String> = []) {
        self.gate = gate
        self.session = session
        self.streamedOperations = streamedOperations
    }

    /// Signs each attempt, and obeys refusals. A body over `maximumSignedBody` is streamed unsigned.
    public func intercept(
        _ request: HTTPRequest, body: HTTPBody?, baseURL: URL, operationID: String,
        next: @concurrent @Sendable (HTTPRequest, HTTPBody?, URL) async throws -> (HTTPResponse, HTTPBody?)
    ) async throws -> (HTTPResponse, HTTPBody?) {
        guard let url = URL(string: baseURL.absoluteString + (request.path ?? "")) else { throw URLError(.badURL) }
        var head = URLRequest(url: url)
        head.httpMethod = request.method.rawValue
        head.setValue(request.headerFields[.authorization], forHTTPHeaderField: "Authorization")
        guard var outgoing = AttestGateRequest(head, session: session) else { throw URLError(.badURL) }
        var body = body
        if let given = body {
            (body, outgoing.body) =
                streamedOperations.contains(operationID) ? (given, .unsigned) : try await read(given)
            outgoing.canBeResent = body?.iterationBehavior == .multiple
        }
        return try await gate.perform(outgoing) { headers in
            var signed = request
            for (name, value) in headers { if let name = HTTPField.Name(name) { signed.headerFields[name] = value } }
            return try await next(signed, body, baseURL)
        } refusal: { reply in
            AttestGateRefusal { name in HTTPField.Name(name).flatMap { reply.0.headerFields[$0] } }
        }
    }

    /// The body to send in place of `body`, and what to sign. A multipart form's length shows only by reading it.
    private func read(_ body: HTTPBody) async throws -> (HTTPBody, AttestGateRequest.Body) {
        if case .known(let length) = body.length, length > gate.maximumSignedBody { return (body, .unsigned) }
        let reader = BodyReader(body)
        if let whole = try await reader.readAhead(upTo: gate.maximumSignedBody) {
            return (HTTPBody(whole), .data(whole))
        }
        guard body.iterationBehavior == .single else { return (body, .unsigned) }
        return (HTTPBody(AsyncThrowingStream { try await reader.next() }, length: body.length), .unsigned)
    }
}

/// Gives a body's bytes once, with those that were read ahead. One task uses it at a time.
private nonisolated final class BodyReader: @unchecked Sendable {
    private var chunks: HTTPBody.Iterator
    private var ahead: Data?

    init(_ body: HTTPBody) { chunks = body.makeAsyncIterator() }

    /// The whole body, if it ends within the limit.
    @concurrent func readAhead(upTo limit: Int) async throws -> Data? {
        var bytes = Data()
        while bytes.count <= limit {
            guard let chunk = try await chunks.next() else { return bytes }
            bytes.append(contentsOf: chunk)
        }
        ahead = bytes
        return nil
    }

    @concurrent func next() async throws -> ArraySlice<UInt8>? {
        if let bytes = ahead.take() { return ArraySlice(bytes) }
        return try await chunks.next()
    }
}
