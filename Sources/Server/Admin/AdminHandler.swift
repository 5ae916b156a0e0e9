import Gateway
import HTTP
import Policy
import Primitives

/// The admin listener: health checks, metrics, the JSON API and the dashboard.
final class AdminHandler: HTTPHandler {
    private struct AdminRoute {
        let method: String
        /// `*` stands for one segment, which `answer` is given.
        let path: String
        /// Nil for something that is not there.
        let answer: (_ name: String, RequestHead) async throws -> Response?
    }

    private let runtime: LoopRuntime
    private let overview: Overview

    init(_ runtime: LoopRuntime, overview: Overview) {
        self.runtime = runtime
        self.overview = overview
    }

    private var routes: [AdminRoute] {
        [
            asset("/", "text/html; charset=utf-8", PackageResources.dashboard_html),
            asset("/dashboard.css", "text/css", PackageResources.dashboard_css),
            asset("/dashboard.js", "text/javascript; charset=utf-8", PackageResources.dashboard_js),
            AdminRoute(method: "GET", path: "/metrics") { [overview] _, _ in
                Response(type: "text/plain; version=0.0.4", body: try await overview.metrics().prometheusText.bytes)
            },
            api("GET", "/api/overview") { [overview] _, _ in try await overview.json() },
            api("GET", "/api/refusals") { [overview] _, request in
                .of(["refusals": try await overview.refusals(matching: request.query("q") ?? "")])
            },
            api("GET", "/api/installs") { [runtime] _, request in
                let installs = runtime.installs
                let page = try await installs.page(after: request.query("cursor"))
                return .of([
                    "installs": try await installs.summaries(of: page.records).map(\.json), "cursor": page.cursor,
                ])
            },
            api("GET", "/api/installs/*") { [runtime] id, _ in try await runtime.installs.details(of: id)?.json },
            api("POST", "/api/installs/*/revoke") { [self] id, _ in
                try await runtime.installs.revoke(id) ? done("revoked", install: id) : nil
            },
            api("DELETE", "/api/installs/*") { [self] id, _ in
                try await runtime.installs.delete(id) ? done("deleted", install: id) : nil
            },
            api("GET", "/api/users/*") { [runtime] user, _ in try await runtime.installs.history(of: user) },
            api("DELETE", "/api/users/*") { [self] user, _ in
                try await runtime.installs.forget(user: user) ? done("deleted", install: nil) : nil
            },
        ]
    }

    func handle(_ exchange: any Exchange) async {
        var response: Response
        do { response = try await answer(exchange.request) } catch { response = .problem(503, "\(error)") }
        response.headers.add("Cache-Control", "no-store")
        response.headers.add("X-Content-Type-Options", "nosniff")
        response.headers.add("Cross-Origin-Resource-Policy", "same-origin")
        response.headers.add(
            "Content-Security-Policy",
            "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
                + "form-action 'none'; base-uri 'none'; frame-ancestors 'none'")
        await exchange.send(response)
    }

    private func answer(_ request: RequestHead) async throws -> Response {
        let method = request.method == "HEAD" ? "GET" : request.method
        if method == "GET", let health = health(at: request.path.text) { return health }
        guard let settings = runtime.assembly.configuration.policy.admin else {
            return .problem(403, "the policy has no `admin`")
        }
        if let refusal = settings.refusal(of: request) { return refusal }

        let segments = request.path.text.pieces("/").map(\.percentDecoded.text)
        for route in routes where route.method == method {
            let pattern = route.path.pieces("/")
            guard pattern.elementsEqual(segments, by: { $0 == "*" || $0 == $1 }) else { continue }
            let name = pattern.firstIndex(of: "*").map { segments[$0] } ?? ""
            return try await route.answer(name, request) ?? .problem(404, "not found")
        }
        return .problem(404, "no such method and path")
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

    private func asset(_ path: String, _ type: String, _ bytes: Bytes) -> AdminRoute {
        AdminRoute(method: "GET", path: path) { _, _ in Response(type: type, body: bytes) }
    }

    private func api(_ method: String, _ path: String, _ json: @escaping (String, RequestHead) async throws -> JSON?)
        -> AdminRoute
    {
        AdminRoute(method: method, path: path) { try await json($0, $1).map { Response(json: $0) } }
    }

    private func done(_ action: String, install: String?) -> JSON {
        runtime.services.log.event("admin", ["action": action, "install": install])
        return .object([JSON.Member(action, true.json)])
    }
}

extension LoopRuntime {
    var installs: InstallService {
        InstallService(store: state.store, policy: assembly.configuration.policy, on: state.loop, clock: services.clock)
    }
}
