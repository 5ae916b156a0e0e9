import Net
import Primitives

/// What both ends of an HTTP/2 stream do with bodies.
class HTTP2Stream: Channel {
    final let owner: HTTP2Connection
    final var id: Int32
    final var block: HeaderBlock = HeaderBlock()
    /// How long the peer may refuse to take bytes.
    final var sendTimeout: TimeSpan
    final private(set) var hasReceivedEnd: Bool = false
    final private(set) var hasSentEnd: Bool = false
    /// The code with which the stream closed; nil while it is open.
    final private(set) var closeCode: UInt32?
    /// How much more of the body `Content-Length` has announced, where nghttp2 does not check that.
    final var announcedInput: Int?

    /// Each is made at its first wait, which most streams never have.
    private var readable: Waiter?
    private var writable: Waiter?
    private var input: Bytes = []
    private var inputTrailers: Headers?
    private var inputFault: HTTPFault?
    private var output: ByteSlice = .nothing
    private var outputEnd: Headers??
    /// The size of the buffer behind `output`, which is kept whole until its last byte has left.
    private var outputSize: Int = 0
    private var heldBytes: Int = 0

    init(id: Int32, of owner: HTTP2Connection, sendTimeout: TimeSpan) {
        self.id = id
        self.owner = owner
        self.sendTimeout = sendTimeout
    }

    final var bufferedInput: Int { input.count }

    final var bufferedOutput: Int { output.count }

    final func wakeReader() { readable?.fire() }

    /// Told what its buffers take, whenever that changes.
    func holds(_ bytes: Int, after before: Int) { owner.streamBytes += bytes - before }

    private func recount() {
        let bytes = input.capacity + outputSize + (inputTrailers?.footprint ?? 0)
        if bytes != heldBytes { holds(bytes, after: exchange(&heldBytes, with: bytes)) }
    }

    // MARK: From the connection

    /// Subclasses take the first block as the head; this takes a later one as trailers.
    func receivedBlock(endsStream: Bool) {
        if let fault = endsStream ? block.trailerFault : .malformed("trailers must end the stream") { fail(fault) }
        if endsStream { receivedEnd(trailers: block.headers) }
        block = HeaderBlock()
    }

    final func received(_ bytes: UnsafeRawBufferPointer) {
        announcedInput? -= bytes.count
        if announcedInput ?? 0 < 0 { fail(.malformed("the body is longer than Content-Length")) }
        input.append(contentsOf: bytes)
        recount()
        wakeReader()
    }

    final func receivedEnd(trailers: Headers?) {
        if announcedInput ?? 0 > 0 { fail(.malformed("the body is shorter than Content-Length")) }
        hasReceivedEnd = true
        if let trailers {
            inputTrailers = trailers
            recount()
        }
        wakeReader()
    }

    /// From now on, reading the body throws.
    private func fail(_ fault: HTTPFault) {
        inputFault = inputFault ?? fault
        wakeReader()
    }

    final func takeOutgoing(limit: Int) -> (bytes: ByteSlice, isLast: Bool, trailers: Headers?)? {
        guard !output.isEmpty || outputEnd != nil else { return nil }
        let bytes = output.prefix(limit)
        output = output.dropFirst(limit)
        if output.isEmpty {
            // An empty slice keeps its buffer, and the stream may stay open for long.
            if outputEnd == nil || outputSize >= Connection.heldStep { output = .nothing }
            outputSize = 0
            recount()
        }
        if outputEnd == nil || !output.isEmpty { writable?.fire() }
        return (bytes, output.isEmpty && outputEnd != nil, outputEnd ?? nil)
    }

    final func sentEnd() {
        hasSentEnd = true
        writable?.fire()
    }

    func closed(code: UInt32) {
        closeCode = closeCode ?? code
        wakeReader()
        writable?.fire()
    }

    // MARK: Channel

    final func poll() throws -> BodyPart? {
        if let inputFault { throw inputFault }
        guard input.isEmpty else { return .data(takeInput()[...]) }
        guard hasReceivedEnd else { return nil }
        guard let trailers = inputTrailers.take() else { return .end(trailers: nil) }
        recount()
        return .end(trailers: trailers)
    }

    /// Takes what has arrived, and lets the sender send as much again.
    final func takeInput() -> Bytes {
        defer {
            input = []
            recount()
        }
        if closeCode == nil, !hasReceivedEnd {
            owner.frames.consumed(input.count, on: id)
            owner.scheduleSend()
        }
        // Whoever keeps it counts only its bytes, and it grew by doubling.
        return input.capacity - input.count > 8 << 10 ? input.withSpan { Bytes(copying: $0) } : input
    }

    final func awaitBody(until deadline: Deadline) async throws -> Bool {
        guard closeCode == nil else { throw SocketError.closed }
        let waiter = readable ?? Waiter(on: owner.connection.loop)
        readable = waiter
        return await waiter.wait(until: deadline)
    }

    final func write(_ bytes: ByteSlice) {
        guard closeCode == nil else { return }
        if output.isEmpty { output = bytes } else { output += bytes }
        outputSize += bytes.count
        recount()
    }

    final func end(trailers: Headers?) { outputEnd = .some(trailers) }

    final func flush() async throws {
        if closeCode == nil {
            owner.frames.resume(id)
            owner.scheduleSend()
        }
        while !hasSentEnd, !output.isEmpty || outputEnd != nil || closeCode != nil {
            guard closeCode == nil else { throw SocketError.closed }
            let waiter = writable ?? Waiter(on: owner.connection.loop)
            writable = waiter
            guard await waiter.wait(until: owner.connection.loop.now + sendTimeout) else { throw SocketError.timedOut }
        }
    }

    /// True if flow control lets the whole message go now.
    final func flushSoon() -> Bool {
        guard closeCode == nil, outputEnd != nil else { return false }
        owner.frames.resume(id)
        owner.produceFrames()
        return hasSentEnd
    }

    final func abort() { reset(code: .internalError) }

    /// Ends the stream if it is still open, and frees what it holds.
    final func finish(code: NGHTTP2.Code) {
        reset(code: code)
        output = .nothing
        outputSize = 0
        dropInput()
    }

    /// Frees what has arrived, for a stream that nobody will read.
    final func dropInput() {
        input = []
        inputTrailers = nil
        recount()
    }

    final func reset(code: NGHTTP2.Code) {
        guard closeCode == nil else { return }
        owner.frames.reset(id, code: code)
        owner.scheduleSend()
        owner.closed(id, code: code.rawValue)
    }
}
