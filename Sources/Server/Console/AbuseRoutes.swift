import Abuse
import Operations
import Policy
import Primitives

/// Findings and blocks.
final class AbuseRoutes {
    private let runtime: LoopRuntime

    init(_ runtime: LoopRuntime) { self.runtime = runtime }

    var all: [AdminRoute] {
        [
            .api("GET", "/api/abuse", .support) { [self] _ in
                try await reports().overview(under: runtime.services.fleet.override?.relaxation)
            },
            .api("GET", "/api/findings", .support) { [self] request in
                let signal = request.query("signal").flatMap(Signal.init(rawValue:))
                guard signal != nil || request.query("signal") == nil else {
                    throw AdminProblem(400, "`signal` takes one of \(SignalSet.all)")
                }
                return try await reports().list(
                    limit: request.number("limit", in: 1...FindingReports.largestPage) ?? 100,
                    skipping: request.number("skip", in: 0...1_000_000) ?? 0, of: signal)
            },
            .api("GET", "/api/findings/*", .support) { [self] in
                try await reports().finding($0.name, after: $0.number("cursor", in: 0...1_000_000) ?? 0)
            },
            .api("POST", "/api/findings/*/dismiss", .support) { [self] request in
                let quiet = try Self.span(in: request) ?? SupportActions.usualQuiet
                return try await runtime.actions(request).dismiss(request.name, for: quiet).map {
                    .of(["dismissed": true, "installs": $0.members.count, "until": runtime.services.clock() + quiet])
                }
            },
            .api("POST", "/api/installs/*/report", .support) { [self] request in
                let label = try request.required("label", "a word such as \"chargeback\"") { $0.string }
                return try await runtime.actions(request).report(request.name, as: label)
                    ? .of(["reported": true]) : nil
            },
            .api("GET", "/api/blocks", .support) { [self] _ in
                try await runtime.assembly.abuse.catchUp(at: runtime.services.clock())
                return .of(["blocks": runtime.services.abuse.blocks.map(\.json)])
            },
            .api("POST", "/api/blocks", .admin) { [self] request in
                let order = try BlockOrder(
                    kind: request.required("kind", "attestation_key or network") { $0.string },
                    value: request.required("value", "a key's digest or a network") { $0.string },
                    for: Self.span(in: request), since: request.member("since", "a time") { $0.string },
                    at: runtime.services.clock())
                let isPreview = try request.member("dry_run", "true or false") { $0.bool } ?? false
                return try await runtime.actions(request).block(order, isPreview: isPreview)
            },
            .api("DELETE", "/api/blocks/*", .admin) { [self] in
                try await runtime.actions($0).unblock($0.name) ? .of(["lifted": true]) : nil
            },
        ]
    }

    private func reports() async throws -> FindingReports { try await FindingReports(in: runtime.installs) }

    private static func span(in request: AdminRequest) throws -> TimeSpan? {
        try request.member("for", "a time such as \"30d\"") { $0.string.flatMap { TimeSpan($0) } }
    }
}
