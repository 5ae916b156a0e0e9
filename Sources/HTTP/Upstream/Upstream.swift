import Net
import Primitives

/// Where an upstream is, and how to treat it.
package struct UpstreamSettings: Sendable {
    package var addresses: [HTTPURL]
    /// Needed when an address is `https`.
    package var tls: TLSClient?
    /// The same, offering `h2`. A WebSocket still needs the other.
    package var tlsForHTTP2: TLSClient?
    package var usesHTTP2: Bool = false
    package var connectTimeout: TimeSpan = .seconds(5)
    package var sendTimeout: TimeSpan = .seconds(60)
    /// Shorter than the usual servers wait, so that a connection is not closed just as it is used.
    package var idleTimeout: TimeSpan = .seconds(4)
    package var maximumAge: TimeSpan = .minutes(5)
    package var resolveEvery: TimeSpan = .seconds(10)
    package var healthCheck: (path: String, every: TimeSpan)?
    /// The `Host` of health checks, in place of the address.
    package var host: String?
    /// Sent with every health check.
    package var healthCheckHeaders: Headers = Headers()
    package var descriptors: DescriptorBudget = .process

    package init(addresses: [HTTPURL]) { self.addresses = addresses }
}

/// Why an upstream gave no response.
package enum UpstreamError: Error, CustomStringConvertible {
    case unavailable(String)
    case timedOut(after: TimeSpan)

    package var description: String {
        switch self {
        case .unavailable(let why): why
        case .timedOut(let span): "no response within \(span)"
        }
    }
}

/// One loop's way to an upstream: its addresses, their health and their connections. It must be retired.
package final class Upstream {
    package typealias Resolver = (_ host: String, _ deadline: Deadline) async throws -> [IPAddress]

    let loop: EventLoop
    private let settings: UpstreamSettings
    private let resolver: Resolver
    private let resolving: SingleFlight<Void> = SingleFlight()
    private var backends: [Backend] = []
    private var turn: Int = 0
    private var jobs: [PeriodicTask] = []
    private var isRetired: Bool = false

    /// Starts from the addresses and the health that `previous`, of the same loop, knew. The caller retires that one.
    package init(
        _ settings: UpstreamSettings, on loop: EventLoop, replacing previous: Upstream? = nil, resolver: Resolver? = nil
    ) {
        self.settings = settings
        self.loop = loop
        self.resolver = resolver ?? { try await loop.resolve($0, until: $1) }
        if let previous { inherit(previous.backends) }
        repeatEvery(.seconds(1)) { [self] in for backend in backends { backend.sweep() } }
        repeatEvery(settings.resolveEvery) { [self] in try? await resolve() }
        if let check = settings.healthCheck {
            repeatEvery(check.every) { [self] in await checkHealth(path: check.path, timeout: check.every) }
        }
    }

    private func inherit(_ known: [Backend]) {
        for url in settings.addresses {
            var seen: Set<IPAddress> = []
            for old in known where old.url.endpoint.host == url.endpoint.host && seen.insert(old.address).inserted {
                let backend = Backend(url, at: old.address, settings: settings, on: loop)
                if let same = known.first(where: { $0.url == url && $0.address == old.address }) {
                    backend.adoptHealth(of: same)
                }
                backends.append(backend)
            }
        }
    }

    private func repeatEvery(_ interval: TimeSpan, _ job: @escaping () async -> Void) {
        jobs.append(
            PeriodicTask(on: loop) {
                await job()
                return interval
            })
    }

    /// Calls in flight finish; nothing is kept open afterwards.
    package func retire() {
        isRetired = true
        for job in jobs { job.stop() }
        for backend in backends { backend.retire() }
    }

    package var health: (up: Int, all: Int) { (backends.count(where: \.isHealthy), backends.count) }

    /// The least busy healthy address not yet tried. When none is healthy, trying beats refusing.
    func choose(avoiding tried: [Backend]) -> Backend? {
        if backends.count == 1 { return backends[0] }
        turn += 1
        let rank = { (backend: Backend) in
            (tried.contains { $0 === backend } ? 1 : 0, backend.isHealthy ? 0 : 1, backend.busy)
        }
        return backends.indices.lazy.map { self.backends[($0 + self.turn) % self.backends.count] }
            .min { rank($0) < rank($1) }
    }

    var addressCount: Int { backends.count }

    /// A name that stops resolving keeps its last addresses.
    func resolve() async throws {
        try await resolving.run {
            var next: [Backend] = []
            var failure: (any Error)? = nil
            for url in settings.addresses {
                let known = backends.filter { $0.url == url }
                do {
                    next += try await resolver(url.endpoint.host, loop.now + settings.connectTimeout).map { address in
                        known.first { $0.address == address } ?? Backend(url, at: address, settings: settings, on: loop)
                    }
                } catch {
                    next = next + known
                    failure = error
                }
            }
            for old in backends where !next.contains(where: { $0 === old }) { old.retire() }
            backends = next
            if isRetired { retire() }
            if backends.isEmpty, failure as? SocketError == .exhausted { throw HTTPFault.overloaded }
            if backends.isEmpty { throw UpstreamError.unavailable("\(failure ?? SocketError.closed)") }
        }
    }

    private func checkHealth(path: String, timeout: TimeSpan) async {
        for backend in backends {
            var head = RequestHead(method: "GET", target: path.slice, headers: settings.healthCheckHeaders)
            head.headers.add("Host", settings.host ?? backend.url.authority)
            do {
                let relay = Relay(to: self, timeout: timeout, only: backend)
                let status = try await relay.fetch(head, body: [], limit: 1 << 20).status
                backend.passesHealthCheck = (200..<400).contains(status)
            } catch HTTPFault.overloaded {
                // The check never left, so nothing was learnt.
            } catch {
                backend.passesHealthCheck = false
            }
        }
    }

    /// Sends a request and reads the whole response.
    package func fetch(
        _ head: RequestHead, body: Bytes = [], timeout: TimeSpan = .seconds(30), limit: Int = 16 << 20,
        retries: Bool = true
    ) async throws -> Response {
        let relay = Relay(to: self, timeout: timeout)
        relay.mayResend = retries
        return try await relay.fetch(head, body: body, limit: limit)
    }
}
