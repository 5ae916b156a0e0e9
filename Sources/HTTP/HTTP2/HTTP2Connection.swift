import Net
import Primitives

/// Moves frames between a connection and its streams. Subclasses say what a stream is for.
class HTTP2Connection: NGHTTP2Delegate {
    /// Frames are made only while less than this waits for the socket.
    private static let outputLimit: Int = 64 << 10
    /// A peer that resets more streams than this in ten seconds is making the server work for nothing.
    static let maximumResets: Int = 1000
    static let maximumContinuations: Int = 64

    final let connection: Connection
    final let maximumHeadSize: Int
    final var streams: [Int32: HTTP2Stream] = [:]
    /// The memory that the streams hold for the peer.
    final var streamBytes: Int = 0
    final let frames: NGHTTP2

    private let maximumStreams: Int?
    private var isSendScheduled: Bool = false
    private var resets: (count: Int, since: Deadline) = (0, .longAgo)
    private var continuations: Int = 0
    private var decodedSize: Int = 0
    private var previousSize: Int = 0
    /// The stream whose header block is arriving; blocks never interleave.
    final var receiver: HTTP2Stream?

    /// `maximumStreams` is nil for a client.
    init(_ connection: Connection, maximumStreams: Int?, maximumHeadSize: Int) {
        self.connection = connection
        self.maximumStreams = maximumStreams
        self.maximumHeadSize = maximumHeadSize
        frames = NGHTTP2(
            isServer: maximumStreams != nil, maximumStreams: maximumStreams ?? 0, maximumHeadSize: maximumHeadSize)
        frames.delegate = self
    }

    /// When the connection will have been idle for too long, or, while it is busy, when to ask again.
    var idleDeadline: Deadline { .never }

    /// Asked once for each piece of input: whether it must wait before it is parsed.
    func holdsBackInput() -> Bool { false }
    func waitToRead() async {}

    /// Called after each read. Gives the time at which to be called again, should nothing arrive.
    func checkProgress() -> Deadline { .never }

    /// The connection is about to end through the peer's fault.
    func failed(_ fault: ConnectionFault) {}

    func sentError(on stream: Int32, code: UInt32) {}

    /// Reads until the connection ends, and then fails whatever is unfinished.
    final func run() async {
        connection.onDrain = { [self] in scheduleSend() }
        var isSound = true
        while frames.isAlive, connection.loop.now < idleDeadline, !connection.isClosed {
            if !connection.input.isEmpty, holdsBackInput() { await waitToRead() }
            if let fault = frames.receive(connection.input) {
                failed(fault)
                isSound = false
                break
            }
            connection.input = .nothing
            if frames.hasOutput || !frames.isAlive { scheduleSend() }
            let deadline = min(checkProgress(), idleDeadline)
            reportHeld()
            if (try? await connection.awaitInput(until: deadline)) == nil { break }
        }
        // After a fatal error nghttp2 allows no call but freeing it.
        if isSound {
            frames.terminate(code: .none)
            send()
        }
        isOver = true
        receiver = nil
        for id in streams.keys { closed(id, code: NGHTTP2.Code.cancel.rawValue) }
        await connection.closeGracefully()
    }

    final private(set) var isOver: Bool = false

    /// Frames of all streams leave in one write at the end of the loop's turn.
    final func scheduleSend() {
        guard !isSendScheduled, !isOver else { return }
        isSendScheduled = true
        connection.loop.atEndOfTurn { [self] in
            isSendScheduled = false
            guard !isOver else { return }
            send()
            reportHeld()
            if !frames.isAlive, connection.queuedBytes == 0 { connection.interrupt() }
        }
    }

    /// Makes the frames that are ready now, to leave at the end of the turn. Never call it from one of nghttp2's callbacks.
    final func produceFrames() {
        guard !isOver else { return }
        while connection.queuedBytes == 0, connection.output.count < Self.outputLimit,
            frames.produce(into: connection.output)
        {}
        if !connection.sendSoon() || frames.hasOutput || !frames.isAlive { scheduleSend() }
    }

    final func reportHeld() {
        guard !isOver else { return }
        // A block's buffer grows by halves.
        let arriving = receiver == nil ? 0 : decodedSize * 3 / 2
        connection.heldByProtocol = streamBytes + arriving + frames.heldBytes
        connection.reportHeld()
    }

    private func send() {
        var hasMore = true
        while hasMore, connection.queuedBytes < Self.outputLimit {
            while hasMore, connection.output.count < Self.outputLimit {
                hasMore = frames.produce(into: connection.output)
            }
            connection.send()
        }
    }

    final func frameBegan(_ type: NGHTTP2.FrameType) -> Bool {
        continuations = type == .continuation ? continuations + 1 : 0
        if type == .headers {
            previousSize = decodedSize
            decodedSize = 0
        }
        if type == .reset, maximumStreams != nil { countReset() }
        return continuations <= Self.maximumContinuations
    }

    final func countReset() {
        let now = connection.loop.now
        resets = now - resets.since > .seconds(10) ? (1, now) : (resets.count + 1, resets.since)
        guard resets.count > Self.maximumResets else { return }
        failed(.http2Resets)
        frames.terminate(code: .enhanceYourCalm)
    }

    func headersBegan(on stream: Int32) {
        receiver = streams[stream]
        // A peer's heads are much alike.
        if previousSize > 512 { receiver?.block.expectedSize = min(previousSize, 2048) }
    }

    /// A head that is too large gets a refusal. One that HPACK has blown up far beyond that is not worth reading.
    final func header(name: Span<UInt8>, value: Span<UInt8>) -> Bool {
        decodedSize += name.count + value.count + 4
        receiver?.block.add(name: name, value: value, limit: maximumHeadSize)
        return decodedSize <= maximumHeadSize * 4
    }

    final func headersEnded(on stream: Int32, endsStream: Bool) {
        receiver = nil
        streams[stream]?.receivedBlock(endsStream: endsStream)
    }
    final func data(_ bytes: UnsafeRawBufferPointer, on stream: Int32) { streams[stream]?.received(bytes) }
    final func dataEnded(on stream: Int32) { streams[stream]?.receivedEnd(trailers: nil) }
    final func sentEnd(on stream: Int32) { streams[stream]?.sentEnd() }
    final func closed(_ stream: Int32, code: UInt32) { streams.removeValue(forKey: stream)?.closed(code: code) }

    final func outgoing(on stream: Int32, limit: Int) -> (bytes: ByteSlice, isLast: Bool, trailers: Headers?)? {
        streams[stream]?.takeOutgoing(limit: limit)
    }
}
