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
    fileprivate let account: ClientAccount
    /// The connection was accepted only to be told that the server is full.
    let isOverLimit: Bool

    var handler: any HTTPHandler { server.handler }
    var limits: ServerSettings { server.settings }
    var isDraining: Bool { server.isDraining }
    var discardLimit: DiscardLimit { isOverLimit || isDraining ? .brief : limits.discardLimit }

    /// Says why the connection is about to end.
    func note(_ fault: ConnectionFault) { account.note(fault) }
}

/// The connections of one server on one loop.
final class LoopServer {
    var settings: ServerSettings
    fileprivate let handler: any HTTPHandler
    fileprivate var isDraining: Bool = false
    private let loop: EventLoop
    private let shares: ServerShares
    private var handshaking: [ObjectIdentifier: Connection] = [:]
    private var serving: [ObjectIdentifier: any ServedConnection] = [:]

    init(_ handler: any HTTPHandler, _ settings: ServerSettings, _ shares: ServerShares, on loop: EventLoop) {
        self.shares = shares
        self.handler = handler
        self.settings = settings
        self.loop = loop
    }

    func serve(_ socket: AcceptedSocket) async {
        let connection = Connection(socket, on: loop)
        let key = ObjectIdentifier(connection)
        let account = ClientAccount(connection, from: socket.peer, in: shares)
        handshaking[key] = connection
        var served: (any ServedConnection)?
        do { served = try await handshake(account) } catch SocketError.timedOut {
            account.note(.handshakeTimeout)
        } catch is Malformed {
            account.note(.proxyHeader)
        } catch {
            // The client has gone, or the cause is noted already.
        }
        handshaking[key] = nil
        serving[key] = served
        await served?.serve()
        serving[key] = nil
        connection.close()
        account.release()
        if connection.hasFailedTLS { account.note(.tls) }
        if let fault = account.fault { handler.connectionRefused(from: account.peer, reason: fault) }
    }

    /// Takes the PROXY header and the TLS handshake, and finds out which HTTP the client speaks.
    /// Nil for a connection that is not to be served.
    private func handshake(_ account: ClientAccount) async throws -> (any ServedConnection)? {
        let connection = account.connection
        let opened = loop.now
        let settings = settings
        var deadline: Deadline { opened + (account.isOverLimit ? .seconds(1) : settings.headTimeout) }
        if settings.proxyProtocolPeers?.contains(where: { $0.contains(account.peer) }) == true {
            // No connection is evicted until the PROXY header has named the new client.
            guard account.admit(settings, mayEvict: false) else { return nil }
            let isOptional = settings.isProxyHeaderOptional
            if let client = try await ProxyProtocol.read(from: connection, isOptional: isOptional, until: deadline) {
                account.peer = client
            }
        } else if settings.proxyProtocolPeers != nil, !settings.isProxyHeaderOptional {
            account.note(.untrustedProxy)
            return nil
        }
        guard account.admit(settings) else { return nil }
        connection.onHeldChange = { [self] in account.hold($0, limit: self.settings.maximumBufferedBytes) }
        if let tls = settings.tls { try await connection.secure(with: tls.session(), until: deadline) }
        // Load balancers and browsers open connections before they need them.
        while connection.input.isEmpty {
            let allowance = isDraining ? .milliseconds(200) : settings.idleTimeout
            guard try await connection.awaitInput(until: account.isOverLimit ? deadline : opened + allowance) else {
                if account.isOverLimit { account.note(.connectionLimit) }
                return nil
            }
        }
        let preface = HTTP2ServerConnection.preface
        let prefaceDeadline = loop.now + settings.headTimeout
        while connection.input.count < preface.count, preface.starts(with: connection.input) {
            try await connection.receive(until: prefaceDeadline)
        }
        let context = ServerContext(server: self, account: account, isOverLimit: account.isOverLimit)
        return connection.input.starts(with: preface)
            ? HTTP2ServerConnection(connection, peer: account.peer, context: context)
            : HTTP1ServerConnection(connection, peer: account.peer, context: context)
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
