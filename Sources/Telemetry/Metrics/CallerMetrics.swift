import Gateway

/// Counts each caller's requests. It is wired in only when the policy has callers.
package final class CallerMetrics: TelemetrySink {
    private struct Key: Hashable {
        let route: String
        let caller: String
        let outcome: Outcome
    }

    private var counts: [Key: Int] = [:]

    package init() {}

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        guard case .caller(let principal) = record.principal else { return }
        counts[
            Key(route: record.routeName ?? "", caller: principal.caller.name, outcome: record.outcome), default: 0] += 1
    }

    package var snapshot: MetricsSnapshot {
        { [counts] in
            var all = MetricsRegistry()
            for (key, count) in counts {
                all.add(.callerRequests, [key.route, key.caller, key.outcome.rawValue], count)
            }
            return all
        }
    }
}
