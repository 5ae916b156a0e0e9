import Gateway
import Operations
import Policy
import Primitives

/// The override, and the list of replicas.
final class FleetRoutes {
    private let runtime: LoopRuntime
    private var fleet: FleetLink { runtime.services.fleet }

    init(_ runtime: LoopRuntime) { self.runtime = runtime }

    var all: [AdminRoute] {
        [
            .api("GET", "/api/replicas", .viewer) { [self] _ in await replicas() },
            .api("GET", "/api/override", .viewer) { [self] _ in override },
            .api("POST", "/api/override", .admin) { [self] request in
                let relaxation = try request.required("relax", "\"tiers\" or \"all\"") {
                    $0.string.flatMap(Relaxation.init)
                }
                let span = try request.required("for", "a time such as \"1h\"") { $0.string.flatMap { TimeSpan($0) } }
                return try await give(relaxation, for: span, request)
            },
            .api("DELETE", "/api/override", .admin) { [self] in try await give(nil, for: .zero, $0) },
        ]
    }

    private var override: JSON { .of(["relax": fleet.override?.relaxation?.rawValue, "until": fleet.override?.until]) }

    private func give(_ relaxation: Relaxation?, for span: TimeSpan, _ request: AdminRequest) async throws -> JSON {
        let order = try Override(relaxation, for: span, at: runtime.services.clock())
        let isShared = try await fleet.give(order, by: request.author(), through: runtime.state.store)
        var reply = override
        reply["scope"] = Self.scope(isShared)
        if !isShared {
            reply["warning"] = "the store is down, so this applies to this replica alone until it is back".json
        }
        return reply
    }

    private func replicas() async -> JSON {
        let (own, now) = (fleet.replica(), runtime.services.clock())
        let list = ReplicaList(store: runtime.state.store)
        let all = runtime.services.revocations.isUp ? try? await list.running(with: own, at: now) : nil
        var reply = ReplicaList.json(of: all ?? [own], at: now)
        reply["self"] = own.id.json
        reply["scope"] = Self.scope(all != nil)
        return reply
    }

    private static func scope(_ isShared: Bool) -> JSON { (isShared ? "fleet" : "replica").json }
}
