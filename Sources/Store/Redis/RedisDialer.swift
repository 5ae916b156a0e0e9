import Net
import Primitives

/// Opens connections to nodes, and tells a node that does not answer from a loop that was too late to hear it.
final class RedisDialer {
    private final class Attempt {
        let started: Deadline
        var wasLoopLate: Bool = false

        init(at started: Deadline) { self.started = started }
    }

    private static let tick: TimeSpan = .milliseconds(50)
    private static let lateTick: TimeSpan = .milliseconds(300)

    private let tls: TLSClient?
    /// The host names among the seeds.
    private let seedNames: [String]
    private let loop: EventLoop
    private var attempts: [Attempt] = []

    init(tls: TLSClient?, seeds: [HostPort], on loop: EventLoop) {
        self.tls = tls
        seedNames = seeds.map(\.host).filter { IPAddress($0) == nil }
        self.loop = loop
    }

    /// The longest that a node has left an attempt unanswered while the loop was listening.
    var silence: TimeSpan { attempts.filter { !$0.wasLoopLate }.map { loop.now - $0.started }.max() ?? .zero }

    func connect(to endpoint: HostPort, mayRetry: Bool = true) async throws -> Connection {
        let attempt = Attempt(at: loop.now)
        var lastTick = loop.now
        let ticker = PeriodicTask(on: loop, after: Self.tick) { [loop] in
            if loop.now - lastTick > Self.lateTick { attempt.wasLoopLate = true }
            lastTick = loop.now
            return Self.tick
        }
        attempts.append(attempt)
        defer {
            ticker.stop()
            attempts.removeAll { $0 === attempt }
        }
        let deadline = loop.now + RedisLink.timeout
        do { return try await open(endpoint, until: deadline) } catch {
            attempt.wasLoopLate = attempt.wasLoopLate || loop.now - lastTick > Self.lateTick
            let isOwnFault = attempt.wasLoopLate && loop.now >= deadline
            if isOwnFault, mayRetry { return try await connect(to: endpoint, mayRetry: false) }
            throw StoreUnavailable(
                "cannot reach Redis at \(endpoint): \(error)" + Self.cure(for: "\(error)"),
                isOverload: isOwnFault || loop.isOverloaded || error as? SocketError == .exhausted,
                isMisconfigured: "\(error)".hasPrefix("TLS"))
        }
    }

    /// A managed Cluster lists its nodes by address, and gives each the certificate of the name in the policy.
    private func open(_ endpoint: HostPort, until deadline: Deadline) async throws -> Connection {
        do { return try await Connection.open(endpoint, tls: tls, on: loop, until: deadline) } catch {
            guard "\(error)".contains("IP address mismatch"), let address = IPAddress(endpoint.host) else {
                throw error
            }
            for name in seedNames {
                let named = HostPort(host: name, port: endpoint.port)
                if let connection = try? await Connection.open(named, at: address, tls: tls, on: loop, until: deadline)
                {
                    return connection
                }
            }
            throw error
        }
    }

    private static func cure(for error: String) -> String {
        if error.contains("mismatch") { return "; set store.tls.server_name to the name in its certificate" }
        let isUntrusted = error.contains("issuer certificate") || error.contains("self-signed")
        return isUntrusted ? "; set store.tls.ca to the authority that signed its certificate" : ""
    }
}
