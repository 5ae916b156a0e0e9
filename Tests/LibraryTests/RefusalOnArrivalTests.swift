import TestSupport
import Testing

struct RefusalOnArrivalTests {
    /// Is always behind, and refuses `/shed` and what is late on arrival.
    private final class Busy: HTTPHandler, OverloadControl {
        let readsAtOnce: Bool
        let makesLate: Bool
        let events: Collected<String>
        var overload: (any OverloadControl)? { self }

        init(readsAtOnce: Bool, makesLate: Bool, events: Collected<String>) {
            self.readsAtOnce = readsAtOnce
            self.makesLate = makesLate
            self.events = events
        }

        func handle(_ exchange: any Exchange) async {
            let body = (try? await exchange.readBody(limit: 1 << 20, until: .never)) ?? []
            await exchange.send(Response(type: "text/plain", body: "served \(body.count).".bytes))
        }

        func waitToRead(_ byteCount: Int, since: Deadline) async -> Bool {
            events.add("waited")
            await Task.yield()
            return makesLate
        }

        func mayReadAtOnce(_ byteCount: Int) -> Bool { readsAtOnce }

        func refusal(of exchange: any Exchange, isLate: Bool) -> Response? {
            events.add(exchange.request.target.text)
            guard exchange.request.target.text == "/shed" || isLate else { return nil }
            return Response(status: 503, type: "text/plain", body: "shed.".bytes)
        }
    }

    private let shedRequest = "GET /shed HTTP/1.1\r\nHost: a\r\n\r\n"

    private func withBusyServer(
        readsAtOnce: Bool = true, makesLate: Bool = false, settings: ServerSettings = ServerSettings(),
        test: (ServerFixture) async throws -> Void
    ) async throws {
        let events = Collected<String>()
        let handler = LoopBound<any HTTPHandler>(
            Busy(readsAtOnce: readsAtOnce, makesLate: makesLate, events: events), on: Loops.gateway[0])
        let server = try await HTTPServer(Listener(.anyLoopbackPort), settings: settings, handlers: [handler])
        try await run {
            try await test(ServerFixture(server: server, events: events))
        } finally: {
            await server.shutDown()
        }
    }

    /// A connection's first request is read with its protocol, and never at once.
    private func connectAndBeServed(_ fixture: ServerFixture) async throws -> RawClient {
        let client = try await fixture.connect(sending: plainRequest)
        #expect(try await client.receives("served 0."))
        return client
    }

    private func answers(_ count: Int, to client: RawClient) async throws -> [Substring] {
        var found: [Substring] = []
        try await eventually("\(count) answers", within: .seconds(5)) {
            client.readArrived()
            found = client.input.text.matches(of: /\r\n\r\n([a-z0-9 ]+)\./).map(\.1)
            return found.count >= count
        }
        return found
    }

    @Test(arguments: [false, true], [false, true])
    func theConnectionGoesOnAndHoldsNothing(http2: Bool, readsAtOnce: Bool) async throws {
        try await withBusyServer(readsAtOnce: readsAtOnce) { fixture in
            let url = HTTPURL(isSecure: false, endpoint: fixture.endpoint)
            let client = try await HTTPClient(url, on: Loops.peers, tls: nil, http2: http2)
            // A head of this size would show in the count of buffered bytes, if it were kept.
            let padding = String(repeating: "a", count: 9000)
            for size in [0, 0, 0, 100, 16 << 10] {
                let body = Bytes(repeating: 32, count: size)
                let refusal = try await client.send(Request("POST", "/shed", body: body).with("X-Padding", padding))
                #expect(refusal.status == 503 && refusal.body == "shed.".bytes)
                #expect(try await client.send(Request("POST", "/served", body: body)).body == "served \(size).".bytes)
            }
            try await eventually("all to be given back") { fixture.server.bufferedBytes == 0 }
            await client.close()
        }
    }

    @Test(arguments: [false, true]) func theHandlerHearsThatARequestIsLate(http2: Bool) async throws {
        try await withBusyServer(readsAtOnce: false, makesLate: true) { fixture in
            let url = HTTPURL(isSecure: false, endpoint: fixture.endpoint)
            let client = try await HTTPClient(url, on: Loops.peers, tls: nil, http2: http2)
            for _ in 0..<3 { #expect(try await client.send(Request("GET", "/served")).body == "shed.".bytes) }
            await client.close()
        }
    }

    @Test func aRequestReadAtOnceNeverWaitsAndIsAskedAboutOnce() async throws {
        try await withBusyServer { fixture in
            let client = try await connectAndBeServed(fixture)
            let earlier = fixture.events.items.count
            for (index, request) in [shedRequest, shedRequest, plainRequest].enumerated() {
                try await client.send(request)
                _ = try await answers(index + 2, to: client)
            }
            #expect(Array(fixture.events.items.dropFirst(earlier)) == ["/shed", "/shed", "/"])
        }
    }

    @Test func pipelinedRequestsAreAnsweredInOrder() async throws {
        try await withBusyServer { fixture in
            let client = try await connectAndBeServed(fixture)
            try await client.send(plainRequest + shedRequest + plainRequest + shedRequest)
            #expect(try await answers(5, to: client) == ["served 0", "served 0", "shed", "served 0", "shed"])
        }
    }

    @Test func aRefusedBodyIsNeverReadAsARequest() async throws {
        try await withBusyServer { fixture in
            let client = try await connectAndBeServed(fixture)
            let head = "POST /shed HTTP/1.1\r\nHost: a\r\nContent-Length: \(plainRequest.utf8.count)\r\n\r\n"
            try await client.send(head + plainRequest)
            _ = try await answers(2, to: client)
            try await client.send(head)
            _ = try await answers(3, to: client)
            try await client.send(plainRequest)
            try await eventually("the connection to end") {
                client.readArrived()
                return client.hasEnded
            }
            #expect(try await answers(3, to: client) == ["served 0", "shed", "shed"])
        }
    }

    @Test func aRefusedConnectionStillEndsWhenIdle() async throws {
        var settings = ServerSettings()
        settings.idleTimeout = .milliseconds(500)
        try await withBusyServer(settings: settings) { fixture in
            let client = try await connectAndBeServed(fixture)
            try await client.send(shedRequest)
            #expect(try await client.receives("shed."))
            #expect(try await !client.receives("anything more") && client.hasEnded)
        }
    }
}
