import TestSupport
import Testing

private let readsBody: ServerFixture.Answer = { exchange in
    let body = try await exchange.readBody(limit: 1000, until: .never)
    let value = exchange.request.headers["authorization"]?.text ?? ""
    await exchange.send(Response(type: "text/plain", body: "served [\(value)] \(body.count)".bytes))
}

struct HTTP2ServerTests {
    /// Writes as the window allows before it looks at the answer, as OkHttp does. Gives how much left before a reset.
    private func upload(_ size: Int, to fixture: ServerFixture) async throws -> (sent: Int, client: RawClient) {
        let client = try await fixture.connect(
            sending: H2.preface + H2.frame(4, flags: 1, stream: 0) + H2.head(ends: false))
        var sent = 0
        try await eventually("the upload to end") {
            client.readArrived()
            if client.input.firstRange(of: H2.reset(0)) != nil { return true }
            let window = min(
                65535 + H2.credit(in: client.input, stream: 1), 65535 + H2.credit(in: client.input, stream: 0))
            while sent < size, sent + 16384 <= window {
                sent += 16384
                try await client.send(H2.data(16384, ends: sent == size))
            }
            return sent == size
        }
        return (sent, client)
    }

    @Test func anEarlyAnswerSurvivesAnUpload() async throws {
        try await withServer { fixture in
            let (sent, client) = try await upload(6 << 20, to: fixture)
            #expect(try await client.receives("hi 127.0.0.1.") && sent == 6 << 20)
            try await eventually("nothing to be held") { fixture.server.bufferedBytes == 0 }
        }
    }

    /// Older OkHttp uses every window that it is told of before it acknowledges the server's SETTINGS.
    @Test func aWindowMayBeUsedBeforeSettingsAreAcknowledged() async throws {
        let countBytes: ServerFixture.Answer = { exchange in
            let body = try await exchange.readBody(limit: 1 << 20, until: .never)
            await exchange.send(Response(type: "text/plain", body: "took \(body.count).".bytes))
        }
        try await withServer(answer: countBytes) { fixture in
            let client = try await fixture.connect(sending: H2.preface + H2.head(ends: false))
            try await eventually("a wider window", within: .seconds(5)) {
                client.readArrived()
                return 65535 + H2.credit(in: client.input, stream: 1) == 128 << 10
            }
            try await client.send((1...8).flatMap { H2.data(16384, ends: $0 == 8) })
            #expect(try await client.receives("took \(128 << 10)."))
        }
    }

    @Test func anUnwantedUploadIsResetPastEachBound() async throws {
        try await withServer {
            $0.discardLimit.bytes = 256 << 10
        } test: { fixture async throws in
            #expect((256 << 10...512 << 10).contains(try await upload(6 << 20, to: fixture).sent))
        }
        for bound in [\DiscardLimit.time, \.silence] {
            try await withServer {
                $0.discardLimit[keyPath: bound] = .milliseconds(50)
            } test: { fixture async throws in
                #expect(try await fixture.connect(sending: H2.preface + H2.head(ends: false)).receives(H2.reset(0)))
            }
        }
    }

    @Test func aSlowUploadOverHTTP1KeepsItsAnswerToo() async throws {
        try await withServer { fixture in
            let client = try await fixture.connect(sending: "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 26\r\n\r\n")
            for _ in 0..<25 {
                #expect(try await client.send("x"))
                try await Task.sleep(for: .milliseconds(100))
            }
            #expect(try await client.receives("hi 127.0.0.1."))
        }
    }

