import Net
import Primitives

/// Writes one HTTP/1.1 message anew. Nothing that a peer sent is relayed raw.
package struct MessageWriter {
    private enum Framing {
        case sized(remaining: Int)
        case chunked
        case untilClose
    }

    private var framing: Framing
    private(set) var hasEnded: Bool = false

    package init(_ head: borrowing RequestHead, into out: OutputBuffer) {
        out.add(text: head.method)
        out.add(" ")
        out.add(bytes: head.target)
        out.add(" HTTP/1.1\r\n")
        framing = !head.hasBody ? .sized(remaining: 0) : head.contentLength.map(Framing.sized) ?? .chunked
        if head.isWebSocket { out.add("Connection: Upgrade\r\nUpgrade: websocket\r\n") }
        if head.headers.count(.te) > 0 { out.add("Connection: TE\r\n") }
        finishHead(head.headers, length: head.contentLength, into: out)
    }

    /// `connection` is the value for the `Connection` header, if one is needed.
    package init(_ head: borrowing ResponseHead, mayChunk: Bool, connection: StaticString?, into out: OutputBuffer) {
        if head.status == 200, head.reason == nil {
            out.add("HTTP/1.1 200 OK\r\n")
        } else {
            out.add("HTTP/1.1 ")
            out.add(decimal: head.status)
            out.add(" ")
            if let reason = head.reason { out.add(bytes: reason) } else { out.add(Self.reason(for: head.status)) }
            out.endLine()
        }
        if head.status == 101 {
            framing = .untilClose
            out.add("Connection: Upgrade\r\nUpgrade: websocket\r\n")
        } else if head.hasBody {
            framing = head.contentLength.map(Framing.sized) ?? (mayChunk ? .chunked : .untilClose)
        } else {
            framing = .sized(remaining: 0)
        }
        if let connection {
            out.add("Connection: ")
            out.add(connection)
            out.endLine()
        }
        finishHead(head.headers, length: head.status < 200 || head.status == 204 ? nil : head.contentLength, into: out)
    }

    /// For the bytes of a WebSocket, which have no framing.
    init() { framing = .untilClose }

    var endsWithConnection: Bool { if case .untilClose = framing { true } else { false } }

    /// Whether the peer has been given the whole message, and can tell.
    var isComplete: Bool {
        switch framing {
        case .sized(let remaining): remaining == 0
        case .chunked: hasEnded
        case .untilClose: false
        }
    }

    private func finishHead(_ headers: Headers, length: Int?, into out: OutputBuffer) {
        headers.writeLines(into: out)
        if case .chunked = framing {
            out.add("Transfer-Encoding: chunked\r\n")
        } else if let length {
            out.add("Content-Length: ")
            out.add(decimal: length)
            out.endLine()
        }
        out.endLine()
    }

    /// `pass` puts the body's own bytes after what `out` holds.
    package mutating func write(_ bytes: ByteSlice, into out: OutputBuffer, pass: (ByteSlice) -> Void) {
        guard !bytes.isEmpty, !hasEnded else { return }
        switch framing {
        case .sized(let remaining):
            // Never more than was announced: the excess would be read as another message.
            pass(bytes.prefix(remaining))
            framing = .sized(remaining: max(0, remaining - bytes.count))
        case .chunked:
            out.add(text: String(bytes.count, radix: 16))
            out.endLine()
            pass(bytes)
            out.endLine()
        case .untilClose:
            pass(bytes)
        }
    }

    package mutating func end(trailers: Headers?, into out: OutputBuffer) {
        defer { hasEnded = true }
        guard case .chunked = framing, !hasEnded else { return }
        out.add("0\r\n")
        trailers?.writeLines(into: out)
        out.endLine()
    }

    private static func reason(for status: Int) -> StaticString {
        switch status {
        case 100: "Continue"
        case 204: "No Content"
        case 400: "Bad Request"
        case 403: "Forbidden"
        case 404: "Not Found"
        case 429: "Too Many Requests"
        case 502: "Bad Gateway"
        case 503: "Service Unavailable"
        default: ""
        }
    }
}
