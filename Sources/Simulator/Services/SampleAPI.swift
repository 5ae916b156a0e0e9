import HTTP
import Net
import Primitives

/// An API to stand behind the gateway. It answers with what it received.
package enum SampleAPI {
    /// A request may ask for `X-Attest-User` and `X-Attest-Step-Up` in the answer, with `X-Sample-User` and
    /// `X-Sample-Step-Up`, for `X-Attest-Report` with `X-Sample-Report`, and for `Cache-Control` with `X-Sample-Cache`.
    /// `X-Sample-Status` chooses the status.
    /// `observe` sees each request that arrived whole.
    package static func serve(
        on loop: EventLoop, at endpoint: HostPort = .anyLoopbackPort,
        observe: @escaping @Sendable (RequestHead, Bytes) -> Void = { _, _ in }
    ) async throws -> HTTPServer {
        try await HTTPServer.local(on: loop, at: endpoint) {
            try await answer($0, until: loop.now + .seconds(30), observe: observe)
        }
    }

    package static func answer(
        _ exchange: any Exchange, until deadline: Deadline, observe: (RequestHead, Bytes) -> Void
    ) async throws {
        let request = exchange.request
        let body = try await exchange.readBody(limit: 16 << 20, until: deadline)
        observe(request, body)
        let headers = Dictionary(request.headers.pairs.map { ($0.name.lowercased(), $0.value) }) { $0 + ", " + $1 }
        var response = Response(
            json: .of([
                "method": request.method, "target": request.target.text, "headers": headers,
                "body_length": body.count,
                "body_sha256": body.sha256.hex,
            ]))
        if let user = request.headers["x-sample-user"] { response.headers.add("X-Attest-User", bytes: user) }
        if let seconds = request.headers["x-sample-step-up"] {
            response.headers.add("X-Attest-Step-Up", bytes: seconds)
        }
        if let label = request.headers["x-sample-report"] { response.headers.add("X-Attest-Report", bytes: label) }
        if let caching = request.headers["x-sample-cache"] { response.headers.add("Cache-Control", bytes: caching) }
        if let status = request.headers["x-sample-status"]?.decimal, (200...599).contains(status) {
            response.status = status
        }
        await exchange.send(response)
    }
}
