import HTTP
import Net
import Primitives

/// A request, whole, that can be sent as often as a replay needs.
package struct Request: Sendable {
    package var head: RequestHead
    package var body: Bytes

    package init(_ method: String, _ target: String, headers: [(name: String, value: String)] = [], body: Bytes = []) {
        head = RequestHead(method: method, target: target.slice, headers: Headers(headers))
        self.body = body
    }

    package init(post target: String, _ json: JSON) {
        self.init("POST", target, headers: [("Content-Type", "application/json")], body: json.encoded)
    }

    /// A copy with a header replaced, or with nil removed.
    package func with(_ name: StaticString, _ value: String?) -> Request {
        var copy = self
        copy.head.headers.remove(name)
        if let value { copy.head.headers.add(name, value) }
        return copy
    }
}

/// Sends requests to one server over kept connections, each exactly once. It must be closed.
package struct HTTPClient: Sendable {
    package let url: HTTPURL
    private let fetch: @Sendable (Request, _ timeout: TimeSpan) async throws -> Response
    private var upstream: LoopBound<Upstream>?

    /// For a server that is reached some other way than over a socket.
    package init(_ url: HTTPURL, fetch: @escaping @Sendable (Request, _ timeout: TimeSpan) async throws -> Response) {
        self.url = url
        self.fetch = fetch
    }

    package init(_ url: HTTPURL, on loop: EventLoop, tls: TLSClient? = nil, http2: Bool = false) async throws {
        var draft = UpstreamSettings(addresses: [url])
        draft.tls = url.isSecure ? try tls ?? TLSClient(http2: http2) : nil
        draft.tlsForHTTP2 = draft.tls
        draft.usesHTTP2 = http2
        let upstream = try await loop.run { [draft] in LoopBound(Upstream(draft, on: loop), on: loop) }
        self.init(url) { request, timeout in
            try await upstream.use {
                try await $0.fetch(request.head, body: request.body, timeout: timeout, retries: false)
            }
        }
        self.upstream = upstream
    }

    package func send(_ request: Request, timeout: TimeSpan = .seconds(30)) async throws -> Response {
        try await fetch(request, timeout)
    }

    /// For a reply that is streamed. Only on the client's own loop, and nil where it has no socket.
    package func relay(timeout: TimeSpan) -> Relay? { upstream.map { Relay(to: $0.value, timeout: timeout) } }

    package func close() async { try? await upstream?.use { $0.retire() } }
}

extension Response {
    /// The refusal's code, or else the status.
    package var outcome: String { headers["x-attest-error"]?.text ?? String(status) }
}
