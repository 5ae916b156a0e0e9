import Foundation
import TestSupport
import Testing

private let stalls: ServerFixture.Answer = { exchange in
    switch exchange.request.method {
    case "POST": while true { _ = try await exchange.awaitBody(until: .never) }
    case "PUT":
        exchange.begin(ResponseHead(status: 200))
        while true {
            exchange.write(ByteSlice(repeating: 0, count: 1 << 17))
            try await exchange.flush()
        }
    default: await exchange.send(Response(type: "text/plain", body: "hi \(exchange.peer).".bytes))
    }
}

private func request(_ method: String, overHTTP2: Bool) -> Bytes {
    overHTTP2
        ? H2.preface + H2.head([(":method", method)] + H2.post.dropFirst(), ends: method != "POST")
        : "\(method) / HTTP/1.1\r\nHost: a\r\nContent-Length: \(method == "POST" ? 9 : 0)\r\n\r\n".bytes
}

private func proxyHeader(_ client: String) -> String { "PROXY TCP4 \(client) 127.0.0.1 1 2\r\n" }

struct ServerLimitTests {
    private struct Watched: @unchecked Sendable {
        weak var exchange: AnyObject?
    }

    @Test(arguments: [false, true]) func clientsThatLeaveAtOnceLeaveNothing(overHTTP2: Bool) async throws {
        let seen = Collected<Watched>()
        try await withServer { _ in
        } answer: {
            seen.add(Watched(exchange: $0))
            await $0.send(Response(status: 204))
        } test: { fixture in
            // With a backlog, the loop reads a connection's end before its task has seen the request.
            let loop = Loops.gateway[0]
            let stop = Collected<Bool>()
            try await loop.run {
                for _ in 0..<16 {
                    loop.spawn {
                        while stop.items.isEmpty {
                            usleep(500)
                            await Task.yield()
                        }
                    }
                }
            }
            defer { stop.add(true) }
            for number in 0..<40 {
                try await fixture.connect(sending: request("GET", overHTTP2: overHTTP2)).hangUp(
                    resetting: number % 2 == 0)
            }
            try await eventually("the requests") { seen.items.count >= 20 && fixture.server.openConnections == 0 }
            try await eventually("all to be freed", within: .seconds(3)) {
                seen.items.allSatisfy { $0.exchange == nil }
            }
        }
    }

    enum Hoard: CaseIterable { case halfHeads, streamInput, unreadHTTP1, unreadHTTP2, unreadRefusals }

    @Test(arguments: Hoard.allCases) func heldBytesAreBoundedAndTheirLargestHolderGivesWay(hoard: Hoard) async throws {
        let noWindow = H2.preface + H2.frame(4, stream: 0, [0, 4, 0, 0, 0, 0])
        let halfHead = "GET / HTTP/1.1\r\nHost: a\r\nA: " + String(repeating: "a", count: 30000)
        let bytes: Bytes =
            switch hoard {
            case .halfHeads: halfHead.bytes
            case .streamInput: request("POST", overHTTP2: true) + H2.data(16000) + H2.data(16000)
            case .unreadHTTP1: request("PUT", overHTTP2: false)
            case .unreadHTTP2: request("PUT", overHTTP2: true)
            case .unreadRefusals:
                stride(from: 1, to: 100, by: 2).reduce(into: noWindow) { $0 += H2.head([("a", "b")], stream: $1) }
            }
        try await withServer {
            $0.maximumBufferedBytes = 200 << 10
        } answer: {
            try await stalls($0)
        } test: { fixture in
            var hogs: [RawClient] = []
            for _ in 0..<(hoard == .unreadHTTP1 ? 30 : 12) {
                hogs.append(try await fixture.connect(from: "127.0.0.2", sending: bytes))
            }
            try await fixture.expectEvent("127.0.0.2 buffer_limit")
            let phone = try await fixture.connect(from: "127.0.0.3", sending: halfHead)
            try await Task.sleep(for: .milliseconds(50))
            #expect((1...200 << 10).contains(fixture.server.bufferedBytes))
            try await phone.send("\r\n\r\n")
            #expect(try await phone.receives("hi 127.0.0.3."))
            for hog in hogs { hog.hangUp(resetting: true) }
            try await eventually("nothing to be held") { fixture.server.bufferedBytes == 0 }
        }
    }

