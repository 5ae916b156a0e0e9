import Net
import Primitives

/// Serves the streams of one HTTP/2 connection, each in a task of its own.
final class HTTP2ServerConnection: HTTP2Connection, ServedConnection {
    static let preface: Bytes = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".bytes

    fileprivate let peer: IPAddress
    fileprivate let context: ServerContext
    /// Counted apart from open streams, since a reset stream's handler may still be at work.
    private var handlers: Int = 0
    private var idleSince: Deadline

    init(_ connection: Connection, peer: IPAddress, context: ServerContext) {
        self.peer = peer
        self.context = context
        idleSince = connection.loop.now
        let limits = context.limits
        super.init(connection, maximumStreams: limits.maximumStreams, maximumHeadSize: limits.maximumHeadSize)
    }

    override var idleDeadline: Deadline {
        let allowance = context.isOverLimit || context.isDraining ? .seconds(1) : context.limits.idleTimeout
        return (handlers > 0 ? connection.loop.now : idleSince) + allowance
    }

    func serve() async {
        if context.isDraining { drain() }
        await run()
    }

    override func headersBegan(on stream: Int32) {
        if streams[stream] == nil {
            streams[stream] = HTTP2ServerStream(id: stream, of: self, patience: context.limits.sendTimeout)
        }
        super.headersBegan(on: stream)
    }

    fileprivate func handle(_ stream: HTTP2ServerStream, fault: HTTPFault?) {
        guard handlers < context.limits.maximumStreams * 2 else { return stream.reset(code: .refusedStream) }
        handlers += 1
        connection.loop.spawn { [self] in
            if let fault = context.isOverLimit ? .overloaded : fault {
                await context.handler.reject(stream, for: fault)
            } else {
                await context.handler.handle(stream)
            }
            stream.onHangUp = nil
            // After a whole response, this only tells the client to stop sending.
            stream.reset(code: stream.hasSentEnd ? .none : .internalError)
            handlers -= 1
            if !context.isOverLimit { idleSince = connection.loop.now }
        }
    }

    func drain() {
        guard !isOver else { return }
        idleSince = connection.loop.now
        frames.announceShutdown()
        scheduleSend()
        connection.loop.spawn { [self] in
            await connection.loop.sleep(.milliseconds(200))
            if !isOver { frames.goAway() }
            scheduleSend()
        }
    }

    func abort() { connection.close() }
}

private final class HTTP2ServerStream: HTTP2Stream, Exchange {
    private(set) var request: RequestHead = .absent
    var onHangUp: (() -> Void)? {
        didSet { if onHangUp != nil, closeCode != nil { onHangUp.take()?() } }
    }

    private let server: HTTP2ServerConnection
    private var hasHead: Bool = false
    private var hasResponded: Bool = false

    var peer: IPAddress { server.peer }
    var isSecure: Bool { owner.connection.isSecure }

    init(id: Int32, of server: HTTP2ServerConnection, patience: TimeSpan) {
        self.server = server
        super.init(id: id, of: server, patience: patience)
    }

    override func receivedBlock(endsStream: Bool) {
        guard !hasHead else { return super.receivedBlock(endsStream: endsStream) }
        hasHead = true
        if endsStream { receivedEnd(trailers: nil) }
        do {
            try readHead(endsStream: endsStream)
            server.handle(self, fault: nil)
        } catch {
            server.handle(self, fault: error)
        }
    }

    private func readHead(endsStream: Bool) throws(HTTPFault) {
        let isTooLarge = block.isTooLarge
        let hasTwoHosts = block.hasTwoHosts
        request = RequestHead(method: block.method, target: block.path[...], headers: block.headers)
        block = HeaderBlock()
        guard !isTooLarge else { throw .headTooLarge }
        guard !request.method.isEmpty else { throw .malformed("the method is not a token") }
        guard !hasTwoHosts else { throw .malformed("Host differs from :authority") }
        // HTTP/2 splits cookies; HTTP/1.1 allows one header.
        if request.headers.count("cookie") > 1, case let cookies = request.headers.values("cookie") {
            request.headers.remove("cookie")
            request.headers.add("cookie", bytes: ByteSlice(cookies.joined(separator: "; ".utf8)))
        }
        try request.settleTarget()
        request.contentLength = try request.headers.contentLength()
        request.hasBody = !endsStream && request.contentLength != 0
    }

    func begin(_ head: ResponseHead) {
        guard closeCode == nil, !hasResponded else { return }
        let length = head.isInterim || head.status == 204 ? nil : head.contentLength
        let fields = NGHTTP2.Fields(head.headers, length: length) { $0.add(":status") { $0.add(decimal: head.status) } }
        hasResponded = !head.isInterim
        if head.isInterim {
            owner.frames.inform(fields, on: id)
            owner.scheduleSend()
        } else {
            owner.frames.respond(fields, on: id, hasBody: head.hasBody)
        }
    }

    func interruptRead() { wakeReader() }

    override func closed(code: UInt32) {
        super.closed(code: code)
        if !hasSentEnd { onHangUp.take()?() }
    }
}
