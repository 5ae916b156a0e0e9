import Policy
import Primitives
import Synchronization

/// The networks from which each install has lately called. Most installs have one, and cost a few bytes.
final class NetworkVisits: Sendable {
    struct Visit {
        let network: Network
        var at: Timestamp
    }

    private struct State {
        var limit: Rate = Rate(count: 0, period: .zero)
        var single: BoundedCache<UInt64, Visit> = BoundedCache(capacity: 0)
        /// Each with when the fleet was last told of it.
        var several: BoundedCache<UInt64, [(visit: Visit, sharedAt: Timestamp)]> = BoundedCache(capacity: 0)
    }

    struct Outcome {
        /// What the other replicas must be told, since each may see only some of the networks.
        var toShare: [Visit] = []
        /// The install's networks, if they are too many.
        var excess: [Network]?
    }

    private let state: Mutex<State> = Mutex(State())

    /// `isShared` for a visit that has come through the feed.
    func note(_ visit: Visit, by install: InstallID, limit: Rate, isShared: Bool) -> Outcome {
        state.withLock { state in
            if state.limit != limit {
                state = State(
                    limit: limit, single: BoundedCache(capacity: 190_000),
                    several: BoundedCache(capacity: 300_000 / (limit.count + 4)))
            }
            let start = visit.at - limit.period
            var visits = state.several.value(for: install.short)?.filter { $0.visit.at > start } ?? []
            if visits.isEmpty {
                let earlier = state.single.update(install.short, initial: visit) { known in
                    defer { if !isShared { known = visit } }
                    return known
                }
                if earlier.network != visit.network, earlier.at > start {
                    visits = [(earlier, .distantPast)]
                } else if !isShared {
                    return Outcome()
                }
            }
            if let index = visits.firstIndex(where: { $0.visit.network == visit.network }) {
                visits[index].visit.at = max(visits[index].visit.at, visit.at)
                if isShared { visits[index].sharedAt = max(visits[index].sharedAt, visit.at) }
            } else {
                visits.append((visit, isShared ? visit.at : .distantPast))
            }
            var outcome = Outcome()
            if visits.count > limit.count {
                visits = visits.sorted { $0.visit.at < $1.visit.at }.suffix(limit.count + 1)
                outcome.excess = visits.map(\.visit.network)
            } else if visits.count > 1 {
                for index in visits.indices
                where (visits[index].visit.at - visits[index].sharedAt).milliseconds > limit.period.milliseconds / 2 {
                    visits[index].sharedAt = visits[index].visit.at
                    outcome.toShare.append(visits[index].visit)
                }
            }
            state.several.insert(visits, for: install.short)
            return outcome
        }
    }
}
