import Net
import Primitives

/// One address of an upstream, with this loop's connections to it.
final class Backend {
    private static let maximumIdle: Int = 1024
    /// How long an address that failed is passed over.
    private static let coolDown: TimeSpan = .seconds(2)

    let url: HTTPURL
    let address: IPAddress
    private(set) var busy: Int = 0
    var passesHealthCheck: Bool = true
    private var failures: Int = 0
    private var avoidUntil: Deadline = .longAgo

    private let loop: EventLoop
    private let settings: UpstreamSettings
    private var idle: [HTTP1ClientConnection] = []
    private var shared: [HTTP2ClientConnection] = []
    private let dialling: SingleFlight<Void> = SingleFlight()
    private var isRetired: Bool = false

    init(_ url: HTTPURL, at address: IPAddress, settings: UpstreamSettings, on loop: EventLoop) {
        self.url = url
        self.address = address
        self.settings = settings
        self.loop = loop
    }

    var isHealthy: Bool { passesHealthCheck && (failures == 0 || avoidUntil <= loop.now) }

    /// Takes over what was known of the same address before a reload.
    func adoptHealth(of previous: Backend) {
        passesHealthCheck = previous.passesHealthCheck || settings.healthCheck == nil
        failures = previous.failures
        avoidUntil = previous.avoidUntil
    }

    func succeeded() { failures = 0 }

    /// One refused connection marks an address as down, and so do three broken replies in a row.
    func failed(connecting: Bool) {
        failures += 1
        guard connecting || failures >= 3 else { return }
        avoidUntil = loop.now + Self.coolDown
        // A shared connection to a peer that has vanished would otherwise be used until it is too old.
        if !connecting { for connection in shared { connection.retire() } }
    }

    /// A call on a connection that is already open.
    func reuse(http1: Bool) -> (any ClientStream)? {
        if settings.usesHTTP2, !http1 { return shared.first { $0.isUsable && $0.hasRoom }.map(call) }
        while let connection = idle.popLast() {
            if isFresh(connection) {
                busy += 1
                return connection
            }
            discard(connection)
        }
        return nil
    }

    /// A call on a new connection. HTTP/2 callers share one attempt; any other is shown to `onStart` as it begins.
    func dial(http1: Bool, onStart: (Connection) -> Void) async throws -> any ClientStream {
        busy += 1
        defer { busy -= 1 }
        guard settings.usesHTTP2, !http1 else {
            let opened = try await connect(settings.tls, onStart: onStart)
            let connection = HTTP1ClientConnection(opened, sendTimeout: settings.sendTimeout)
            connection.onRelease = { [self] in takeBack($0, isReusable: $1) }
            busy += 1
            return connection
        }
        for _ in 0..<64 {
            try await dialling.run {
                shared.append(
                    HTTP2ClientConnection(try await connect(settings.tlsForHTTP2), idleTimeout: settings.idleTimeout))
            }
            if let call = reuse(http1: false) { return call }
        }
        throw SocketError.failed("the server takes no HTTP/2 stream")
    }

    private func connect(_ tls: TLSClient?, onStart: (Connection) -> Void = { _ in }) async throws -> Connection {
        guard tls != nil || !url.isSecure else { throw SocketError.failed("TLS is not set up") }
        let open = settings.descriptors.upstreams
        guard open.acquire(limit: settings.descriptors.upstreamLimit) else { throw SocketError.exhausted }
        do {
            let connection = try await Connection.open(
                url.endpoint, at: address, tls: url.isSecure ? tls : nil, on: loop,
                until: loop.now + settings.connectTimeout, onStart: onStart)
            connection.onClose = { open.release() }
            return connection
        } catch {
            open.release()
            throw error
        }
    }

    private func call(on connection: HTTP2ClientConnection) -> any ClientStream {
        busy += 1
        return connection.call(sendTimeout: settings.sendTimeout) { [self] in busy -= 1 }
    }

    private func takeBack(_ connection: HTTP1ClientConnection, isReusable: Bool) {
        busy -= 1
        connection.idleSince = loop.now
        guard isReusable, !isRetired, idle.count < Self.maximumIdle else { return discard(connection) }
        idle.append(connection)
    }

    private func isFresh(_ connection: HTTP1ClientConnection) -> Bool {
        connection.isQuiet && loop.now - connection.idleSince < settings.idleTimeout
            && loop.now - connection.openedAt < settings.maximumAge
    }

    private func discard(_ connection: HTTP1ClientConnection) {
        connection.onRelease = nil
        connection.abort()
    }

    /// Closes connections that are dead, idle for too long or too old.
    func sweep() {
        idle.removeAll { connection in
            guard isRetired || !isFresh(connection) else { return false }
            discard(connection)
            return true
        }
        for connection in shared where isRetired || loop.now - connection.openedAt >= settings.maximumAge {
            connection.retire()
        }
        shared.removeAll { !$0.isUsable }
    }

    func retire() {
        isRetired = true
        sweep()
    }
}
