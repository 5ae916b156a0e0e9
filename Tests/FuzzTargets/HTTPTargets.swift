import HTTP
import Net

extension FuzzTarget {
    private static let chunks: String = "3;x=y\r\nabc\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n"

    static func request(_ evidence: SeedEvidence) -> FuzzTarget {
        let seeds = [
            "GET /a?b=%2F HTTP/1.1\r\nHost: a\r\nDPoP: \(evidence.proof)\r\n\r\n\r\nGET http://b:81 HTTP/1.0\r\n\r\n",
            "PUT / HTTP/1.1\r\nHost: [::1]:2\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\nhello",
            "POST / HTTP/1.1\r\nHost: a\r\nTE: trailers\r\nConnection: x, close\r\nX: y\r\nTransfer-Encoding: chunked\r\n\r\n"
                + chunks,
            "GET /w HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nKeep-Alive: 1\r\n\r\n",
        ]
        return http("request", seeds, as: .requests)
    }

    static var response: FuzzTarget {
        let seeds = [
            "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok",
            "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n",
            "HTTP/1.1 200 OK\r\nConnection: x\r\nX: y\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks,
            "HTTP/1.1 204 No Content\r\n\r\nHTTP/1.0 200 OK\r\n\r\nuntil the connection closes",
        ]
        return http("response", seeds, as: .responses)
    }

    static var chunked: FuzzTarget { http("chunked", [chunks, "0\r\n\r\n", "1\r\na\r\n00;b\r\n\r\n"], as: .bodies) }

    /// However the input is cut, it means the same; and whoever is sent the messages reads what the gateway read.
    private static func http(_ name: String, _ seeds: [String], as kind: Transcript.Kind) -> FuzzTarget {
        FuzzTarget(name: name, seeds: seeds.map(\.bytes)) { bytes in
            let whole = Transcript(kind, reading: [bytes.slice])
            let cut = Transcript(kind, reading: bytes.inPieces)
            try require(cut.messages == whole.messages && cut.fault == whole.fault, "the cuts change the meaning")
            let relayed = Transcript(kind, reading: [whole.relayed.slice], limit: 4096)
            // A rewritten head or trailer may pass a limit that the original kept.
            try require(
                relayed.messages == whole.messages && relayed.fault == nil || relayed.fault == .headTooLarge,
                "the next hop reads something else")
            return whole.fault == nil && !whole.messages.isEmpty
        }
    }
}

/// The complete messages in some input, and the same written anew as the proxy writes them.
private struct Transcript {
    enum Kind { case requests, responses, bodies }

    struct Message: Equatable {
        var start: Bytes = []
        var fields: [String] = []
        var body: Bytes = []
    }

    private(set) var messages: [Message] = []
    private(set) var relayed: Bytes = []
    private(set) var fault: HTTPFault?
    private let kind: Kind
    private var parser: HeadParser
    private var input: ByteSlice = []
    private var open: (message: Message, decoder: BodyDecoder, writer: MessageWriter, written: OutputBuffer)?

    init(_ kind: Kind, reading pieces: [ByteSlice], limit: Int = 2048) {
        self.kind = kind
        parser = HeadParser(limit: limit)
        do {
            for (index, piece) in pieces.enumerated() {
                input += piece
                while try advance(isAtEnd: index == pieces.count - 1) {}
            }
        } catch { fault = error }
    }

    private mutating func advance(isAtEnd: Bool) throws(HTTPFault) -> Bool {
        guard case (var message, var decoder, var writer, let written)? = open.take() else { return try begin() }
        let part = try decoder.next(from: &input, isAtEnd: isAtEnd)
        if case .end(var trailers) = part {
            trailers?.removeHopByHop()
            writer.end(trailers: trailers, into: written)
            message.fields += Self.describe(trailers ?? Headers())
            messages = messages + [message]
            relayed = relayed + written.bytes
            return true
        }
        if case .data(let bytes) = part {
            message.body += bytes
            writer.write(bytes, into: written) { written.add(bytes: $0) }
        }
        open = (message, decoder, writer, written)
        return part != nil
    }

    private mutating func begin() throws(HTTPFault) -> Bool {
        let written = OutputBuffer()
        switch kind {
        case .requests:
            guard var head = try parser.request(from: &input) else { return false }
            if head.headers.count("host") == 0 { head.headers.add("Host", "upstream") }
            head.headers.removeHopByHop()
            let start = "\(head.method) \(head.isWebSocket) ".bytes + head.target
            let writer = MessageWriter(head, into: written)
            open = (Message(start: start, fields: Self.describe(head.headers)), .body(of: head), writer, written)
        case .responses:
            guard var head = try parser.response(from: &input, answering: "GET") else { return false }
            let decoder = BodyDecoder.body(of: head)
            head.headers.removeHopByHop()
            let writer = MessageWriter(head, mayChunk: true, connection: nil, into: written)
            open = (
                Message(start: "\(head.status)".bytes, fields: Self.describe(head.headers)), decoder, writer, written
            )
        case .bodies:
            let writer = MessageWriter(ResponseHead(status: 200), mayChunk: true, connection: nil, into: written)
            open = (Message(), .chunked, writer, OutputBuffer())
        }
        return true
    }

    private static func describe(_ headers: Headers) -> [String] { headers.pairs.map { $0.name + ":" + $0.value } }
}
