import Net
import Primitives

/// Serves the streams of one HTTP/2 connection, each in a task of its own.
final class HTTP2ServerConnection: HTTP2Connection, ServedConnection {
    static let preface: Bytes = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".bytes

    /// About what a stream and its task take, besides the head.
    private static let streamOverhead: Int = 2 << 10
    /// About what a stream takes with neither.
    private static let bareStream: Int = 1 << 10
    /// About what a task takes once it has served a request.
    private static let usedTask: Int = 8 << 10
    /// About what a call to an upstream adds. Calls are counted in whole groups, so that few of them take a lock.
    private static let callSize: Int = 12 << 10
    private static let callGroup: Int = 16

    private static let gatheringTime: TimeSpan = .milliseconds(80)
    /// Enough for a signed request on every stream.
    private static let buffersPerRead: Int = 4

    fileprivate let peer: IPAddress
    fileprivate let context: ServerContext
    /// Counted apart from open streams, since a reset stream's handler may still be at work.
    private var handlers: Int = 0
    /// Streams that have no task, and only wait for the client to take their reply.
    private var parked: Int = 0
    /// Streams that are being relayed to an upstream.
    private var calls: Int = 0
    /// When the first of those may be overdue.
    private var nextSweep: Deadline = .never
    private var hasJustRefused: Bool = false
    private var isInputLate: Bool = false
    /// Set after a full buffer. What did not fit has waited as long, so it follows with no new wait if it can.
    private var unfinishedRead: (since: Deadline, buffers: Int)?
    private var idleSince: Deadline
    /// The stream whose head was unfinished after a read, and when that head is due.
    private var slowHead: (stream: Int32, deadline: Deadline)?

    init(_ connection: Connection, peer: IPAddress, context: ServerContext) {
        self.peer = peer
        self.context = context
        idleSince = connection.loop.now
        let limits = context.limits
        super.init(connection, maximumStreams: limits.maximumStreams, maximumHeadSize: limits.maximumHeadSize)
    }

    override var idleDeadline: Deadline {
        let allowance = context.isOverLimit || context.isDraining ? .seconds(1) : context.limits.idleTimeout
        return (handlers + parked > 0 ? connection.loop.now : idleSince) + allowance
    }

    override func holdsBackInput() -> Bool {
        guard context.handler.overload == nil else { return true }
        isInputLate = false
        unfinishedRead = nil
        return false
    }

    override func waitToRead() async {
        let unfinished = unfinishedRead.take()
        let (since, buffers) = unfinished ?? (connection.loop.now, 0)
        // Refusals that are read and written together cost much less each.
        if hasJustRefused, unfinished == nil { await connection.pauseReading(for: Self.gatheringTime) }
        hasJustRefused = false
        guard let overload = context.handler.overload else { return }
        if unfinished == nil || !overload.mayReadAtOnce(connection.input.count) {
            // A full buffer is charged extra, so that the rest of its input needs no second wait.
            let byteCount = connection.input.count * (connection.isInputFull ? 2 : 1)
            isInputLate = await overload.waitToRead(byteCount, since: since)
        }
        if connection.isInputFull, buffers + 1 < Self.buffersPerRead { unfinishedRead = (since, buffers + 1) }
    }

    func serve() async {
        if context.isDraining { drain() }
        await run()
    }

    override func headersBegan(on stream: Int32) {
        if streams[stream] == nil {
            streams[stream] = HTTP2ServerStream(id: stream, of: self, sendTimeout: context.limits.sendTimeout)
        }
        super.headersBegan(on: stream)
    }

    override func checkProgress() -> Deadline {
        if nextSweep <= connection.loop.now { resetOverdueReplies() }
        return min(nextSweep, checkHead())
    }

    private func resetOverdueReplies() {
        nextSweep = .never
        for case let stream as HTTP2ServerStream in streams.values {
            guard let due = stream.parkedUntil else { continue }
            if due > connection.loop.now {
                nextSweep = min(nextSweep, due)
            } else {
                stream.reset(code: stream.hasSentEnd ? .none : .internalError)
            }
        }
    }

    private func checkHead() -> Deadline {
        guard let receiver, let stream = receiver as? HTTP2ServerStream, !stream.hasHead else { return .never }
        let now = connection.loop.now
        if slowHead?.stream != stream.id { slowHead = (stream.id, now + context.limits.headTimeout) }
        if let deadline = slowHead?.deadline, now < deadline { return deadline }
        self.receiver = nil
        stream.abandonHead()
        return .never
    }

