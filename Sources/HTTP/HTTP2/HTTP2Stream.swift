import Net
import Primitives

/// What both ends of an HTTP/2 stream do with bodies.
class HTTP2Stream: Channel {
    final let owner: HTTP2Connection
    final var id: Int32
    final var block: HeaderBlock = HeaderBlock()
    /// How long the peer may refuse to take bytes.
    final var patience: TimeSpan
    final private(set) var hasReceivedEnd: Bool = false
    final private(set) var hasSentEnd: Bool = false
    /// The code with which the stream closed; nil while it is open.
    final private(set) var closeCode: UInt32?

    /// Made at the first wait, which most streams never have to read.
    private var readable: Waiter?
    private let writable: Waiter
    private var input: Bytes = []
    private var inputTrailers: Headers?
    private var output: ByteSlice = .nothing
    private var outputEnd: Headers??

    init(id: Int32, of owner: HTTP2Connection, patience: TimeSpan) {
        self.id = id
        self.owner = owner
        self.patience = patience
        writable = Waiter(on: owner.connection.loop)
    }

    final var bufferedInput: Int { input.count }

    final func wakeReader() { readable?.fire() }

    // MARK: From the connection

    /// Subclasses take the first block as the head; this takes a later one as trailers.
    func receivedBlock(endsStream: Bool) {
        guard !block.isTooLarge else { return abort() }
        receivedEnd(trailers: block.headers)
    }

    final func received(_ bytes: UnsafeRawBufferPointer) {
        input.append(contentsOf: bytes)
        wakeReader()
    }

    final func receivedEnd(trailers: Headers?) {
        hasReceivedEnd = true
        inputTrailers = trailers
        wakeReader()
    }

    final func takeOutgoing(limit: Int) -> (bytes: ByteSlice, isLast: Bool, trailers: Headers?)? {
        guard !output.isEmpty || outputEnd != nil else { return nil }
        let bytes = output.prefix(limit)
        output = output.dropFirst(limit)
        if outputEnd == nil || !output.isEmpty { writable.fire() }
        return (bytes, output.isEmpty && outputEnd != nil, outputEnd ?? nil)
    }

    final func sentEnd() {
        hasSentEnd = true
        writable.fire()
    }

    func closed(code: UInt32) {
        closeCode = closeCode ?? code
        wakeReader()
        writable.fire()
    }

    // MARK: Channel

    final func poll() throws -> BodyPart? {
        guard !input.isEmpty else { return hasReceivedEnd ? .end(trailers: inputTrailers.take()) : nil }
        defer { input = [] }
        if closeCode == nil, !hasReceivedEnd {
            owner.frames.consumed(input.count, on: id)
            owner.scheduleSend()
        }
        return .data(input[...])
    }

    final func awaitBody(until deadline: Deadline) async throws -> Bool {
        guard closeCode == nil else { throw SocketError.closed }
        let waiter = readable ?? Waiter(on: owner.connection.loop)
        readable = waiter
        return await waiter.wait(until: deadline)
    }

    final func write(_ bytes: ByteSlice) {
        if output.isEmpty { output = bytes } else { output += bytes }
    }

    final func end(trailers: Headers?) { outputEnd = .some(trailers) }

    final func flush() async throws {
        if closeCode == nil {
            owner.frames.resume(id)
            owner.scheduleSend()
        }
        while !hasSentEnd, !output.isEmpty || outputEnd != nil || closeCode != nil {
            guard closeCode == nil else { throw SocketError.closed }
            guard await writable.wait(until: owner.connection.loop.now + patience) else { throw SocketError.timedOut }
        }
    }

    /// Flow control decides when frames may leave.
    final func flushSoon() -> Bool { false }

    final func abort() { reset(code: .internalError) }

    final func reset(code: NGHTTP2.Code) {
        guard closeCode == nil else { return }
        owner.frames.reset(id, code: code)
        owner.scheduleSend()
        owner.closed(id, code: code.rawValue)
    }
}
