import Net
import Primitives

/// Serves the requests of one HTTP/1.1 connection in turn, as the exchange for each.
final class HTTP1ServerConnection: HTTP1Channel, Exchange, ServedConnection {
    private(set) var request: RequestHead = .absent
    let peer: IPAddress
    var isSecure: Bool { connection.isSecure }
    var clientCertificate: ClientCertificate? { connection.clientCertificate }
    /// A client that has only finished sending may still be reading.
    var isAbandoned: Bool { connection.isClosed || connection.endCause ?? .closed != .closed }
    var onHangUp: (() -> Void)? {
        didSet { if connection.endCause != nil { clientClosed() } }
    }

    private let context: ServerContext
    private var keepsAlive: Bool = false
    private var isBetweenRequests: Bool = true
    private var served: Int = 0

    init(_ connection: Connection, peer: IPAddress, context: ServerContext) {
        self.peer = peer
        self.context = context
        super.init(connection, patience: context.limits.sendTimeout)
    }

    func serve() async {
        connection.onEnd = { [self] in clientClosed() }
        repeat {
            writer = nil
            keepsAlive = false
            patience = context.limits.sendTimeout
            do {
                guard try await readHead() else { return await finish() }
                if context.isOverLimit { throw HTTPFault.overloaded }
                if let refusal = context.handler.overload?.refusal(of: self) {
                    await send(refusal)
                } else {
                    await context.handler.handle(self)
                }
            } catch let fault as HTTPFault {
                if request.target.isEmpty {
                    request = RequestHead(refused: connection.input.prefix(context.limits.maximumHeadSize), for: fault)
                }
                await context.handler.reject(self, for: fault)
            } catch {
                return await finish()
            }
            onHangUp = nil
            request = .absent
            connection.heldByProtocol = 0
        } while keepsAlive && writer?.isComplete == true && decoder.isDone && !connection.isClosed
        guard writer?.hasEnded == true else { return abort() }
        try? await connection.flush(patience: patience)
        await connection.closeGently(discarding: decoder.isDone ? .brief : context.discardLimit)
    }

    /// Closes between requests. The last response may still be on its way.
    private func finish() async {
        try? await connection.flush(patience: patience)
        connection.close()
    }

    /// False when the connection has been idle for too long.
    private func readHead() async throws -> Bool {
        let loop = connection.loop
        let idleSince = connection.loop.now
        isBetweenRequests = true
        while connection.input.isEmpty {
            // While draining, a request that is already on its way is still served.
            let deadline = context.isDraining ? loop.now + .milliseconds(200) : idleSince + context.limits.idleTimeout
            guard try await connection.awaitInput(until: deadline) else { return false }
        }
        isBetweenRequests = false
        if let overload = context.handler.overload { await overload.waitToRead(connection.input.count) }
        var parser = HeadParser(limit: context.limits.maximumHeadSize)
        let deadline = loop.now + context.limits.headTimeout
        while true {
            if let head = try parser.request(from: &connection.input) {
                adopt(head)
                request = head
                return true
            }
            guard try await connection.awaitInput(until: deadline) else {
                if connection.input == [13, 10] { return false }
                throw HTTPFault.tooSlow
            }
        }
    }

    private func adopt(_ head: borrowing RequestHead) {
        decoder = .body(of: head)
        served = served + 1
        connection.heldByProtocol = head.headers.length
        let isWanted =
            head.isHTTP10 ? head.headers.lists(.connection, "keep-alive") : !head.headers.lists(.connection, "close")
        keepsAlive = isWanted && !context.isOverLimit
    }

    func begin(_ head: ResponseHead) {
        guard writer == nil else { return }
        if head.isInterim {
            guard !request.isHTTP10 else { return }
            _ = MessageWriter(head, mayChunk: false, connection: nil, into: &connection.output)
            return connection.send()
        }
        let isUnframed = request.isHTTP10 && head.hasBody && head.contentLength == nil
        keepsAlive = keepsAlive && !context.isDraining && !isUnframed && skipArrivedBody()
        var header: StaticString? = !keepsAlive ? "close" : request.isHTTP10 ? "keep-alive" : nil
        if head.status == 101 {
            decoder = .untilClose
            keepsAlive = false
            header = nil
        }
        writer = MessageWriter(head, mayChunk: !request.isHTTP10, connection: header, into: &connection.output)
    }

    /// Whether the rest of an unwanted body is already here, so that the connection can go on.
    private func skipArrivedBody() -> Bool {
        // Whoever set `onHangUp` is relaying, and may still be reading the body.
        while onHangUp == nil, case .data = try? poll() {}
        return decoder.isDone
    }

    /// A client that has only finished sending looks the same as one that has gone, so it gets a moment.
    private func clientClosed() {
        guard onHangUp != nil else { return }
        let current = served
        connection.loop.spawn { [self] in
            await connection.loop.sleep(.seconds(isAbandoned ? 0 : 1))
            if served == current { onHangUp.take()?() }
        }
    }

    override func abort() {
        let hangUp = onHangUp.take()
        super.abort()
        hangUp?()
    }

    func interruptRead() { connection.interrupt() }

    func drain() { if isBetweenRequests { connection.interrupt() } }
}