    override func failed(_ fault: ConnectionFault) { context.note(fault) }

    override func sentError(on stream: Int32, code: UInt32) {
        let known = NGHTTP2.Code(rawValue: code)
        guard code != NGHTTP2.Code.none.rawValue else { return }
        // nghttp2 has its own limit on resets, at which it gives up with this code.
        guard stream != 0 else { return failed(known == .internalError ? .http2Resets : .http2Protocol) }
        guard known != .internalError else { return }
        // A reset that the client provokes costs as much as one that it sends.
        countReset()
        guard known == .refusedStream || known == .protocolError, streams[stream] == nil else { return }
        // The reset is the answer, and the handler only learns of it.
        let refused = HTTP2ServerStream(id: stream, of: self, sendTimeout: .zero)
        refused.closed(code: code)
        let fault: HTTPFault = known == .refusedStream ? .overloaded : .malformed("a frame is invalid")
        connection.loop.spawn { [self] in await context.handler.reject(refused, for: fault) }
    }

    fileprivate func handle(_ stream: HTTP2ServerStream, fault: HTTPFault?) {
        guard handlers < context.limits.maximumStreams * 2 else { return stream.finish(code: .refusedStream) }
        if fault == nil, let overload = context.handler.overload, stream.needsNoReader,
            let refusal = overload.refusal(of: stream, isLate: isInputLate)
        {
            hasJustRefused = true
            idleSince = connection.loop.now
            stream.write(whole: refusal)
            return park(stream)
        }
        let size = stream.request.footprint + Self.streamOverhead
        handlers += 1
        streamBytes += size
        connection.loop.spawn { [self] in
            if let fault = context.isOverLimit ? .overloaded : fault {
                await context.handler.reject(stream, for: fault)
            } else {
                await context.handler.handle(stream)
            }
            stream.onHangUp = nil
            streamBytes -= size
            if stream.isRelayed { countCalls(-1) }
            if stream.closeCode == nil { await conclude(stream) } else { stream.finish(code: .none) }
            handlers -= 1
            if handlers == 0 { reportHeld() }
            if !context.isOverLimit { idleSince = connection.loop.now }
        }
    }

    fileprivate func countCalls(_ change: Int) {
        let groups = (calls + change) / Self.callGroup - calls / Self.callGroup
        calls += change
        guard groups != 0 else { return }
        streamBytes += groups * Self.callGroup * Self.callSize
        reportHeld()
    }

    /// Sees to a stream that is still open when its handler is done.
    private func conclude(_ stream: HTTP2ServerStream) async {
        if stream.isFlushDue, stream.hasReceivedEnd { return park(stream) }
        let isBodyComing = stream.isBodyComing
        stream.forgetRequest()
        streamBytes += Self.usedTask
        if stream.isFlushDue { try? await stream.flush() }
        if stream.closeCode == nil, stream.hasSentEnd, isBodyComing {
            await stream.discardBody(upTo: context.discardLimit)
        }
        // After a whole response, this only tells the client to stop sending.
        stream.finish(code: stream.hasSentEnd ? .none : .internalError)
        streamBytes -= Self.usedTask
    }

    /// Keeps nothing of a stream but its reply, until the client takes that or the time to send it is over.
    private func park(_ stream: HTTP2ServerStream) {
        let due = connection.loop.now + stream.sendTimeout
        stream.forgetRequest()
        stream.dropInput()
        stream.parkedUntil = due
        parked += 1
        streamBytes += Self.bareStream
        guard due < nextSweep else { return }
        nextSweep = due
        connection.interrupt()
    }

