import HTTP
import Primitives

/// Where a request comes from, as far as the proxies before the gateway say.
extension RequestContext {
    private static let maximumHops: Int = 16

    package var isFromTrustedProxy: Bool {
        source != .client || !snapshot.policy.trustedProxies.isEmpty && isTrusted(exchange.peer)
    }

    /// The nearest address, reading `X-Forwarded-For` from the right, that is not a trusted proxy.
    package var client: IPAddress { isFromTrustedProxy ? walk(past: isTrusted).address : exchange.peer }

    /// The same, past what looks like a load balancer that the policy does not list. A client may be able to choose
    /// it, so it serves only to sort clients into shares and to count them.
    package var apparentClient: IPAddress {
        guard request.headers["x-forwarded-for"] != nil else { return exchange.peer }
        guard isFromTrustedProxy || exchange.peer.isPrivate || snapshot.policy.trustedProxies.isEmpty else {
            return exchange.peer
        }
        return walk { isTrusted($0) || $0.isPrivate }.address
    }

    /// The client's network. Nil behind a load balancer that the policy does not list, whose own is nobody's.
    package var clientNetwork: Network? {
        let address = client
        return request.headers["x-forwarded-for"] != nil && address.isPrivate && !address.isLoopback && isRelayed
            ? nil : address.network
    }

    /// Whether `client` says that it forwards the request for someone else.
    var isRelayed: Bool {
        guard isFromTrustedProxy else {
            return request.headers.contains(named: { $0.isClientAddressHeader })
        }
        return walk(past: isTrusted).hasMore
    }

    /// Reads `X-Forwarded-For` from the right, up to the first address that is no proxy.
    private func walk(past isProxy: (IPAddress) -> Bool) -> (address: IPAddress, hasMore: Bool) {
        var address = exchange.peer
        var hops = (request.headers.joined("x-forwarded-for") ?? []).split { $0.is(",") }.suffix(Self.maximumHops)
        while let next = hops.last.flatMap(IPAddress.init(hop:)) {
            address = next
            hops.removeLast()
            guard isProxy(next) else { break }
        }
        return (address, !hops.isEmpty)
    }

    func isTrusted(_ address: IPAddress) -> Bool { snapshot.policy.trustedProxies.contains { $0.contains(address) } }
}

extension IPAddress {
    /// As a proxy writes it, perhaps with a port.
    init?(hop: ByteSlice) {
        let text = hop.trimmed.text
        guard let address = IPAddress(text) ?? HostPort(text, defaultPort: 0).flatMap({ IPAddress($0.host) }) else {
            return nil
        }
        self = address
    }
}
