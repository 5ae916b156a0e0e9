import Gateway
import HTTP
import Net
import Primitives

/// Asks each address behind one of an upstream's URLs for its health check, or else for `OPTIONS /`. A connection alone
/// would not show the wrong protocol, or a client certificate that is refused after the handshake.
struct UpstreamProbe {
    let url: HTTPURL
    let settings: UpstreamSettings
    let loop: EventLoop

    func run() async throws -> Probe.Finding {
        let addresses = try await loop.resolve(url.endpoint.host, until: loop.now + settings.connectTimeout)
        var proof: String?
        var doubts: [String] = []
        var faults: [String] = []
        for address in addresses {
            let prefix = addresses.count > 1 ? "\(address): " : ""
            do {
                switch try await ask(address) {
                case .proved(let what, _): proof = what
                case .unproved(let why): doubts.append(prefix + why)
                }
            } catch { faults.append(prefix + "\(error)") }
        }
        if let proof { return .proved(proof, warnings: doubts + faults) }
        guard doubts.isEmpty else { return .unproved((doubts + faults).joined(separator: "; ")) }
        throw OperatorError(faults.joined(separator: "; "))
    }

    private func ask(_ address: IPAddress) async throws -> Probe.Finding {
        if let path = settings.healthCheck?.path {
            let status = try await status(of: "GET", path, settings.healthCheckHeaders, at: address)
            guard (200..<400).contains(status) else { throw OperatorError("its health check answers \(status)") }
            return .proved("its health check answers \(status)")
        }
        let status: Int
        do { status = try await self.status(of: "OPTIONS", "/", Headers(), at: address) } catch UpstreamError.timedOut {
            return .unproved("it takes connections, but did not answer OPTIONS / within \(settings.connectTimeout)")
        } catch  where settings.usesHTTP2 {
            // A gRPC server may reset any other request.
            let headers = Headers([("Content-Type", "application/grpc"), ("TE", "trailers")])
            status = try await self.status(of: "POST", "/grpc.health.v1.Health/Check", headers, at: address)
        }
        // A proxy says so for an API that it cannot reach, and a TLS port for a request in the clear.
        guard ![400, 502, 503, 504].contains(status) else {
            return .unproved("it answers OPTIONS / with \(status); check the scheme and port, or set `health_check`")
        }
        return .proved("it answers in HTTP")
    }

    private func status(of method: String, _ path: String, _ headers: Headers, at address: IPAddress) async throws
        -> Int
    {
        var one = settings
        one.addresses = [url]
        one.healthCheck = nil
        let upstream = Upstream(one, on: loop) { _, _ in [address] }
        defer { upstream.retire() }
        var head = RequestHead(method: method, target: path.slice, headers: headers)
        head.headers.add("Host", settings.host ?? url.authority)
        return try await upstream.fetch(head, timeout: settings.connectTimeout, retries: false).status
    }
}
