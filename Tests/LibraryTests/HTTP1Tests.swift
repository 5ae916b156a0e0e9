import TestSupport
import Testing

struct HTTP1Tests {
    /// Feeds the pieces one by one, and describes every message or the fault.
    private func read(_ pieces: [ByteSlice], asResponse: Bool = false) -> String {
        var input = ByteSlice()
        var parser = HeadParser(limit: 256)
        var decoder = BodyDecoder?.none
        var told = ""
        do {
            for piece in pieces {
                input += piece
                while true {
                    if decoder == nil, asResponse,
                        let head = try parser.response(from: &input, answering: "GET")
                    {
                        told = told + "\(head.status) \(head.headers.pairs) "
                        decoder = .body(of: head)
                    } else if decoder == nil, !asResponse, let head = try parser.request(from: &input) {
                        told += "\(head.method) \(head.target.text) \(head.headers.pairs) "
                        decoder = .body(of: head)
                    }
                    guard let part = try decoder?.next(from: &input, isAtEnd: false) else { break }
                    switch part {
                    case .data(let bytes): told += bytes.hex
                    case .end(let trailers):
                        told = told + " \(trailers?.pairs ?? []) end\n"
                        decoder = nil
                    }
                }
            }
        } catch { told += "FAULT \(error)" }
        return told
    }

