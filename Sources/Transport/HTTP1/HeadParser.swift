import Primitives

/// Reads HTTP/1.1 heads strictly: CRLF only, no folding, one way to tell the body's length.
/// The result does not depend on how the input was split.
package struct HeadParser {
    private let limit: Int
    /// How much of the input is known to hold no end of head.
    private var searched: Int = 0

    package init(limit: Int) { self.limit = limit }

    /// Takes a request head from the front of `input`; nil until all of it is there.
    package mutating func request(from input: inout ByteSlice) throws(HTTPFault) -> RequestHead? {
        guard let block = try block(from: &input) else { return nil }
        // Some clients send a spare CRLF after a body.
        let line = block[(block[0] == 13 ? 2 : 0)...].prefix { $0 != 13 }
        let method = line.prefix(while: \.isTokenByte)
        let version = line.suffix(9)
        guard (1...32).contains(method.count), line.count > method.count + 10, line[method.endIndex].is(" "),
            version.dropLast().elementsEqual(" HTTP/1.".utf8), let minor = version.last, minor.is("1") || minor.is("0")
        else { throw .malformed("the request line is not METHOD TARGET HTTP/1.1") }
        var head = RequestHead(
            method: method.text, target: line[method.endIndex + 1..<version.startIndex],
            headers: try Self.headers(in: block, after: line.endIndex))
        head.isHTTP10 = minor.is("0")
        try head.settleTarget()
        let isChunked = try Self.isChunked(head.headers, isHTTP10: head.isHTTP10)
        head.contentLength = try head.headers.contentLength()
        head.hasBody = isChunked || head.contentLength ?? 0 > 0
        head.isWebSocket =
            head.headers.lists(.upgrade, "websocket") && head.headers.lists(.connection, "upgrade")
            && head.method == "GET" && !head.hasBody && !head.isHTTP10
        return head
    }

    /// Takes a response head from the front of `input`, and says how its body is framed.
    package mutating func response(
        from input: inout ByteSlice, answering method: String
    ) throws(HTTPFault) -> (head: ResponseHead, body: BodyDecoder)? {
        guard let block = try block(from: &input) else { return nil }
        let line = block.prefix { $0 != 13 }
        guard line.count >= 12, line.starts(with: "HTTP/1.".utf8), line[7].is("1") || line[7].is("0"), line[8].is(" "),
            let status = line[9..<12].decimal, status >= 100, line.count == 12 || line[12].is(" "), line.isFieldValue
        else { throw .malformed("the status line is not HTTP/1.1 STATUS") }
        var head = ResponseHead(status: status, headers: try Self.headers(in: block, after: line.endIndex))
        (head.reason, head.isHTTP10) = (line.dropFirst(13), line[7].is("0"))
        let isChunked = try Self.isChunked(head.headers, isHTTP10: head.isHTTP10)
        head.contentLength = try head.headers.contentLength()
        head.hasBody = head.allowsBody(answering: method) && head.contentLength != 0
        let body: BodyDecoder =
            !head.hasBody ? .sized(0) : isChunked ? .chunked : head.contentLength.map(BodyDecoder.sized) ?? .untilClose
        return (head, body)
    }

    /// Takes trailer fields from `input`, which starts at the CRLF that ends the last chunk's line.
    mutating func trailers(from input: inout ByteSlice) throws(HTTPFault) -> Headers? {
        guard let block = try block(from: &input) else { return nil }
        return try Self.headers(in: block, after: 0)
    }

    /// Everything up to and including the first empty line.
    private mutating func block(from input: inout ByteSlice) throws(HTTPFault) -> Bytes? {
        let (start, stop) = (input.startIndex, input.startIndex + min(input.count, limit))
        var from = min(start + searched, stop)
        while let feed = input[from..<stop].indexOf(10) {
            guard feed > start, input[feed - 1] == 13 else { throw .malformed("a line ends without CR") }
            if feed >= start + 3, input[feed - 2] == 10 {
                defer { (input, searched) = (input[(feed + 1)...], 0) }
                return Bytes(input[...feed])
            }
            from = feed + 1
        }
        guard input.count < limit else { throw .headTooLarge }
        searched = input.count
        return nil
    }

    /// `block` ends with an empty line, so no scan here can pass its end.
    private static func headers(in block: Bytes, after lineEnd: Int) throws(HTTPFault) -> Headers {
        guard block[lineEnd + 1] == 10 else { throw .malformed("a line holds a bare CR") }
        var fields: [Headers.Field] = []
        fields.reserveCapacity(16)
        let fault: HTTPFault? = block.withSpan { bytes in
            var start = lineEnd + 2
            while start < bytes.count - 2 {
                guard fields.count < Headers.maximumCount else { return .headTooLarge }
                var colon = start
                while bytes[colon].isTokenByte { colon += 1 }
                guard colon > start, bytes[colon].is(":") else { return .malformed("a header line is not NAME: VALUE") }
                let lineEnd = bytes.endOfFieldValue(from: colon)
                guard bytes[lineEnd] == 13, bytes[lineEnd + 1] == 10 else {
                    return .malformed("a header value holds a control character")
                }
                var (first, end) = (colon + 1, lineEnd)
                while first < end, bytes[first].isBlank { first += 1 }
                while first < end, bytes[end - 1].isBlank { end -= 1 }
                fields.append(
                    Headers.Field(name: start..<colon, value: first..<end, kind: .init(bytes, name: start..<colon)))
                start = lineEnd + 2
            }
            return nil
        }
        if let fault { throw fault }
        return Headers(storage: block, fields: fields)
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
        guard let value = first(.contentLength) else { return nil }
        guard count(.contentLength) == 1, let length = value.decimal else {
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
        if target.first?.is("/") != true, target.allSatisfy({ $0 < 0x80 }), let absolute = WebAddress(target.text) {
            headers.remove("host")
            headers.add("Host", absolute.authority)
            target = absolute.target.hasPrefix("/") ? absolute.target.slice : ("/" + absolute.target).slice
        }
        guard target.isOriginForm, method != "CONNECT" else { throw .malformed("the target is not a path and query") }
        let isHostByte = { (byte: UInt8) in byte.isLetter || byte.isDigit || ".-:_[]".utf8.contains(byte) }
        guard host.allSatisfy(isHostByte) else { throw .malformed("Host is not a host name") }
    }
}
