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
    /// The client has said that it will send nothing more, so closing at once loses it nothing.
    private var isLastOfClient: Bool = false
    private var isBetweenRequests: Bool = true
    private var idleSince: Deadline = .longAgo
    private var served: Int = 0

    init(_ connection: Connection, peer: IPAddress, context: ServerContext) {
        self.peer = peer
        self.context = context
        super.init(connection, sendTimeout: context.limits.sendTimeout)
    }

    func serve() async {
        connection.onEnd = { [self] in clientClosed() }
        repeat {
            writer = nil
            keepsAlive = false
            sendTimeout = context.limits.sendTimeout
            do {
                guard try await awaitRequest() else { return await finish() }
                let wasLetPast = !isBetweenRequests
                var isLate = false
                if !wasLetPast {
                    isBetweenRequests = false
                    if let overload = context.handler.overload {
                        isLate = await overload.waitToRead(connection.input.count, since: connection.loop.now)
                    }
                    guard try await readHead() else { return await finish() }
                }
                if context.isOverLimit { throw HTTPFault.overloaded }
                if !wasLetPast, let refusal = context.handler.overload?.refusal(of: self, isLate: isLate) {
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
        try? await connection.flush(sendTimeout: sendTimeout)
        if isLastOfClient, connection.input.isEmpty, !connection.isSecure { return connection.close() }
        await connection.closeGracefully(discarding: decoder.isDone ? .brief : context.discardLimit)
    }

    /// Closes between requests. The last response may still be on its way.
    private func finish() async {
        try? await connection.flush(sendTimeout: sendTimeout)
        connection.close()
    }

    /// False when the connection has been idle for too long.
    @inline(__always)
    private func awaitRequest() async throws -> Bool {
        let loop = connection.loop
        idleSince = loop.now
        isBetweenRequests = true
        let isBehind = context.handler.overload != nil
        if isBehind { connection.onInput = { [self] in refuseOnArrival() } }
        defer { if isBehind { connection.onInput = nil } }
        while isBetweenRequests, connection.input.isEmpty {
            let before = served
            // While draining, a request that is already on its way is still served.
            let deadline = context.isDraining ? loop.now + .milliseconds(200) : idleSince + context.limits.idleTimeout
            guard try await connection.awaitInput(until: deadline) || served != before else { return false }
        }
        return true
    }

    /// Refuses a request as soon as it is read, while its bytes are still in the processor's cache. False leaves the
    /// input to the task, or the head if the request has been let past.
    private func refuseOnArrival() -> Bool {
        // Whatever is left to the task stays in order.
        let again = connection.onInput.take()
        guard !context.isOverLimit, !context.isDraining, connection.queuedBytes == 0,
            let overload = context.handler.overload, overload.mayReadAtOnce(connection.input.count),
            let head = takeLoneHead()
        else { return false }
        adopt(head)
        guard let refusal = overload.refusal(of: self, isLate: false) else {
            isBetweenRequests = false
            return false
        }
        write(whole: refusal)
        if !connection.sendSoon() { connection.send() }
        connection.keepReading()
        connection.heldByProtocol = 0
        request = .absent
        writer = nil
        keepsAlive = false
        idleSince = connection.loop.now
        connection.onInput = again
        return true
    }

    /// Nil unless the input is exactly one whole request, after which the connection goes on.
    private func takeLoneHead() -> RequestHead? {
        var rest = connection.input
        var parser = HeadParser(limit: context.limits.maximumHeadSize)
        guard let head = try? parser.request(from: &rest), head.wantsKeepAlive,
            rest.count == (head.hasBody ? head.contentLength : 0)
        else { return nil }
        connection.input = rest
        return head
    }

    /// False when nothing but an empty line came.
    private func readHead() async throws -> Bool {
        let loop = connection.loop
        var parser = HeadParser(limit: context.limits.maximumHeadSize)
        let deadline = loop.now + context.limits.headTimeout
        while true {
            if let head = try parser.request(from: &connection.input) {
                adopt(head)
                // Until its reply, nothing else may make the connection count again.
                if connection.heldByProtocol >= Connection.heldStep { connection.reportHeld() }
                return true
            }
            guard try await connection.awaitInput(until: deadline) else {
                if connection.input == [13, 10] { return false }
                throw HTTPFault.tooSlow
            }
        }
    }

    private func adopt(_ head: consuming RequestHead) {
        decoder = .body(of: head)
        served = served + 1
        connection.heldByProtocol = head.footprint
        let wantsMore = head.wantsKeepAlive
        keepsAlive = wantsMore && !context.isOverLimit
        isLastOfClient = !wantsMore && !head.hasBody && !head.isWebSocket
        request = head
    }

    func begin(_ head: ResponseHead) {
        guard writer == nil else { return }
        if head.isInterim {
            guard !request.isHTTP10 else { return }
            _ = MessageWriter(head, mayChunk: false, connection: nil, into: output)
            connection.send()
            return connection.reportHeld()
        }
        let isUnframed = request.isHTTP10 && head.hasBody && head.contentLength == nil
        keepsAlive = keepsAlive && !context.isDraining && !isUnframed && skipArrivedBody()
        var header: StaticString? = !keepsAlive ? "close" : request.isHTTP10 ? "keep-alive" : nil
        if head.status == 101 {
            decoder = .untilClose
            keepsAlive = false
            header = nil
        }
        writer = MessageWriter(head, mayChunk: !request.isHTTP10, connection: header, into: output)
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

    func charge(_ change: Int) -> Bool { connection.charge(change) }

    func drain() { if isBetweenRequests { connection.interrupt() } }
}

extension RequestHead {
    fileprivate var wantsKeepAlive: Bool {
        isHTTP10 ? headers.lists(.connection, "keep-alive") : !headers.lists(.connection, "close")
    }
}
