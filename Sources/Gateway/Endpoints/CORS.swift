import HTTP
import Net
import Policy
import Primitives

/// A browser sends no credentials with a preflight, so the gateway answers it for its own endpoints and for routes
/// with `cors`.
struct Preflight: Endpoint {
    fileprivate let route: Route?
    private let cors: Route.CORS
    private let origin: ByteSlice
    private let method: ByteSlice

    /// Nil unless this `OPTIONS` request is a preflight for such a route.
    init?(_ request: RequestHead, routes: RouteTable) {
        var intended = request
        intended.method = request.headers["access-control-request-method"]?.text ?? ""
        guard intended.method.slice.isToken, let route = try? routes.match(intended).route,
            let cors = route.requirements.cors
        else { return nil }
        self.init(request, under: cors, route: route)
    }

    /// Nil unless this `OPTIONS` request is a preflight.
    init?(_ request: RequestHead, under cors: Route.CORS, route: Route? = nil) {
        guard let origin = request.headers["origin"], let method = request.headers["access-control-request-method"],
            method.isToken
        else { return nil }
        self.route = route
        self.cors = cors
        self.origin = origin
        self.method = method
    }

    fileprivate var refusal: Failure? {
        guard cors.allows(origin) else {
            return Failure(
                .originNotAllowed, "origin",
                "expected origin \(cors.origins.joined(separator: " or ")), saw \(origin.text.clipped())")
        }
        return nil
    }

    func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        record.route = route
        if let refusal { throw refusal }
        var response = Response(status: 204)
        response.headers.add("Access-Control-Allow-Methods", bytes: method)
        if let wanted = context.request.headers.joined("access-control-request-headers") {
            response.headers.add("Access-Control-Allow-Headers", bytes: wanted)
        }
        response.headers.add("Access-Control-Max-Age", String(cors.maxAge.seconds))
        response.headers.add("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers")
        return response
    }
}

extension RouteTable {
    /// What the gateway would answer to an `OPTIONS` request. Nil unless it is a preflight for a route with `cors`.
    package func preflight(_ request: RequestHead) -> (route: Route, refusal: Failure?)? {
        guard let preflight = Preflight(request, routes: self), let route = preflight.route else { return nil }
        return (route, preflight.refusal)
    }
}

extension Route.CORS {
    fileprivate func allows(_ origin: ByteSlice) -> Bool {
        origins.contains("*") || origins.contains(origin.text.lowercased())
    }

    /// Lets an allowed page read the response, refusals included. The route's word replaces the upstream's.
    func decorate(_ headers: inout Headers, for request: RequestHead) {
        headers.remove("access-control-allow-origin")
        headers.remove("access-control-allow-credentials")
        headers.add("Vary", "Origin")
        guard let origin = request.headers["origin"], allows(origin) else { return }
        headers.add("Access-Control-Allow-Origin", bytes: origin)
        if allowsCredentials { headers.add("Access-Control-Allow-Credentials", "true") }
        // gRPC-Web has its status in the headers when a call fails at once.
        let ofCall = headers["grpc-status"] == nil ? "" : ", grpc-status, grpc-message, grpc-status-details-bin"
        headers.add(
            "Access-Control-Expose-Headers", "X-Attest-Error, X-Attest-Action, X-Request-Id, Retry-After" + ofCall)
    }
}
