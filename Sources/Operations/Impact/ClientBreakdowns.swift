import Primitives
import Telemetry

/// Answers "who is locked out?" for one route: by app, model and system, and for the rest by kind of user agent.
struct ClientBreakdowns {
    private static let members: [(name: String, dimension: Series.Dimension)] = [
        ("apps", .app), ("models", .model), ("os_versions", .osVersion), ("user_agents", .userAgent),
    ]

    private let route: RouteStats

    /// A report of chosen routes has room for more names.
    init(_ route: RouteStats?, isChosen: Bool) {
        var route = route ?? RouteStats()
        route.foldRareDevices(beyond: isChosen ? 200 : 50)
        self.route = route
    }

    func json(candidate: String = "") -> JSON {
        .object(Self.members.map { JSON.Member($0.name, rows($0.dimension, candidate: candidate).json) })
    }

    /// Those with the most clients shut out first.
    private func rows(_ dimension: Series.Dimension, candidate: String) -> [JSON] {
        let all = route.tallies.keys.filter { $0.dimension == dimension && !$0.isRefused && $0.candidate == candidate }
        let rows = Dictionary(grouping: all.map { ClientSeries(of: $0) }, by: \.name).map { name, sources in
            func sum(_ part: ClientSeries.Part) -> Tally {
                var sum = Tally(of: sources[0].series(part))
                for source in sources {
                    if let tally = route.tallies[source.series(part, candidate: candidate)] { sum.add(tally) }
                }
                return sum
            }
            let counts = ImpactReport.counts(sum(.all), refused: sum(.refused))
            let lockedOut = min(counts.clientsRefused, sum(.lockedOut).clients)
            var row = ImpactReport.row(name, counts)
            row["clients_locked_out"] = lockedOut.json
            return (order: (-lockedOut, -counts.clientsRefused, -counts.clients, name), json: row)
        }
        return rows.sorted { $0.order < $1.order }.map(\.json)
    }
}
