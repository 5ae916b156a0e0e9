import HTTP
import Net
import Policy
import Primitives
import Store

/// The admin listener: health checks, metrics, the JSON API and the dashboard.
final class AdminHandler: HTTPHandler {
    private let worker: Worker
    private let overview: Overview
    private let isOnLoopback: Bool

    init(_ worker: Worker, among workers: [LoopBound<Worker>], listen: HostPort, main: HTTPServer) {
        self.worker = worker
        overview = Overview(worker, among: workers, main: main)
        isOnLoopback = listen.isLoopback
    }

    func handle(_ exchange: any Exchange) async {
        var response: Response
        do { response = try await answer(exchange.request) } catch { response = Self.problem(503, "\(error)") }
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
        let path = request.path.text
        if method == "GET", path == "/healthz" { return Response(type: "text/plain", body: "ok\n".bytes) }
        if method == "GET", path == "/readyz" {
            // The store is left out: its outage would take every replica away, and the public routes with them.
            let isDraining = worker.services.isDraining.load(ordering: .relaxed)
            return Response(
                status: isDraining ? 503 : 200, type: "text/plain", body: (isDraining ? "draining\n" : "ready\n").bytes)
        }
        if let refusal = refusal(of: request) { return refusal }
        switch (method, path) {
        case ("GET", "/"): return Response(type: "text/html; charset=utf-8", body: PackageResources.dashboard_html)
        case ("GET", "/dashboard.css"): return Response(type: "text/css", body: PackageResources.dashboard_css)
        case ("GET", "/dashboard.js"):
            return Response(type: "text/javascript; charset=utf-8", body: PackageResources.dashboard_js)
        case ("GET", "/metrics"):
            return Response(
                type: "text/plain; version=0.0.4", body: try await overview.everything().prometheusText.bytes)
        case ("GET", "/api/overview"): return Response(json: try await overview.json())
        case ("GET", "/api/refusals"):
            return Response(json: .of(["refusals": try await overview.refusals(matching: request.query("q") ?? "")]))
        default:
            return try await answerInstalls(method, path.pieces("/").dropFirst().map(\.percentDecoded.text), request)
        }
    }

    private func answerInstalls(_ method: String, _ segments: [String], _ request: RequestHead) async throws -> Response
    {
        let desk = worker.desk
        let name = segments.count > 2 ? segments[2] : ""
        let shape = segments.enumerated().map { $0 == 2 ? "*" : $1 }.joined(separator: "/")
        let found: JSON?
        switch (method, shape) {
        case ("GET", "api/installs"):
            let page = try await desk.page(after: request.query("cursor"))
            found = .of(["installs": try await desk.summaries(of: page.records), "cursor": page.cursor])
        case ("GET", "api/installs/*"): found = try await desk.story(of: name)
        case ("POST", "api/installs/*/revoke"): found = done("revoked", name, try await desk.revoke(name))
        case ("DELETE", "api/installs/*"): found = done("deleted", name, try await desk.delete(name))
        case ("GET", "api/users/*"): found = try await desk.history(of: name)
        case ("DELETE", "api/users/*"): found = done("deleted", nil, try await desk.forget(user: name))
        default: return Self.problem(404, "no such method and path")
        }
        return found.map { Response(json: $0) } ?? Self.problem(404, "not found")
    }

    private func done(_ action: String, _ install: String?, _ wasFound: Bool) -> JSON? {
        guard wasFound else { return nil }
        worker.services.log.event("admin", ["action": action, "install": install])
        return .object([JSON.Member(action, true.json)])
    }

    /// Why a request for anything but a health check is turned away.
    private func refusal(of request: RequestHead) -> Response? {
        let headers = request.headers
        let host = request.host.text.lowercased()
        // A browser says where a request comes from. Following a link to the page itself is harmless.
        let isLink =
            request.method == "GET" && request.path.text == "/" && headers["sec-fetch-dest"]?.text == "document"
        let site = headers["sec-fetch-site"]?.text ?? "none"
        guard isLink || site == "none" || site == "same-origin",
            headers["origin"].map({ ["http://" + host, "https://" + host].contains($0.text.lowercased()) }) ?? true
        else { return Self.problem(403, "requests from other origins are refused") }

        guard let token = worker.configuration.policy.admin?.token else {
            guard isOnLoopback else { return Self.problem(403, "set admin.token to use this off loopback") }
            // Another site's name can be made to resolve to loopback, but it still shows here.
            return HostPort(host, defaultPort: 80)?.isLoopback == true
                ? nil : Self.problem(403, "use localhost or a loopback address")
        }
        if Self.secret(in: headers["authorization"] ?? [])?.equalsSecret(token) == true { return nil }
        var response = Self.problem(401, "send the admin token as a bearer token, or as the password")
        response.headers.add("WWW-Authenticate", "Basic realm=\"attestgate\"")
        return response
    }

    private static func secret(in authorization: ByteSlice) -> String? {
        if authorization.startsIgnoringCase(with: "bearer ") { return authorization.dropFirst(7).trimmed.text }
        return authorization.startsIgnoringCase(with: "basic ")
            ? authorization.dropFirst(6).base64Decoded?.text.cut(at: ":")?.after : nil
    }

    private static func problem(_ status: Int, _ message: String) -> Response {
        Response(status: status, json: .of(["error": message]))
    }
}

extension Worker {
    var desk: InstallService {
        InstallService(store: store, policy: configuration.policy, on: loop, clock: services.clock)
    }
}
