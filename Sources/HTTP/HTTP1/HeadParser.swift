import Primitives

/// Reads HTTP/1.1 heads strictly: CRLF only, no folding, one way to tell the body's length.
/// The result does not depend on how the input was split.
package struct HeadParser {
    /// Everything up to and including the first empty line, at the front of `buffer`.
    private struct Block {
        let buffer: Bytes
        let length: Int

        func withSpan<Value>(_ body: (Span<UInt8>) -> Value) -> Value {
            buffer.withSpan { body($0.extracting(first: length)) }
        }
    }

    private static let shortBody: Int = 1024

    private let limit: Int
    /// How much of the input is known to hold no end of head.
    private var searched: Int = 0

    package init(limit: Int) { self.limit = limit }

    /// Takes a request head from the front of `input`; nil until all of it is there. A refused head stays in `input`.
    package mutating func request(from input: inout ByteSlice) throws(HTTPFault) -> RequestHead? {
        guard let block = try block(from: &input) else { return nil }
        do { return try Self.request(in: block) } catch {
            input = block.buffer[..<block.length] + input
            throw error
        }
    }

    @inline(__always) private static func request(in block: Block) throws(HTTPFault) -> RequestHead {
        guard let line = block.withSpan({ RequestLine($0) }) else {
            throw .malformed("the request line is not METHOD TARGET HTTP/1.1")
        }
        var head = RequestHead(
            method: line.method, target: block.buffer[line.target],
            headers: try Self.headers(in: block, after: line.end))
        head.isHTTP10 = line.isHTTP10
        try head.settleTarget()
        let isChunked = try Self.isChunked(head.headers, isHTTP10: head.isHTTP10)
        head.contentLength = try head.headers.contentLength()
        head.hasBody = isChunked || head.contentLength ?? 0 > 0
        head.isWebSocket =
            head.headers.lists(.upgrade, "websocket") && head.headers.lists(.connection, "upgrade")
            && head.method == "GET" && !head.hasBody && !head.isHTTP10
        return consume head
    }

    /// Takes a response head from the front of `input`; nil until all of it is there.
    package mutating func response(from input: inout ByteSlice, answering method: String) throws(HTTPFault)
        -> ResponseHead?
    {
        guard let block = try block(from: &input) else { return nil }
        guard let line = block.withSpan({ StatusLine($0) }) else {
            throw .malformed("the status line is not HTTP/1.1 STATUS")
        }
        let headers = try Self.headers(in: block, after: line.reason.upperBound)
        _ = try Self.isChunked(headers, isHTTP10: line.isHTTP10)
        let length = try headers.contentLength()
        return ResponseHead(
            status: line.status, reason: line.isPlainOK ? nil : block.buffer[line.reason], headers: headers,
            contentLength: length,
            hasBody: ResponseHead.allowsBody(status: line.status, answering: method) && length != 0,
            isHTTP10: line.isHTTP10)
    }

    /// Takes trailer fields from `input`, which starts at the CRLF that ends the last chunk's line.
    mutating func trailers(from input: inout ByteSlice) throws(HTTPFault) -> Headers? {
        guard let block = try block(from: &input) else { return nil }
        return try Self.headers(in: block, after: 0)
    }

    private mutating func block(from input: inout ByteSlice) throws(HTTPFault) -> Block? {
        let found: (feed: Int, isSound: Bool)? = input.withSpan { [searched, limit] bytes in
            let stop = min(bytes.count, limit)
            var from = min(searched, stop)
            while let feed = bytes.index(of: 10, in: from..<stop) {
                guard feed > 0, bytes[feed - 1] == 13 else { return (feed, false) }
                if feed >= 3, bytes[feed - 2] == 10 { return (feed, true) }
                from = feed + 1
            }
            return nil
        }
        if let found {
            guard found.isSound else { throw .malformed("a line ends without CR") }
            searched = 0
            let length = found.feed + 1
            defer { input.removeFirst(length) }
            // A head that arrived alone, or with a short body, keeps its buffer.
            let isAlone = input.startIndex == 0 && input.count - length <= Self.shortBody
            return Block(buffer: Bytes(isAlone ? input : input.prefix(length)), length: length)
        }
        guard input.count < limit else { throw .headTooLarge }
        searched = input.count
        return nil
    }

    /// `block` ends with an empty line, so no scan here can pass its end.
    private static func headers(in block: Block, after lineEnd: Int) throws(HTTPFault) -> Headers {
        guard block.buffer[lineEnd + 1] == 10 else { throw .malformed("a line holds a bare CR") }
        var fields: [Headers.Field] = []
        fields.reserveCapacity(12)
        let fault: HTTPFault? = block.withSpan { bytes in
            var start = lineEnd + 2
            while start < bytes.count - 2 {
                guard fields.count < Headers.maximumCount else { return .headTooLarge }
                let colon = bytes.endOfToken(from: start)
                guard colon > start, bytes[colon].is(":") else { return .malformed("a header line is not NAME: VALUE") }
                let lineEnd = bytes.endOfFieldValue(from: colon)
                guard bytes[lineEnd] == 13, bytes[lineEnd + 1] == 10 else {
                    return .malformed("a header value holds a control character")
                }
                let value = bytes.withoutBlanks(colon + 1..<lineEnd)
                fields.append(
                    Headers.Field(name: start..<colon, value: value, kind: .init(bytes, name: start..<colon)))
                start = lineEnd + 2
            }
            return nil
        }
        if let fault { throw fault }
        return Headers(storage: block.buffer, length: block.length, fields: fields)
    }

    private static func isChunked(_ headers: Headers, isHTTP10: Bool) throws(HTTPFault) -> Bool {
        guard let coding = headers.first(.transferEncoding) else { return false }
        guard coding.equalsIgnoringCase("chunked"), headers.count(.transferEncoding) == 1,
            headers.count(.contentLength) == 0, !isHTTP10
        else { throw .malformed("Transfer-Encoding must be chunked alone, without Content-Length") }
        return true
    }
}

extension Headers {
    func contentLength() throws(HTTPFault) -> Int? {
        guard let field = field(.contentLength) else { return nil }
        guard count(.contentLength) == 1, let length = number(in: field) else {
            throw .malformed("Content-Length must be one number")
        }
        return length
    }
}

extension RequestHead {
    /// Leaves the request with a path for its target and at most one well-formed host.
    mutating func settleTarget() throws(HTTPFault) {
        let hosts = headers.count(.host)
        guard hosts == 1 || hosts == 0 && isHTTP10 else { throw .malformed("a request needs exactly one Host") }
        if target.first?.is("/") != true, target.allSatisfy({ $0 < 0x80 }), let absolute = HTTPURL(target.text) {
            headers.remove("host")
            headers.add("Host", absolute.authority)
            target = absolute.target.hasPrefix("/") ? absolute.target.slice : ("/" + absolute.target).slice
        }
        guard target.isOriginForm, method != "CONNECT" else { throw .malformed("the target is not a path and query") }
        guard headers.field(.host).map({ headers.value(of: $0, isAll: \.isHostByte) }) ?? true else {
            throw .malformed("Host is not a host name")
        }
    }
}