    @Test(arguments: ["Bearer ", " Bearer", "\tBearer \t"]) func blanksAroundAValueAreTrimmed(value: String)
        async throws
    {
        try await withServer(answer: readsBody) { fixture async throws in
            let head = H2.head(
                H2.post + [("authorization", value), ("content-length", " 3 "), ("te", "trailers")], ends: false)
            #expect(
                try await fixture.connect(sending: H2.preface + head + H2.data(3, ends: true)).receives(
                    "served [Bearer] 3"))
        }
    }

    @Test func whatIsMalformedIsAnsweredAndReportedAndTheConnectionGoesOn() async throws {
        func with(_ name: String, _ value: String, ends: Bool = true) -> Bytes {
            H2.head(H2.post + [(name, value)], ends: ends)
        }
        func path(_ text: String) -> Bytes { H2.head(H2.post.dropLast() + [(":path", text)]) }
        let sized = with("content-length", "3", ends: false)
        let cases: [(Bytes, String)] = [
            (with("connection", "keep-alive"), "HTTP/2 allows no connection header like this"),
            (with("keep-alive", "1"), "HTTP/2 allows no keep-alive header like this"),
            (with("transfer-encoding", "chunked"), "HTTP/2 allows no transfer-encoding header like this"),
            (with("te", "gzip"), "HTTP/2 allows no te header like this"),
            (with("content-length", "many"), "Content-Length must be one number"),
            (with("a", "b\r\nc: d"), "a header value holds a control character"),
            (with("a", "b\0"), "a header value holds a control character"),
            (with("Upper", "b"), "a header's name is not a token in lower case"),
            (with("a b", "c"), "a header's name is not a token in lower case"),
            (with("", "c"), "a header's name is not a token in lower case"),
            (with("host", "b"), "Host differs from :authority"),
            (with(":path", "/b"), "a pseudo-header is repeated or comes late"),
            (H2.head([("a", "b")] + H2.post), "a pseudo-header is repeated or comes late"),
            (with(":protocol", "websocket"), "a pseudo-header is unknown"),
            (with(":status", "200"), "a request needs :method, :scheme and :path, and no :status"),
            (H2.head(H2.post.dropLast()), "a request needs :method, :scheme and :path, and no :status"),
            (H2.head([(":method", "G T")] + H2.post.dropFirst()), "the method is not a token"),
            (H2.head(H2.post.filter { $0.0 != ":authority" }), "a request needs exactly one Host"),
            (path("/a b"), "the target is not a path and query"),
            (path("http://b/"), "the target is not a path and query"),
            (with("content-length", "3"), "the body is shorter than Content-Length"),
            (sized + H2.data(2, ends: true), "the body is shorter than Content-Length"),
            (sized + H2.data(4, ends: true), "the body is longer than Content-Length"),
            (sized + H2.data(3) + H2.head([(":path", "/")]), "trailers hold a pseudo-header"),
            (sized + H2.data(3) + H2.head([("a", "\n")]), "a header value holds a control character"),
            (sized + H2.data(3) + H2.head([("a", "b")], ends: false), "trailers must end the stream"),
        ]
        try await withServer(answer: readsBody) { fixture async throws in
            for (frames, reason) in cases {
                let client = try await fixture.connect(sending: H2.preface + frames + H2.head(stream: 3))
                #expect(try await client.receives("refused: \(reason)."), "\(reason)")
                #expect(try await client.receives("served"), "\(reason)")
            }
            #expect(fixture.events.items == cases.map(\.1))
        }
    }

    @Test func aSlowHeadAndAStreamTooManyAreReported() async throws {
        try await withServer {
            $0.headTimeout = .milliseconds(100)
        } test: { fixture in
            let client = try await fixture.connect(sending: H2.preface + H2.head(isWhole: false))
            #expect(try await client.receives("refused: \(HTTPFault.tooSlow)"))
        }
        try await withServer {
            $0.maximumStreams = 1
        } answer: {
            try await readsBody($0)
        } test: { fixture in
            let client = try await fixture.connect(sending: H2.preface + H2.head(ends: false) + H2.head(stream: 3))
            #expect(try await client.receives(H2.reset(7, stream: 3)))
            try await fixture.expectEvent(HTTPFault.overloaded.description)
        }
    }

    @Test func whatEndsAConnectionIsReported() async throws {
        var resets = Bytes()
        for stream in stride(from: 1, to: 2200, by: 2) {
            resets += H2.head(stream: stream) + H2.reset(8, stream: stream)
        }
        var continuations = H2.head(isWhole: false)
        for _ in 0..<65 { continuations += H2.frame(9) }
        for (frames, reason) in [(resets, "resets"), (continuations, "limit"), (H2.data(1, stream: 0), "protocol")] {
            try await withServer { fixture in
                let client = try await fixture.connect(from: "127.0.0.2", sending: H2.preface + frames)
                #expect(try await !client.receives("never"))
                client.hangUp()
                try await fixture.expectEvent("127.0.0.2 http2_" + reason)
            }
        }
    }

    @Test func aHeadMayHaveAsManyContinuationsAsTheLimitSays() async throws {
        var frames = H2.head(isWhole: false)
        for _ in 0..<63 { frames += H2.frame(9) }
        // The last CONTINUATION, and a PING.
        frames += [0, 0, 0, 9, 4, 0, 0, 0, 1]
        frames += [0, 0, 8, 6, 0, 0, 0, 0, 0] + "answered".bytes
        try await withServer { fixture in
            let client = try await fixture.connect(
                from: "127.0.0.2", sending: H2.preface + frames)
            #expect(try await client.receives("answered"))
            client.hangUp()
        }
    }
}
