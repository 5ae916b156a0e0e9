import Policy
import Primitives

extension Policy {
    /// One address from each of the blocks that Google's load balancers connect from, and that nobody else does.
    private static let googleFrontEnds: [IPAddress] = ["35.191.0.1", "130.211.0.1"].compactMap { IPAddress($0) }
    private static let unrelatedAddress: IPAddress? = IPAddress("192.0.2.1")
    private static let googleIdleTimeout: TimeSpan = .seconds(600)

    /// Google's load balancer can be told by its addresses, and needs two settings that are easy to miss.
    var loadBalancerWarnings: [String] {
        let google = trustedProxies.filter { range in
            Self.googleFrontEnds.contains(where: range.contains) && Self.unrelatedAddress.map(range.contains) == false
        }
        guard !google.isEmpty, !usesProxyProtocol else { return [] }
        var found: [String] = []
        if google.count == trustedProxies.count {
            found.append(
                "Google's load balancer ends X-Forwarded-For with its own public address, so all users count as one client; add that address to `trusted_proxies`"
            )
        }
        if limits.idleTimeout <= Self.googleIdleTimeout {
            found.append(
                "Google's load balancer keeps idle connections for 600s, and answers 502 if one closes as it sends; set `limits.idle_timeout: 620s`"
            )
        }
        return found
    }
}
