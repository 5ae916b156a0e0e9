import Gateway
import HTTP
import Net
import Operations
import Primitives
import Telemetry

/// What a viewer may read: the page, the metrics and the fleet's statistics.
final class DashboardRoutes {
    /// Each may hold many megabytes.
    private static let maximumReports: Int = 8

    private let runtime: LoopRuntime
    private let loops: [LoopBound<LoopRuntime>]
    private let overview: Overview
    private let reports: ConcurrencyLimit = ConcurrencyLimit()
    /// Apart from the reports, so that a busy console leaves no gap in the metrics.
    private let scrapes: ConcurrencyLimit = ConcurrencyLimit()

    init(_ runtime: LoopRuntime, among loops: [LoopBound<LoopRuntime>], overview: Overview) {
        self.runtime = runtime
        self.loops = loops
        self.overview = overview
    }

    var all: [AdminRoute] {
        let script = "text/javascript; charset=utf-8"
        return [
            asset("/", "text/html; charset=utf-8", PackageResources.dashboard_html),
            asset("/dashboard.css", "text/css", PackageResources.dashboard_css),
            asset("/dashboard.js", script, PackageResources.dashboard_js),
            asset("/abuse.css", "text/css", PackageResources.abuse_css),
            asset("/abuse.js", script, PackageResources.abuse_js),
            asset("/abuse-blocks.js", script, PackageResources.abuse_blocks_js),
            asset("/abuse-chart.js", script, PackageResources.abuse_chart_js),
            asset("/abuse-finding.js", script, PackageResources.abuse_finding_js),
            asset("/abuse-links.js", script, PackageResources.abuse_links_js),
            asset("/abuse-signals.js", script, PackageResources.abuse_signals_js),
            asset("/address.js", script, PackageResources.address_js),
            asset("/breakdowns.js", script, PackageResources.breakdowns_js),
            asset("/elements.js", script, PackageResources.elements_js),
            asset("/impact.js", script, PackageResources.impact_js),
            asset("/fleet.js", script, PackageResources.fleet_js),
            asset("/replicas.js", script, PackageResources.replicas_js),
            asset("/support.js", script, PackageResources.support_js),
            AdminRoute(method: "GET", path: "/metrics", role: .viewer) { [self] _ in
                try await limited(by: scrapes) {
                    let snapshot = try await overview.metrics()
                    return Response(
                        type: "text/plain; version=0.0.4", body: await inBackground { snapshot().prometheusText })
                }
            },
            .api("GET", "/api/me", .viewer) {
                .of(["name": $0.staff.email ?? $0.staff.name, "role": $0.staff.role.rawValue])
            },
            .api("GET", "/api/overview", .viewer) { [self] _ in try await limited(by: reports, overview.json) },
            .api("GET", "/api/impact", .viewer) { [self] request in
                try await limited(by: reports) { try await impact(request) }
            },
        ]
    }

    private func asset(_ path: String, _ type: String, _ bytes: Bytes) -> AdminRoute {
        AdminRoute(method: "GET", path: path, role: .viewer) { _ in Response(type: type, body: bytes) }
    }

    private func limited<Value>(by limit: ConcurrencyLimit, _ make: () async throws -> Value) async throws -> Value {
        guard limit.acquire(limit: Self.maximumReports) else {
            throw AdminProblem(503, "\(Self.maximumReports) reports are being made; try again in a moment")
        }
        defer { limit.release() }
        return try await make()
    }

    private func impact(_ request: AdminRequest) async throws -> JSON? {
        let hours = try request.number("hours", in: 1...StatsArchive.longestWindow) ?? 24

        for bound in loops { try? await bound.use { try await $0.state.stats.publish() } }
        let configuration = runtime.assembly.configuration
        let report = ImpactReport(
            of: configuration.policy, candidate: configuration.candidate?.policy, hours: hours,
            routes: request.query("route").map { [$0] } ?? [])
        guard report.unknownRoute == nil else { return nil }
        return try await report.read(from: runtime.state.store, at: runtime.services.clock()).json
    }
}