    fileprivate func unpark() {
        parked -= 1
        streamBytes -= Self.bareStream
        if !context.isOverLimit { idleSince = connection.loop.now }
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
    /// A longer reply may rightly take more than one `sendTimeout`.
    private static let shortReply: Int = 16 << 10

    private(set) var request: RequestHead = .absent
    var onHangUp: (() -> Void)? {
        didSet {
            guard onHangUp != nil else { return }
            if !exchange(&isRelayed, with: true) { server.countCalls(1) }
            if closeCode != nil { onHangUp.take()?() }
        }
    }
    /// Whoever sets `onHangUp` is relaying.
    private(set) var isRelayed: Bool = false

    private let server: HTTP2ServerConnection
    private(set) var hasHead: Bool = false
    private var hasSentContinue: Bool = false
    private var hasResponded: Bool = false
    /// Its handler has left the reply for the connection to send.
    private(set) var isFlushDue: Bool = false
    /// Set while it has no task: when the client must have taken the reply.
    var parkedUntil: Deadline?

    var peer: IPAddress { server.peer }
    var isSecure: Bool { owner.connection.isSecure }
    var clientCertificate: ClientCertificate? { owner.connection.clientCertificate }
    var isAbandoned: Bool { closeCode != nil && !hasSentEnd }

    init(id: Int32, of server: HTTP2ServerConnection, sendTimeout: TimeSpan) {
        self.server = server
        super.init(id: id, of: server, sendTimeout: sendTimeout)
    }

    override func receivedBlock(endsStream: Bool) {
        guard !hasHead else { return super.receivedBlock(endsStream: endsStream) }
        hasHead = true
        if endsStream { receivedEnd(trailers: nil) }
        do {
            try readHead(endsStream: endsStream)
            server.handle(self, fault: nil)
        } catch {
            request.forgetForwarding(after: error)
            server.handle(self, fault: error)
        }
    }

    /// Its body, if any, arrives unasked and fits the stream's window.
    var needsNoReader: Bool {
        hasReceivedEnd || request.contentLength.map { $0 <= 16 << 10 } == true && !request.expectsContinue
    }

    /// False for a client that still waits to be asked for its body.
    var isBodyComing: Bool { !request.expectsContinue || hasSentContinue || bufferedInput > 0 }

    func forgetRequest() { request = .absent }

    func flushLater() -> Bool {
        guard closeCode == nil, bufferedOutput <= Self.shortReply else { return false }
        isFlushDue = true
        owner.scheduleSend()
        return true
    }

    func charge(_ change: Int) -> Bool { owner.connection.charge(change) }

    /// Refuses a request whose head is overdue.
    func abandonHead() {
        hasHead = true
        request = block.request
        block = HeaderBlock()
        request.forgetForwarding(after: .tooSlow)
        server.handle(self, fault: .tooSlow)
    }

    private func readHead(endsStream: Bool) throws(HTTPFault) {
        let fault = block.requestFault
        request = block.request
        block = HeaderBlock()
        if let fault { throw fault }
        // HTTP/2 splits cookies; HTTP/1.1 allows one header.
        if request.headers.count("cookie") > 1, case let cookies = request.headers.values("cookie") {
            request.headers.remove("cookie")
            request.headers.add("cookie", bytes: ByteSlice(cookies.joined(separator: "; ".utf8)))
        }
        try request.settleTarget()
        request.contentLength = try request.headers.contentLength()
        request.hasBody = !endsStream && request.contentLength != 0
        guard !endsStream || request.contentLength ?? 0 == 0 else {
            throw .malformed("the body is shorter than Content-Length")
        }
        if endsStream { request.settleAsEmpty() }
        announcedInput = request.contentLength
        if request.hasBody { owner.frames.widenWindow(of: id, forBodyOf: request.contentLength) }
    }

    /// Takes the rest of a body that was answered early. Some clients read nothing until they have written it all.
    func discardBody(upTo limit: DiscardLimit) async {
        let loop = owner.connection.loop
        let end = loop.now + limit.time
        var discarded = 0
        repeat {
            discarded += takeInput().count
            guard !hasReceivedEnd, discarded <= limit.bytes, loop.now < end else { return }
        } while (try? await awaitBody(until: min(end, loop.now + limit.silence))) == true
    }

    func begin(_ head: ResponseHead) {
        guard closeCode == nil, !hasResponded else { return }
        let length = head.isInterim || head.status == 204 ? nil : head.contentLength
        let fields = NGHTTP2.Fields(head.headers, length: length) { $0.add(":status") { $0.add(decimal: head.status) } }
        hasResponded = !head.isInterim
        if head.isInterim {
            hasSentContinue = hasSentContinue || head.status == 100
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
        guard parkedUntil.take() != nil else { return }
        server.unpark()
        finish(code: .none)
    }
}
