import Net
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
    fileprivate let server: LoopServer
    /// The connection was accepted only to be told that the server is full.
    let isOverLimit: Bool

    var handler: any HTTPHandler { server.handler }
    var limits: ServerSettings { server.settings }
    var isDraining: Bool { server.isDraining }
}

/// The connections of one server on one loop.
final class LoopServer {
    var settings: ServerSettings
    fileprivate let handler: any HTTPHandler
    fileprivate var isDraining: Bool = false
    private let loop: EventLoop
    private var handshaking: [ObjectIdentifier: Connection] = [:]
    private var serving: [ObjectIdentifier: any ServedConnection] = [:]

    init(_ handler: any HTTPHandler, _ settings: ServerSettings, on loop: EventLoop) {
        self.handler = handler
        self.settings = settings
        self.loop = loop
    }

    func serve(_ socket: AcceptedSocket, isOverLimit: Bool) async {
        let connection = Connection(socket, on: loop)
        let key = ObjectIdentifier(connection)
        let context = ServerContext(server: self, isOverLimit: isOverLimit)
        handshaking[key] = connection
        let served = try? await handshake(connection, from: socket.peer, context: context)
        handshaking[key] = nil
        serving[key] = served
        await served?.serve()
        serving[key] = nil
        connection.close()
    }

    /// Takes the PROXY header and the TLS handshake, and finds out which HTTP the client speaks.
    private func handshake(
        _ connection: Connection, from address: IPAddress, context: ServerContext
    ) async throws -> any ServedConnection {
        let opened = loop.now
        let settings = settings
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
        let preface = HTTP2ServerConnection.preface
        let prefaceDeadline = loop.now + settings.headTimeout
        while connection.input.count < preface.count, preface.starts(with: connection.input) {
            try await connection.receive(until: prefaceDeadline)
        }
        return connection.input.starts(with: preface)
            ? HTTP2ServerConnection(connection, peer: peer, context: context)
            : HTTP1ServerConnection(connection, peer: peer, context: context)
    }

    func drain() {
        isDraining = true
        for connection in handshaking.values { connection.interrupt() }
        for connection in serving.values { connection.drain() }
    }

    func abort() {
        for connection in handshaking.values { connection.close() }
        for connection in serving.values { connection.abort() }
    }
}
