import Foundation
import TestSupport

/// A server whose handler keeps a list of what it was told.
struct ServerFixture: Sendable {
    typealias Answer = @Sendable (any Exchange) async throws -> Void

    let server: HTTPServer
    let events: Collected<String>
    var endpoint: HostPort { server.endpoint }

    func expectEvent(_ event: String) async throws {
        do { try await eventually(event, within: .seconds(5)) { events.items.contains(event) } } catch {
            throw OperatorError("expected \(event), saw \(events.items.suffix(5))")
        }
    }

    func connect(from address: String = "127.0.0.1", sending bytes: some ByteSource = "") async throws -> RawClient {
        let client = try RawClient(from: address, to: endpoint)
        try await client.send(bytes)
        return client
    }
}

func withServer(
    _ configure: (inout ServerSettings) throws -> Void = { _ in },
    answer: @escaping ServerFixture.Answer = {
        await $0.send(Response(type: "text/plain", body: "hi \($0.peer).".bytes))
    },
    test: (ServerFixture) async throws -> Void
) async throws {
    var settings = ServerSettings()
    try configure(&settings)
    let events = Collected<String>()
    let handler = LoopBound<any HTTPHandler>(Recording(events: events, answer: answer), on: Loops.gateway[0])
    let server = try await HTTPServer(Listener(.anyLoopbackPort), settings: settings, handlers: [handler])
    try await run {
        try await test(ServerFixture(server: server, events: events))
    } finally: {
        await server.shutDown()
    }
}

private final class Recording: HTTPHandler {
    let events: Collected<String>
    let answer: ServerFixture.Answer

    init(events: Collected<String>, answer: @escaping ServerFixture.Answer) {
        self.events = events
        self.answer = answer
    }

    func handle(_ exchange: any Exchange) async {
        do { try await answer(exchange) } catch let fault as HTTPFault { await reject(exchange, for: fault) } catch {
            events.add("failed: \(error)")
        }
    }

    func reject(_ exchange: any Exchange, for fault: HTTPFault) async {
        events.add(fault.description)
        await exchange.send(Response(status: 400, type: "text/plain", body: "refused: \(fault).".bytes))
    }

    func connectionRefused(from peer: IPAddress, reason: ConnectionFault) { events.add("\(peer) \(reason.rawValue)") }
}

/// A socket from a chosen loopback address, which reads only when told to.
final class RawClient {
    private var descriptor: Int32
    private(set) var input = Bytes()
    private(set) var hasEnded = false

    init(from address: String, to endpoint: HostPort) throws {
        #if os(Linux)
            descriptor = socket(AF_INET, Int32(SOCK_STREAM.rawValue), 0)
        #else
            descriptor = socket(AF_INET, SOCK_STREAM, 0)
        #endif
        for (host, port, call) in [(address, 0, bind), (endpoint.host, endpoint.port, connect)] {
            var place = sockaddr_in()
            place.sin_family = sa_family_t(AF_INET)
            place.sin_port = UInt16(port).bigEndian
            place.sin_addr.s_addr = inet_addr(host)
            let status = withUnsafeBytes(of: place) {
                call(descriptor, $0.baseAddress!.assumingMemoryBound(to: sockaddr.self), socklen_t($0.count))
            }
            guard status == 0 else { throw OperatorError("cannot use \(host): \(errno)") }
        }
        _ = fcntl(descriptor, F_SETFL, O_NONBLOCK)
    }

    deinit { hangUp() }

    func hangUp(resetting: Bool = false) {
        guard descriptor >= 0 else { return }
        var option = linger(l_onoff: resetting ? 1 : 0, l_linger: 0)
        setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &option, socklen_t(MemoryLayout<linger>.size))
        close(descriptor)
        descriptor = -1
    }

    /// False if the server would not take it all.
    @discardableResult
    func send(_ bytes: some ByteSource) async throws -> Bool {
        var rest = bytes.slice
        try await eventually("room to send") {
            while !rest.isEmpty {
                let count = rest.withUnsafeBytes { write(descriptor, $0.baseAddress, $0.count) }
                guard count > 0 else { return errno != EAGAIN }
                rest = rest.dropFirst(count)
            }
            return true
        }
        return rest.isEmpty
    }

    func readArrived() {
        var buffer = Bytes(repeating: 0, count: 65536)
        while !hasEnded {
            let count = read(descriptor, &buffer, buffer.count)
            if count < 0, errno == EAGAIN { return }
            if count > 0 { input += buffer[..<count] } else { hasEnded = true }
        }
    }

    /// Whether `marker` arrives before the end.
    func receives(_ marker: some ByteSource) async throws -> Bool {
        try await eventually("an answer", within: .seconds(5)) {
            readArrived()
            return hasEnded || input.firstRange(of: marker.slice) != nil
        }
        return input.firstRange(of: marker.slice) != nil
    }
}

/// HTTP/2 frames, with headers that are not compressed.
enum H2 {
    typealias Fields = [(String, String)]

    static let preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".bytes + frame(4, stream: 0)
    static let post: Fields = [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/")]

    static func frame(_ type: UInt8, flags: UInt8 = 0, stream: Int = 1, _ payload: Bytes = []) -> Bytes {
        Bytes(bigEndian: UInt64(payload.count), count: 3) + [type, flags] + Bytes(bigEndian: UInt64(stream), count: 4)
            + payload
    }

    static func head(_ fields: Fields = post, stream: Int = 1, ends: Bool = true, isWhole: Bool = true) -> Bytes {
        func text(_ text: String) -> Bytes { [UInt8(text.utf8.count)] + text.bytes }
        let block: Bytes = fields.flatMap { [0] + text($0) + text($1) }
        return frame(1, flags: (ends ? 1 : 0) | (isWhole ? 4 : 0), stream: stream, block)
    }

    static func data(_ count: Int, stream: Int = 1, ends: Bool = false) -> Bytes {
        frame(0, flags: ends ? 1 : 0, stream: stream, Bytes(repeating: 120, count: count))
    }

    static func reset(_ code: UInt8, stream: Int = 1) -> Bytes { frame(3, stream: stream, [0, 0, 0, code]) }

    /// By how much the server has opened a stream's window.
    static func credit(in input: Bytes, stream: UInt64) -> Int {
        var rest = input[...]
        var total = 0
        while rest.count >= 9, case let size = Int(rest.prefix(3).bigEndianValue), rest.count >= 9 + size {
            if rest.dropFirst(3).first == 8, rest.dropFirst(5).prefix(4).bigEndianValue == stream {
                total += Int(rest.dropFirst(9).prefix(4).bigEndianValue)
            }
            rest = rest.dropFirst(9 + size)
        }
        return total
    }
}

let plainRequest = "GET / HTTP/1.1\r\nHost: a\r\n\r\n"
