import HTTP
import Policy
import Primitives

extension RequestContext {
    /// Whether a browser says that another site's page made a request that can change something. Such a request
    /// carries the user's cookies, certificate and address without the user's wish.
    func isCrossSiteWrite(allowing cors: Route.CORS?) -> Bool {
        let isWebSocket = request.isWebSocket || request.headers["sec-websocket-key"] != nil
        guard isWebSocket || !["GET", "HEAD", "OPTIONS"].contains(request.method) else { return false }
        let origin = request.headers["origin"]?.text.lowercased()
        let policy = snapshot.policy
        let listed = (cors?.origins ?? []) + (snapshot.webCORS?.origins ?? []) + policy.publicURLs.map(\.origin)
        if let origin, origin != "*", listed.contains(origin) { return false }
        if let site = request.headers["sec-fetch-site"] { return site.equalsIgnoringCase("cross-site") }
        guard let origin else { return false }
        let hosts = [request.host] + (isFromTrustedProxy ? request.forwardedHosts : [])
        return !hosts.map { $0.text.lowercased() }.contains { origin == "https://" + $0 || origin == "http://" + $0 }
    }
}