    @Test(arguments: [false, true]) func anAddressWithEveryConnectionGivesWay(behindProxy: Bool) async throws {
        try await withServer {
            $0.maximumConnections = 8
            $0.descriptors = DescriptorBudget(limit: 256)
            $0.proxyProtocolPeers = behindProxy ? [IPRange("127.0.0.1")!] : nil
        } test: { fixture in
            func connect(_ address: String, _ text: String = plainRequest) async throws -> RawClient {
                behindProxy
                    ? try await fixture.connect(sending: proxyHeader(address) + text)
                    : try await fixture.connect(from: address, sending: text)
            }
            var held: [RawClient] = []
            for number in 0..<9 {
                held.append(try await connect("127.0.0.2"))
                #expect(
                    try await held[number].receives(number < 8 ? "hi 127.0.0.2." : "refused: \(HTTPFault.overloaded)"))
            }
            // It fills the room for refusals too.
            for _ in 0..<20 { held.append(try await connect("127.0.0.2", "")) }
            try await fixture.expectEvent("127.0.0.2 connection_limit")
            #expect(!fixture.events.items.contains("127.0.0.2 evicted"))
            try await Task.sleep(for: .milliseconds(100))
            #expect(try await connect("127.0.0.3").receives("hi 127.0.0.3."))
            try await fixture.expectEvent("127.0.0.2 evicted")
            #expect(try await !held[0].receives("never"))
            try await held[1].send("GET\r\n\r\n")
            #expect(try await held[1].receives("refused: the request line"))
        }
    }

    @Test func descriptorsCapConnectionsAndCountThoseToUpstreams() async throws {
        let budget = DescriptorBudget(limit: 64)
        try await withServer {
            $0.descriptors = budget
        } test: { fixture in
            var held: [RawClient] = []
            func fill() async throws -> Int {
                held = []
                try await eventually("room") { fixture.server.openConnections == 0 }
                repeat {
                    held.append(try await fixture.connect(sending: plainRequest))
                } while try await held.last!.receives("hi")
                return held.count - 1
            }
            // A quarter is reserved, clients get three quarters of the rest, and two of those are for the overflow.
            #expect(try await fill() == 34)
            _ = budget.upstreams.acquire(30, limit: .max)
            #expect(try await fill() == 16)
            try await withServer {
                $0.descriptors = budget
            } test: { other async throws in
                #expect(try await other.connect(sending: plainRequest).receives("hi"))
            }
        }
    }

    @Test(arguments: ["POST", "PUT"], [false, true])
    func abortWakesTheHandlerAndReportsAHangUpAtOnce(method: String, overHTTP2: Bool) async throws {
        let loop = Loops.gateway[0]
        let notes = Collected<String>()
        try await withServer { _ in
        } answer: { exchange in
            exchange.onHangUp = { notes.add("hung up") }
            loop.spawn {
                await loop.sleep(.milliseconds(100))
                notes.add("abandoned \(exchange.isAbandoned)")
                exchange.abort()
                notes.add("abandoned \(exchange.isAbandoned)")
            }
            try await stalls(exchange)
        } test: { fixture in
            let client = try await fixture.connect(sending: request(method, overHTTP2: overHTTP2))
            try await fixture.expectEvent("failed: the connection closed")
            #expect(notes.items == ["abandoned false", "hung up", "abandoned true"])
            client.hangUp()
        }
    }

    @Test func aFailedHandshakeIsReported() async throws {
        let scratch = try Scratch()
        let tls = try TLSServer(TestCertificates(in: scratch).identity(for: "127.0.0.1"))
        try await withServer {
            $0.tls = tls
            $0.proxyProtocolPeers = [IPRange("127.0.0.1")!]
            $0.headTimeout = .milliseconds(200)
        } test: { fixture in
            // A health check that only connects is no fault.
            try await fixture.connect().hangUp()
            let cases = [
                ("127.0.0.2", proxyHeader("127.0.0.9"), "127.0.0.2 untrusted_proxy"),
                ("127.0.0.1", plainRequest, "127.0.0.1 proxy_header"),
                ("127.0.0.1", proxyHeader("127.0.0.9") + plainRequest, "127.0.0.9 tls"),
                ("127.0.0.1", "PROXY ", "127.0.0.1 handshake_timeout"),
            ]
            for (address, text, event) in cases {
                #expect(try await !fixture.connect(from: address, sending: text).receives("hi"))
                try await fixture.expectEvent(event)
            }
            #expect(fixture.events.items == cases.map(\.2))
        }
    }

    @Test func anOptionalProxyHeaderCountsOnlyFromAProxy() async throws {
        try await withServer {
            $0.proxyProtocolPeers = [IPRange("127.0.0.1")!]
            $0.isProxyHeaderOptional = true
        } test: { fixture async throws in
            let binary = "\r\n\r\n\0\r\nQUIT\n".bytes + [0x20, 0, 0, 0]
            for (address, bytes, expected) in [
                ("127.0.0.1", (proxyHeader("127.0.0.9") + plainRequest).bytes, "hi 127.0.0.9."),
                ("127.0.0.1", binary + plainRequest.bytes, "hi 127.0.0.1."),
                ("127.0.0.1", request("PROPFIND", overHTTP2: false), "hi 127.0.0.1."),
                ("127.0.0.1", request("GET", overHTTP2: true), "hi 127.0.0.1."),
                ("127.0.0.2", plainRequest.bytes, "hi 127.0.0.2."),
                ("127.0.0.2", (proxyHeader("127.0.0.9") + plainRequest).bytes, "refused"),
            ] { #expect(try await fixture.connect(from: address, sending: bytes).receives(expected), "\(expected)") }
        }
    }
}

