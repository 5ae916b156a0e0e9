import Gateway
import Server

/// A request and its response, with no connection under them.
package final class MemoryExchange: Exchange {
    package let request: RequestHead
    package let peer: IPAddress
    package let isSecure = false
    package var onHangUp: (() -> Void)?
    private var unread: Bytes
    private var head: ResponseHead?
    private var body = Bytes()
    private var isAborted = false

    package init(_ request: RequestHead, body: Bytes, from peer: IPAddress = IPAddress("127.0.0.1")!) {
        var request = request
        request.hasBody = !body.isEmpty
        request.contentLength = body.isEmpty ? nil : body.count
        self.request = request
        self.peer = peer
        unread = body
    }

    package func response() throws -> Response {
        guard let head, !isAborted else { throw SocketError.closed }
        return Response(status: head.status, headers: head.headers, body: body)
    }

    package func poll() -> BodyPart? {
        defer { unread = [] }
        return unread.isEmpty ? .end(trailers: nil) : .data(unread[...])
    }

    package func awaitBody(until deadline: Deadline) async -> Bool { true }
    package func begin(_ head: ResponseHead) { if head.status >= 200 { self.head = head } }
    package func write(_ bytes: ByteSlice) { body += bytes }
    package func end(trailers: Headers?) {}
    package func flush() async {}
    package func flushSoon() -> Bool { true }
    package func abort() { isAborted = true }
    package func interruptRead() {}
}

package typealias Answerer = @Sendable (any Exchange) async throws -> Void

/// An API that is a function.
final class MemoryUpstream: UpstreamClient {
    private final class Call: UpstreamCall {
        var timeout = TimeSpan.zero
        let hasBegun = true
        var filterTrailers: ((inout Headers) -> Void)?
        private let answer: Answerer
        private var reply = Bytes()

        init(_ answer: @escaping Answerer) { self.answer = answer }

        func send(_ head: RequestHead, body: Relay.Body, for client: (any Exchange)?) async throws -> ResponseHead {
            let bytes =
                switch body {
                case .held(let pieces): Bytes(pieces.joined())
                case .streamed(let source): try await source.collect(limit: 1 << 30, until: .never)
                }
            let exchange = MemoryExchange(head, body: bytes)
            try await answer(exchange)
            let response = try exchange.response()
            var head = ResponseHead(status: response.status, headers: response.headers)
            head.contentLength = response.body.count
            reply = response.body
            return head
        }

        func deliver(_ head: ResponseHead, to client: any Exchange) async {
            await client.send(Response(status: head.status, headers: head.headers, body: reply))
        }

        func cancel() {}
        func finish(for client: (any Exchange)?) async {}
        func finishSoon(for client: (any Exchange)?) -> Bool { true }
    }

    let health = (up: 1, all: 1)
    private let answer: Answerer

    init(_ answer: @escaping Answerer) { self.answer = answer }

    func call(timeout: TimeSpan) -> any UpstreamCall { Call(answer) }
    func retire() {}
}

/// Vendors that are a function, whatever address is called.
struct MemoryVendors: VendorClient {
    let answer: Answerer

    func send(_ request: VendorRequest) async throws(SocketError) -> VendorReply {
        let head = RequestHead(
            method: request.body == nil ? "GET" : "POST", target: (HTTPURL(request.url)?.target ?? "").slice,
            headers: Headers(request.headers))
        let response = try? await Loops.peers.run {
            let exchange = MemoryExchange(head, body: request.body ?? [])
            try await answer(exchange)
            return try exchange.response()
        }
        guard let response else { throw .closed }
        return VendorReply(status: response.status, body: response.body) { name in
            response.headers.pairs.first { $0.name.lowercased() == name }?.value
        }
    }
}

extension HTTPClient {
    /// Calls a handler directly, as if it listened at `url`.
    package init(_ url: HTTPURL, calling handler: LoopBound<any HTTPHandler>, from peer: String = "127.0.0.1") {
        self.init(url) { request, _ in
            try await handler.use { handler in
                var head = request.head
                if head.host.isEmpty { head.headers.add("Host", url.authority) }
                let exchange = MemoryExchange(head, body: request.body, from: IPAddress(peer)!)
                await handler.handle(exchange)
                return try exchange.response()
            }
        }
    }
}
