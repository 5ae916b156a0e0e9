import HTTP
import Policy
import Primitives

/// Finds who answers a request: one of the gateway's own endpoints, or a route.
package final class Router {
    enum Match {
        case local(any Endpoint)
        case routes(RouteMatch)
    }

    private let routes: RouteTable
    private let endpoints: [any PathEndpoint]
    /// In the order of `endpoints`.
    private let paths: [Bytes]
    private let answersLocally: Bool
    /// Some endpoint lies outside the reserved prefix.
    private let hasOtherPrefixes: Bool

    /// With no endpoints, as for forward auth, every request goes to a route, preflights included.
    package init(_ routes: RouteTable, endpoints: [any PathEndpoint]) {
        self.routes = routes
        self.endpoints = endpoints
        paths = endpoints.map(\.path.bytes)
        answersLocally = !endpoints.isEmpty
        hasOtherPrefixes = endpoints.contains { !$0.path.hasPrefix("/attest/v1/") }
    }

    func match(_ context: RequestContext, _ record: inout RequestRecord) throws(Failure) -> Match {
        if answersLocally, let endpoint = try endpoint(for: context, &record) { return .local(endpoint) }
        do {
            let match = try routes.match(context)
            record.route = match.route
            return .routes(match)
        } catch {
            record.decision = .deny(error)
            throw error
        }
    }

    func destination(of context: RequestContext) -> AdmissionControl.Destination? {
        var record = RequestRecord()
        guard let match = try? match(context, &record) else { return nil }
        // Forward auth only answers.
        guard answersLocally, case .routes(let found) = match else { return .gateway }
        return found.route.forwarding.upstream.map { .upstream($0) }
    }

    private func endpoint(for context: RequestContext, _ record: inout RequestRecord) throws(Failure) -> (any Endpoint)?
    {
        let isReserved = context.request.target.starts(withText: "/attest/v1/")
        if isReserved || hasOtherPrefixes, case let path = context.request.path,
            let index = paths.firstIndex(where: { $0.count == path.count && $0.elementsEqual(path) })
        {
            let found = endpoints[index]
            record.endpoint = found.path
            if context.request.method == "OPTIONS", let cors = context.snapshot.webCORS,
                let preflight = Preflight(context.request, under: cors)
            {
                return preflight
            }
            return found.methods.contains(context.request.method) ? found : WrongMethod(allowed: found.methods)
        }
        guard !isReserved else { throw Failure(.noRoute, "no_endpoint", "the gateway has no such endpoint") }
        return context.request.method == "OPTIONS" ? Preflight(context.request, routes: routes) : nil
    }
}

private struct WrongMethod: Endpoint {
    let allowed: [String]

    func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        let list = allowed.joined(separator: ", ")
        let failure = Failure(.methodNotAllowed, "method", "expected \(list), saw \(context.request.method)")
        record.failure = failure
        var response = failure.response(requestID: context.id)
        response.headers.add("Allow", list)
        return response
    }
}
