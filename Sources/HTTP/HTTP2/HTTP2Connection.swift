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
    final private(set) lazy var frames: NGHTTP2 = NGHTTP2(
        delegate: self, isServer: maximumStreams != nil, maximumStreams: maximumStreams ?? 0,
        maximumHeadSize: maximumHeadSize)

    private let maximumStreams: Int?
    private var isSendScheduled: Bool = false
    private var resets: (count: Int, since: Deadline) = (0, .longAgo)
    private var continuations: Int = 0
    private var decodedSize: Int = 0
    /// The stream whose header block is arriving; blocks never interleave.
    private var receiver: HTTP2Stream?

    /// `maximumStreams` is nil for a client.
    init(_ connection: Connection, maximumStreams: Int?, maximumHeadSize: Int) {
        self.connection = connection
        self.maximumStreams = maximumStreams
        self.maximumHeadSize = maximumHeadSize
    }

    /// When the connection will have been idle for too long, or, while it is busy, when to ask again.
    var idleDeadline: Deadline { .never }

    /// Reads until the connection ends, and then fails whatever is unfinished.
    final func run() async {
        connection.onDrain = { [self] in scheduleSend() }
        var isSound = true
        while isSound, frames.isAlive, connection.loop.now < idleDeadline {
            isSound = frames.receive(connection.input)
            connection.input.removeFirst(connection.input.count)
            scheduleSend()
            if isSound, (try? await connection.awaitInput(until: idleDeadline)) == nil { break }
        }
        // After a fatal error nghttp2 allows no call but freeing it.
        if isSound {
            frames.terminate(code: .none)
            send()
        }
        isOver = true
        receiver = nil
        for id in streams.keys { closed(id, code: NGHTTP2.Code.cancel.rawValue) }
        await connection.closeGently()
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
            if !frames.isAlive, connection.queuedBytes == 0 { connection.interrupt() }
        }
    }

    private func send() {
        var hasMore = true
        while hasMore, connection.queuedBytes < Self.outputLimit {
            while hasMore, connection.output.count < Self.outputLimit {
                hasMore = frames.produce(into: &connection.output)
            }
            connection.send()
        }
    }

    final func frameBegan(_ type: NGHTTP2.FrameType) -> Bool {
        continuations = type == .continuation ? continuations + 1 : 0
        if type == .headers { decodedSize = 0 }
        if type == .reset, maximumStreams != nil {
            let now = connection.loop.now
            resets = now - resets.since > .seconds(10) ? (1, now) : (resets.count + 1, resets.since)
            if resets.count > Self.maximumResets { frames.terminate(code: .enhanceYourCalm) }
        }
        return continuations <= Self.maximumContinuations
    }

    func headersBegan(on stream: Int32) { receiver = streams[stream] }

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