struct UpstreamTests {
    let loop = Loops.peers
    let get = RequestHead(method: "GET", target: "/".slice)

    @Test func aReloadKeepsAddressesAndHealthAndChecksCarryTheHost() async throws {
        let hosts = Collected<String>()
        try await withServer { _ in
        } answer: {
            let isCheck = $0.request.path.text == "/health"
            if isCheck { hosts.add($0.request.host.text) }
            await $0.send(Response(status: isCheck ? 500 : 204))
        } test: { fixture in
            try await loop.run {
                var settings = UpstreamSettings(addresses: [HTTPURL("http://api.test:\(fixture.endpoint.port)")!])
                settings.host = "api.internal"
                settings.healthCheck = ("/health", .milliseconds(200))
                let old = Upstream(settings, on: loop) { _, _ in [IPAddress("127.0.0.1")!] }
                try await eventually("a failed check") { old.health == (0, 1) }
                old.retire()
                let new = Upstream(settings, on: loop, replacing: old) { _, _ in
                    throw SocketError.failed("no such name")
                }
                defer { new.retire() }
                #expect(new.health == (0, 1) && Set(hosts.items) == ["api.internal"])
                await loop.sleep(.milliseconds(20))
                #expect(try await new.fetch(get).status == 204)
                settings.healthCheck = nil
                let unchecked = Upstream(settings, on: loop, replacing: new) { _, _ in [] }
                #expect(unchecked.health == (1, 1))
                unchecked.retire()
            }
        }
    }

    @Test func aWantOfDescriptorsIsOverloadAndCondemnsNoAddress() async throws {
        try await withServer { fixture in
            try await loop.run {
                let budget = DescriptorBudget(limit: 64)
                var settings = UpstreamSettings(addresses: [HTTPURL("http://\(fixture.endpoint)")!])
                settings.descriptors = budget
                let upstream = Upstream(settings, on: loop)
                _ = budget.upstreams.acquire(36, limit: .max)
                await #expect(throws: HTTPFault.overloaded) { try await upstream.fetch(get) }
                #expect(upstream.health == (1, 1))
                budget.upstreams.release(36)
                let status = try await upstream.fetch(get).status
                #expect(status == 200 && budget.upstreams.used == 1)
                upstream.retire()
                #expect(budget.upstreams.used == 0)
            }
        }
    }
}
