import Gateway
import Net
import Operations
import Policy
import Primitives
import Telemetry

/// Looking up installs and users, changing them, and the audit log.
final class SupportRoutes {

    private let runtime: LoopRuntime
    private let loops: [LoopBound<LoopRuntime>]

    init(_ runtime: LoopRuntime, among loops: [LoopBound<LoopRuntime>]) {
        self.runtime = runtime
        self.loops = loops
    }

    var all: [AdminRoute] { reading + changing }

    private var reading: [AdminRoute] {
        [
            .api("GET", "/api/refusals", .support) { [self] request in
                let texts = [request.query("q")?.trimmed ?? ""].filter { !$0.isEmpty }
                return try await search().refusals(RefusalQuery(holding: texts, where: request.query))
            },
            .api("GET", "/api/search", .support) { [self] request in
                guard let query = request.query("q")?.trimmed, !query.isEmpty else {
                    throw AdminProblem(
                        400,
                        "`q` takes a user's, an install's or a request's id, an address, a prefix or an attestation key"
                    )
                }
                return try await search().all(matching: query)
            },
            .api("GET", "/api/installs", .support) { [self] request in
                let page = try await installs.page(after: request.query("cursor"), where: InstallFilter(request.query))
                return .of(["installs": page.installs.map(\.fullJSON), "cursor": page.cursor])
            },
            .api("GET", "/api/bans", .support) { [self] request in
                let page = try await installs.bannedUsers(after: request.query("cursor"))
                return .of(["bans": page.bans, "cursor": page.cursor])
            },
            .api("GET", "/api/installs/*", .support) { [self] in try await SupportSearch(in: installs).install($0.name)
            },
            .api("GET", "/api/users/*", .support) { [self] in try await SupportSearch(in: installs).user($0.name) },
            .api("GET", "/api/audit", .admin) { [self] request in
                let entries = try await AuditLog(store: runtime.state.store).entries(
                    limit: request.number("limit", in: 1...AuditLog.largestPage) ?? 200,
                    skipping: request.number("skip", in: 0...AuditLog.capacity) ?? 0)
                return .of(["entries": entries])
            },
        ]
    }

    private var changing: [AdminRoute] {
        [
            .api("POST", "/api/installs/*/revoke", .support) { [self] request in
                let result = try await runtime.actions(request).revoke(
                    [request.name], markingDevices: marksDevice(request))[0]
                return result == .unknown
                    ? nil : .of(["revoked": true, "device": result == .revoked ? nil : result.rawValue])
            },
            .api("POST", "/api/installs/*/unrevoke", .support) { [self] in
                try await runtime.actions($0).unrevoke($0.name) ? .of(["unrevoked": true]) : nil
            },
            .api("POST", "/api/installs/*/allow", .support) { [self] request in
                let (tier, span) = try exceptionTerms(request)
                return try await runtime.actions(request).allow(request.name, tier: tier, for: span).map {
                    .of(["allowed": true, "tier": $0.tier, "until": $0.until])
                }
            },
            .api("POST", "/api/users/*/ban", .support) { [self] request in
                let count = try await runtime.actions(request).ban(request.name)
                return .of([
                    "banned": true, "installs": count, "is_known": try await installs.knows(user: request.name),
                ])
            },
            .api("POST", "/api/users/*/allow", .support) { [self] request in
                let (tier, span) = try exceptionTerms(request)
                let (made, count) = try await runtime.actions(request).allow(user: request.name, tier: tier, for: span)
                return .of(["allowed": true, "tier": made.tier, "until": made.until, "installs": count])

            },
            .api("POST", "/api/users/*/unban", .support) { [self] in
                .of(["unbanned": true, "was_banned": try await runtime.actions($0).unban($0.name)])
            },
            .api("POST", "/api/installs/revoke", .admin) { [self] in try await revokeMany($0) },
            .api("POST", "/api/installs/unrevoke", .admin) { [self] in try await unrevokeMany($0) },
            .api("DELETE", "/api/installs/*", .admin) { [self] in
                try await runtime.actions($0).delete($0.name) ? .of(["deleted": true]) : nil
            },
            .api("DELETE", "/api/users/*", .admin) { [self] in
                try await runtime.actions($0).forget(user: $0.name) ? .of(["deleted": true]) : nil
            },
        ]
    }

    private var installs: InstallService { runtime.installs }

    private func search() async throws -> SupportSearch {
        var local: [AccessRecord] = []
        for bound in loops { local += try await bound.use(\.state.refusals.recent) }
        return SupportSearch(in: installs, local: local)
    }

    private func exceptionTerms(_ request: AdminRequest) throws -> (tier: String, span: TimeSpan) {
        (
            try request.required("tier", "a tier's name") { $0.string },
            try request.required("for", "a time such as \"30d\"") { $0.string.flatMap { TimeSpan($0) } }
        )
    }

    private func marksDevice(_ request: AdminRequest) throws -> Bool {
        try request.member("device", "true or false") { $0.bool } ?? false
    }

    private func revokeMany(_ request: AdminRequest) async throws -> JSON {
        let list = try ListRequest(request)
        let results = try await runtime.actions(request).revoke(
            list: list.ids, markingDevices: marksDevice(request), isDryRun: list.isDryRun)
        var reply = list.reply(unknown: results.map { $0 == .unknown })
        reply["revoked"] = results.count { $0 != .unknown }.json
        reply["cannot_mark"] = results.count { $0 == .cannotMark }.json
        return reply
    }

    private func unrevokeMany(_ request: AdminRequest) async throws -> JSON {
        let list = try ListRequest(request)
        let results = try await runtime.actions(request).unrevoke(list: list.ids, isDryRun: list.isDryRun)
        var reply = list.reply(unknown: results.map { $0 == .unknown })
        reply["unrevoked"] = results.count { $0 == .unrevoked }.json
        reply["kept"] = zip(list.ids, results).filter { $1 == .kept }.map(\.0).json
        return reply
    }
}