    static let chunked = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    static let sound = [
        "GET /a?b=%2F HTTP/1.1\r\nHost: a\r\nX:  y z \r\nE:\r\n\r\n\r\nGET http://b:81 HTTP/1.0\r\n\r\n",
        "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 5\r\n\r\nhelloGET / HTTP/1.1\r\nHost: a\r\n\r\n",
        chunked + "3;x=y\r\nabc\r\nA\r\n0123456789\r\n0\r\nT: v\r\n\r\n", chunked + "0\r\n\r\n",
    ]
    static let broken =
        [
            "Content-Length: 1\r\nTransfer-Encoding: chunked", "Content-Length: 1\r\nContent-Length: 1",
            "Content-Length: +1", "Content-Length: 1, 1",
            "Content-Length: 99999999999999999999", "Transfer-Encoding: gzip, chunked",
            "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
            "Transfer-Encoding : chunked", "A: b\r\n c", "A: b\nC: d", "A: b\rC: d", "A: \0", ": b", "Host: b",
            "A: " + String(repeating: "x", count: 256),
        ].map { "POST / HTTP/1.1\r\nHost: a\r\n\($0)\r\n\r\n" }
        + [
            "GET /a b HTTP/1.1", "GET  / HTTP/1.1", "GET /#a HTTP/1.1", "GET / HTTP/1.2", "GET * HTTP/1.1",
            "CONNECT / HTTP/1.1", "GET /\ra HTTP/1.1", "\r\n", "",
        ]
        .map { $0 + "\r\nHost: a\r\n\r\n" }
        + [
            "GET / HTTP/1.1\r\n\r\n", "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n",
            "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        ]
        + [
            "3\nabc\r\n", "3\r\nabcd\r\n", "0x3\r\nabc\r\n", "-1\r\n", "3 \r\nabc\r\n", "\r\n", "\n",
            "ffffffffffffffff\r\n", "1;a\rb\r\n", "0\r\nbad\r\n\r\n",
        ].map { chunked + $0 }

    @Test(arguments: sound + broken) func everySplitGivesTheSameResult(text: String) {
        let bytes = text.bytes
        let whole = read([bytes[...]])
        #expect(Self.sound.contains(text) ? whole.hasSuffix("end\n") : whole.contains("FAULT"), "\(whole)")
        #expect(read(bytes.map { [$0] }) == whole)
        #expect(bytes.indices.allSatisfy { read([bytes[..<$0], bytes[$0...]]) == whole })
    }

    @Test(arguments: [
        ("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\r\nContent-Length: 2\r\n\r\nok", true),
        ("HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", true),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n", true),
        ("HTTP/1.1 20 OK\r\n\r\n", false), ("ICY 200 OK\r\n\r\n", false),
        ("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", false),
    ])
    func everySplitOfAReplyGivesTheSameResult(text: String, isSound: Bool) {
        let bytes = text.bytes
        let whole = read([text.slice], asResponse: true)
        #expect(isSound ? whole.hasSuffix("end\n") : whole.contains("FAULT"))
        #expect(bytes.indices.allSatisfy { read([bytes[..<$0], bytes[$0...]], asResponse: true) == whole })
    }

    @Test func aControlByteIsFoundAtEveryPlaceInALongValue() {
        for byte in UInt8.min...UInt8.max {
            for place in 0..<40 {
                var value = Bytes(repeating: 0xe9, count: 40)
                value[place] = byte
                let isRefused = read(["GET / HTTP/1.1\r\nHost: a\r\nX: x".slice + value + "x\r\n\r\n".utf8]).contains(
                    "FAULT")
                #expect(isRefused == (byte == 0x7f || byte < 0x20 && byte != 9))
            }
        }
    }

    @Test func whatIsWrittenIsReadBackTheSame() throws {
        var random = Seeded(2)
        func noise(_ limit: Int) -> ByteSlice {
            (0..<Int.random(in: 0...limit, using: &random)).map { _ in UInt8.random(in: 0...255, using: &random) }[...]
        }
        for _ in 0..<500 {
            var head = RequestHead(
                method: "PATCH", target: "/".slice + noise(20).base64URL.utf8, headers: Headers([("Host", "a")]))
            for _ in 0..<3 {
                head.headers.add(name: "X-".slice + noise(1), value: "<".slice + noise(30) + "\r\nX: y>".utf8)
            }
            let pieces = (0..<3).map { _ in noise(300) }
            head.hasBody = true
            head.contentLength = Bool.random(using: &random) ? pieces.joined().count : nil
            let out = OutputBuffer()
            var writer = MessageWriter(head, into: out)
            for piece in pieces { writer.write(piece, into: out) { out.add(bytes: $0) } }
            writer.end(trailers: nil, into: out)

            var input = out.bytes[...]
            var parser = HeadParser(limit: 4096)
            var body = Bytes()
            let back = try #require(try parser.request(from: &input))
            var decoder = back.contentLength.map(BodyDecoder.sized) ?? .chunked
            while case .data(let bytes) = try decoder.next(from: &input, isAtEnd: false) { body += bytes }
            #expect(back.target == head.target && body == Bytes(pieces.joined()) && input.isEmpty)
            #expect("\(back.headers.pairs.dropLast())" == "\(head.headers.pairs)")
        }
    }

    @Test func everySpellingOfAFieldIsWrittenTheUsualWay() throws {
        var input = "GET / HTTP/1.1\r\nHost: a\r\nA:b\r\nB:\tc\r\nC: d \r\nD:  e\r\nE:\r\nF: \r\nG: h\r\n\r\n".slice
        var parser = HeadParser(limit: 256)
        let out = OutputBuffer()
        _ = MessageWriter(try #require(try parser.request(from: &input)), into: out)
        #expect(
            out.bytes.text == "GET / HTTP/1.1\r\nHost: a\r\nA: b\r\nB: c\r\nC: d\r\nD: e\r\nE: \r\nF: \r\nG: h\r\n\r\n")
    }

    @Test func proxyProtocolHeadersAreReadAtEverySplit() throws {
        let binary = "\r\n\r\n\0\r\nQUIT\n".bytes + [0x21, 0x11, 0, 12, 192, 0, 2, 7, 10, 0, 0, 1, 0, 1, 0, 2]
        for header in ["PROXY TCP4 192.0.2.7 10.0.0.1 1 2\r\n".bytes, binary] {
            for count in 0..<header.count {
                var input = header[..<count]
                #expect(try ProxyProtocol.take(from: &input) == .none)
            }
            var input = (header + [71])[...]
            #expect(try ProxyProtocol.take(from: &input) == IPAddress("192.0.2.7") && input == [71])
        }
        var other = "GET / HTTP/1.1".slice
        #expect(throws: Malformed.self) { try ProxyProtocol.take(from: &other) }
    }
}
