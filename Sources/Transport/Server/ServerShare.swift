import Primitives

/// A client's connection, of either HTTP version.
protocol ServedConnection: AnyObject {
    func serve() async
    /// Finishes the work in hand and takes no more.
    func drain()
    func abort()
}

/// What a connection needs to know about its server.
struct ServerContext {
    fileprivate let share: ServerShare
    /// The connection was accepted only to be told that the server is full.
    let isOverLimit: Bool

    var handler: any HTTPHandler { share.handler }
    var limits: ServerSettings { share.settings }
    var isDraining: Bool { share.isDraining }
}

/// The connections of one server on one loop.
final class ServerShare {
    var settings: ServerSettings
    fileprivate let handler: any HTTPHandler
    fileprivate var isDraining: Bool = false
    private let loop: EventLoop
    private var greeting: [ObjectIdentifier: Connection] = [:]
    private var serving: [ObjectIdentifier: any ServedConnection] = [:]

    init(_ handler: any HTTPHandler, _ settings: ServerSettings, on loop: EventLoop) {
        (self.handler, self.settings, self.loop) = (handler, settings, loop)
    }

    func serve(_ socket: AcceptedSocket, isOverLimit: Bool) async {
        let connection = Connection(socket, on: loop)
        let (key, context) = (ObjectIdentifier(connection), ServerContext(share: self, isOverLimit: isOverLimit))
        greeting[key] = connection
        let served = try? await greet(connection, from: socket.peer, context: context)
        (greeting[key], serving[key]) = (nil, served)
        await served?.serve()
        serving[key] = nil
        connection.close()
    }

    /// Takes the PROXY header and the TLS handshake, and finds out which HTTP the client speaks.
    private func greet(
        _ connection: Connection, from address: IPAddress, context: ServerContext
    ) async throws -> any ServedConnection {
        let (opened, settings) = (loop.now, settings)
        let deadline = opened + (context.isOverLimit ? .seconds(1) : settings.headTimeout)
        var peer = address
        if let balancers = settings.proxyProtocolPeers {
            guard balancers.contains(where: { $0.contains(address) }) else { throw SocketError.closed }
            peer = try await ProxyProtocol.read(from: connection, until: deadline) ?? address
        }
        if let tls = settings.tls { try await connection.secure(with: tls.session(), until: deadline) }
        // Load balancers and browsers open connections before they need them.
        while connection.input.isEmpty {
            let allowance = isDraining ? .milliseconds(200) : settings.idleTimeout
            try await connection.receive(until: context.isOverLimit ? deadline : opened + allowance)
        }
        let (preface, prefaceDeadline) = (HTTP2ServerConnection.preface, loop.now + settings.headTimeout)
        while connection.input.count < preface.count, preface.starts(with: connection.input) {
            try await connection.receive(until: prefaceDeadline)
        }
        return connection.input.starts(with: preface)
            ? HTTP2ServerConnection(connection, peer: peer, context: context)
            : HTTP1ServerConnection(connection, peer: peer, context: context)
    }

    func drain() {
        isDraining = true
        for connection in greeting.values { connection.interrupt() }
        for connection in serving.values { connection.drain() }
    }

    func abort() {
        for connection in greeting.values { connection.close() }
        for connection in serving.values { connection.abort() }
    }
}
