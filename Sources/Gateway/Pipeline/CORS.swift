import HTTP
import Net
import Policy
import Primitives

extension Worker {
    /// A browser sends no credentials with a preflight, so a route with `cors` has it answered here.
    func answerPreflight(_ visit: Visit) throws -> Response? {
        let headers = visit.request.headers
        guard visit.request.method == "OPTIONS", let origin = headers["origin"],
            let method = headers["access-control-request-method"], method.isToken
        else { return nil }
        var intended = visit.request
        intended.method = method.text
        guard let route = try? visit.policy.routes.route(for: intended), let cors = route.requirements.cors else {
            return nil
        }
        visit.route = route
        guard cors.allows(origin) else {
            throw Refusal(
                .originNotAllowed, "origin",
                "expected origin \(cors.origins.joined(separator: " or ")), saw \(origin.text.clipped())")
        }
        var response = Response(status: 204)
        response.headers.add("Access-Control-Allow-Methods", bytes: method)
        if let wanted = headers.joined("access-control-request-headers") {
            response.headers.add("Access-Control-Allow-Headers", bytes: wanted)
        }
        response.headers.add("Access-Control-Max-Age", String(cors.maxAge.seconds))
        response.headers.add("Vary", "Access-Control-Request-Method, Access-Control-Request-Headers")
        return response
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
        headers.add("Access-Control-Expose-Headers", "X-Attest-Error, X-Attest-Action, X-Request-Id, Retry-After")
    }
}
