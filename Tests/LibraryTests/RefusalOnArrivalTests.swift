import TestSupport
import Testing

struct RefusalOnArrivalTests {
    /// Is always behind, and refuses `/shed` on arrival.
    private final class Busy: HTTPHandler, OverloadControl {
        var overload: (any OverloadControl)? { self }

        func handle(_ exchange: any Exchange) async { await exchange.send(Response(type: "text/plain", body: [1])) }
        func waitToRead(_ byteCount: Int) async { await Task.yield() }
        func refusal(of exchange: any Exchange) -> Response? {
            exchange.request.target.text == "/shed" ? Response(status: 503, type: "text/plain", body: [2]) : nil
        }
    }

    @Test(arguments: [false, true]) func theConnectionGoesOnAndHoldsNothing(http2: Bool) async throws {
        let handler = LoopBound<any HTTPHandler>(Busy(), on: Loops.gateway[0])
        let server = try await HTTPServer(Listener(.anyLoopbackPort), settings: ServerSettings(), handlers: [handler])
        let url = HTTPURL(isSecure: false, endpoint: server.endpoint)
        let client = try await HTTPClient(url, on: Loops.peers, tls: nil, http2: http2)
        // A head of this size would show in the count of buffered bytes, if it were kept.
        let padding = String(repeating: "a", count: 9000)
        for size in [0, 0, 0, 100, 16 << 10] {
            let request = Request("POST", "/shed", body: Bytes(repeating: 32, count: size)).with("X-Padding", padding)
            let refusal = try await client.send(request)
            #expect(refusal.status == 503 && refusal.body == [2])
            #expect(try await client.send(Request("GET", "/served")).body == [1])
        }
        try await eventually("all to be given back") { server.bufferedBytes == 0 }
        await client.close()
        await server.shutDown()
    }
}
