import Net
import Primitives

/// What both ends of an HTTP/1.1 connection do with bodies.
class HTTP1Channel: Channel {
    final let connection: Connection
    /// The connection's. Reaching it through that would cost reference counting at each use.
    final let output: OutputBuffer
    final var decoder: BodyDecoder = .sized(0)
    /// Nil until a message is begun.
    final var writer: MessageWriter?
    /// How long the peer may refuse to take bytes.
    final var sendTimeout: TimeSpan

    init(_ connection: Connection, sendTimeout: TimeSpan) {
        self.connection = connection
        output = connection.output
        self.sendTimeout = sendTimeout
    }

    final func poll() throws -> BodyPart? {
        let isAtEnd = decoder.endsWithConnection && connection.hasEndedCleanly
        defer { connection.settleInput() }
        return try decoder.next(from: &connection.input, isAtEnd: isAtEnd)
    }

    final func awaitBody(until deadline: Deadline) async throws -> Bool {
        try await connection.awaitInput(until: deadline, settling: true)
    }

    final func write(_ bytes: ByteSlice) { writer?.write(bytes, into: output) { connection.write($0) } }

    final func end(trailers: Headers?) {
        writer?.end(trailers: trailers, into: output)
        if writer?.endsWithConnection == true { connection.shutDown() }
    }

    final func flush() async throws { try await connection.flush(sendTimeout: sendTimeout) }
    final func flushSoon() -> Bool { connection.sendSoon() }

    func abort() {
        connection.send()
        connection.close(reset: writer?.endsWithConnection == true && writer?.hasEnded == false)
    }
}
