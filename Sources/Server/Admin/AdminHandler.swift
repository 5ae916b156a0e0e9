import Gateway
import HTTP
import Net
import Operations
import Policy
import Primitives

/// The admin listener: health checks, and the routes of the console for those whose role allows them.
final class AdminHandler: HTTPHandler {
    private let runtime: LoopRuntime
    private let routes: [AdminRoute]

    init(_ runtime: LoopRuntime, routes: [AdminRoute]) {
        self.runtime = runtime
        self.routes = routes
    }

    func handle(_ exchange: any Exchange) async {
        var response: Response
        do { response = try await answer(exchange) } catch { response = Self.problem(for: error).response }
        response.headers.add("Cache-Control", "no-store")
        response.headers.add("X-Content-Type-Options", "nosniff")
        response.headers.add("Cross-Origin-Resource-Policy", "same-origin")
        response.headers.add(
            "Content-Security-Policy",
            "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
                + "form-action 'none'; base-uri 'none'; frame-ancestors 'none'")
        await exchange.sendInPieces(response)
    }

    private func answer(_ exchange: any Exchange) async throws -> Response {
        let request = exchange.request
        let method = request.method == "HEAD" ? "GET" : request.method
        if method == "GET", let health = health(at: request.path.text) { return health }
        let assembly = runtime.assembly
        guard let settings = assembly.configuration.policy.admin else {
            throw AdminProblem(403, "the policy has no `admin`")
        }
        let staff = try await AdminAccess(
            settings: settings, singleSignOn: assembly.singleSignOn, localToken: assembly.configuration.consoleToken
        ).identify(exchange)

        let segments = request.path.text.pieces("/").map(\.percentDecoded.text)
        for route in routes where route.method == method {
            let pattern = route.path.pieces("/")
            guard pattern.elementsEqual(segments, by: { $0 == "*" || $0 == $1 }) else { continue }
            guard staff.role >= route.role else {
                throw AdminProblem(403, "this takes the role \(route.role), and yours is \(staff.role)")
            }
            let deadline = runtime.state.loop.now + .seconds(30)
            let body =
                method == "GET" ? [] : try await exchange.readBody(limit: AdminRequest.maximumBody, until: deadline)
            let name = pattern.firstIndex(of: "*").map { segments[$0] } ?? ""
            guard let response = try await route.answer(AdminRequest(request, body: body, name: name, from: staff))
            else { throw AdminProblem(404, "not found") }
            return response
        }
        throw AdminProblem(404, "no such method and path")
    }

    private static func problem(for error: any Error) -> AdminProblem {
        switch error {
        case let problem as AdminProblem: problem
        case HTTPFault.bodyTooLarge: AdminProblem(413, "the body is over 4 MiB")
        case is InvalidAction, is HTTPFault: AdminProblem(400, "\(error)")
        default: AdminProblem(503, "\(error)")
        }
    }

    private func health(at path: String) -> Response? {
        guard path == "/readyz" else {
            return path == "/healthz" ? Response(type: "text/plain", body: "ok\n".bytes) : nil
        }
        // The store is left out: its outage would take every replica away, and the public routes with them.
        let isDraining = runtime.services.isDraining.load(ordering: .relaxed)
        return Response(
            status: isDraining ? 503 : 200, type: "text/plain", body: (isDraining ? "draining\n" : "ready\n").bytes)
    }
}
