import Net
import Primitives
import Synchronization

/// Answers requests. A server has one for each loop.
package protocol HTTPHandler: AnyObject {
    func handle(_ exchange: any Exchange) async
    /// Answers a request that the server itself cannot take. Its head may be incomplete.
    func reject(_ exchange: any Exchange, for fault: HTTPFault) async
    /// Set while the handler is behind with its work.
    var overload: (any OverloadControl)? { get }
    /// Hears of a connection that the server ended. A client can cause this as often as it can connect.
    func connectionRefused(from peer: IPAddress, reason: ConnectionFault)
}

/// What keeps new requests from crowding out those that a handler has already taken.
package protocol OverloadControl: AnyObject {
    /// Returns when a connection may parse this much input, which arrived at `since`. True if it is late by then.
    func waitToRead(_ byteCount: Int, since: Deadline) async -> Bool
    /// Whether input that will most likely be refused may be parsed without that wait.
    func mayReadAtOnce(_ byteCount: Int) -> Bool
    /// The answer to a request that is refused on arrival, which spares it a task. The handler hears no more of it.
    func refusal(of exchange: any Exchange, isLate: Bool) -> Response?
}

extension HTTPHandler {
    package var overload: (any OverloadControl)? { nil }
    package func connectionRefused(from peer: IPAddress, reason: ConnectionFault) {}

    package func reject(_ exchange: any Exchange, for fault: HTTPFault) async {
        let status = fault == .overloaded ? 503 : fault == .headTooLarge ? 431 : 400
        await exchange.send(Response(status: status, type: "text/plain", body: "\(fault)\n".bytes))
    }
}

/// How a server treats its clients.
package struct ServerSettings: Sendable {
    package var tls: TLSServer?
    /// When set, every connection must come from one of these and begin with a PROXY protocol header.
    package var proxyProtocolPeers: [IPRange]?
    /// Lets `proxyProtocolPeers` leave the header out, and anyone else connect without one.
    package var isProxyHeaderOptional: Bool = false
    /// Fewer are served where `descriptors` has no room for so many.
    package var maximumConnections: Int = 12000
    /// For all connections together: heads, what is unread or unsent on their way to and from upstreams, and TLS buffers.
    package var maximumBufferedBytes: Int = 256 << 20
    /// Shared with the other servers and the upstreams. An update must keep it.
    package var descriptors: DescriptorBudget = .process
    /// How much of a body is taken and dropped after an early answer.
    package var discardLimit: DiscardLimit = .upload
    package var maximumHeadSize: Int = 32 << 10
    package var maximumStreams: Int = 128
    /// For the TLS handshake, and for a request's head from its first byte.
    package var headTimeout: TimeSpan = .seconds(10)
    /// Longer than the usual load balancers wait, so that they close first.
    package var idleTimeout: TimeSpan = .seconds(90)
    /// How long a client may take none of its response.
    package var sendTimeout: TimeSpan = .seconds(60)

    package init() {}
}

/// Serves HTTP/1.1 and HTTP/2 on one port, with connections dealt evenly to the loops.
package final class HTTPServer: Sendable {
    package let endpoint: HostPort
    private let loopServers: [LoopBound<LoopServer>]
    private let acceptor: LoopBound<Acceptor>
    private let memoryTrim: LoopBound<PeriodicTask>
    private let shares: ServerShares

    package init(_ listener: Listener, settings: ServerSettings, handlers: [LoopBound<any HTTPHandler>]) async throws {
        let shares = ServerShares()
        let clients = settings.descriptors.clients
        var made: [LoopBound<LoopServer>] = []
        for bound in handlers {
            made.append(
                try await bound.use { LoopBound(LoopServer($0, settings, shares, on: bound.loop), on: bound.loop) })
        }
        let loopServers = made
        let first = made[0]
        endpoint = listener.endpoint
        self.loopServers = loopServers
        self.shares = shares
        memoryTrim = try await first.use { _ in LoopBound(MemoryTrim.watch(shares, on: first.loop), on: first.loop) }
        acceptor = try await first.use { home in
            var turn = 0
            let hasRoom = { shares.mayAccept(home.settings) }
            let acceptor = Acceptor(listener, on: first.loop, hasRoom: hasRoom) { socket in
                _ = (shares.open.acquire(limit: .max), clients.acquire(limit: .max))
                turn = (turn + 1) % loopServers.count
                let loopServer = loopServers[turn]
                loopServer.loop.start {
                    await loopServer.value.serve(socket)
                    clients.release()
                    shares.open.release()
                }
            }
            return LoopBound(acceptor, on: first.loop)
        }
    }

    /// A server on one loop and a free loopback port, for mocks and samples.
    package static func local(
        on loop: EventLoop, at endpoint: HostPort = .anyLoopbackPort,
        settings: ServerSettings = ServerSettings(), answer: @escaping @Sendable (any Exchange) async throws -> Void
    ) async throws -> HTTPServer {
        let handler = LoopBound<any HTTPHandler>(ClosureHandler(answer), on: loop)
        return try await HTTPServer(Listener(endpoint), settings: settings, handlers: [handler])
    }

    package var openConnections: Int { shares.open.used }
    /// What counts against `maximumBufferedBytes` at present.
    package var bufferedBytes: Int { shares.bufferedBytes.used }

    package func update(_ settings: ServerSettings) async {
        for loopServer in loopServers { try? await loopServer.use { $0.settings = settings } }
    }

    /// Stops accepting, lets work in flight finish for at most `grace`, and then cuts what is left.
    package func shutDown(grace: TimeSpan = .zero) async {
        try? await acceptor.use { $0.close() }
        try? await memoryTrim.use { $0.stop() }
        for loopServer in loopServers { try? await loopServer.use { $0.drain() } }
        await awaitNoConnections(for: grace)
        for loopServer in loopServers { try? await loopServer.use { $0.abort() } }
        await awaitNoConnections(for: .milliseconds(250))
    }

    private func awaitNoConnections(for span: TimeSpan) async {
        let loop = acceptor.loop
        let connections = shares.open
        try? await loop.run {
            let deadline = loop.now + span
            while connections.used > 0, loop.now < deadline { await loop.sleep(.milliseconds(5)) }
        }
    }
}

private final class ClosureHandler: HTTPHandler {
    private let answer: @Sendable (any Exchange) async throws -> Void

    init(_ answer: @escaping @Sendable (any Exchange) async throws -> Void) { self.answer = answer }

    func handle(_ exchange: any Exchange) async {
        do { try await answer(exchange) } catch { exchange.abort() }
    }
}
