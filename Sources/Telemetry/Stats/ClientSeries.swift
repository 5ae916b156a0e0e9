import Policy
import Primitives

/// One row of a breakdown by app, model, system or kind of user agent.
///
/// Clients choose some of these names, so they are stored apart from the other figures, and apart by trust. Invented
/// names can then push out only names that were as easy to invent.
package struct ClientSeries: Hashable, Sendable {
    package enum Part: CaseIterable, Sendable { case all, refused, lockedOut }

    /// The row that takes the rarest names.
    package static let rest: String = "other"
    /// After the candidate's revision.
    private static let lockedOutMark: String = "!"

    package let dimension: Series.Dimension
    package let name: String
    package let trust: DeviceLabel.Trust

    package init(_ dimension: Series.Dimension, _ name: String, trust: DeviceLabel.Trust = .vouched) {
        self.dimension = dimension
        self.name = name
        self.trust = trust
    }

    package init(of series: Series) {
        let trust = series.label.utf8.first.flatMap { DeviceLabel.Trust(rawValue: Int($0) - 48) }
        self.init(series.dimension, series.label.bytes.dropFirst().text, trust: trust ?? .anyone)
    }

    package func series(_ part: Part, candidate: String = "") -> Series {
        Series(
            dimension, label, isRefused: part != .all,
            candidate: part == .lockedOut ? candidate + Self.lockedOutMark : candidate)
    }

    fileprivate var label: String { String(trust.rawValue) + name }
}

extension RouteStats {
    /// For each trust, keeps the `limit` models and systems with the most clients, and the `limit` with the most that
    /// are refused. The others are summed, so that no refusal goes missing.
    package mutating func foldRareDevices(beyond limit: Int) {
        let rows = Dictionary(grouping: tallies.keys.filter { [.model, .osVersion].contains($0.dimension) }) {
            ClientSeries(of: $0)
        }
        let groups = Dictionary(grouping: rows.keys) { ClientSeries($0.dimension, ClientSeries.rest, trust: $0.trust) }
        for (rest, names) in groups where names.count > limit {
            func commonest(refused: Bool) -> ArraySlice<ClientSeries> {
                let counts = names.filter { $0 != rest }.map { name -> (row: ClientSeries, clients: Int) in
                    let series = rows[name, default: []].filter { $0.isRefused == refused }
                    return (name, series.compactMap { tallies[$0]?.clients }.max() ?? 0)
                }
                return counts.filter { $0.clients > 0 }.sorted { ($1.clients, $0.row.name) < ($0.clients, $1.row.name) }
                    .map(\.row).prefix(limit)
            }
            let kept = Set([rest] + commonest(refused: false) + commonest(refused: true))
            for series in names.filter({ !kept.contains($0) }).flatMap({ rows[$0, default: []] }) {
                guard let tally = tallies.removeValue(forKey: series) else { continue }
                let sum = Series(series.dimension, rest.label, isRefused: series.isRefused, candidate: series.candidate)
                tallies[sum, default: Tally(of: sum)].add(tally)
            }
        }
    }
}

extension Stats {
    /// The names that are kept, and their sketches' precision.
    private static let clientDetails: [(names: Int, precision: Int)] = [
        (200, 12), (200, 10), (150, 8), (100, 7), (50, 6), (25, 6), (12, 5), (6, 4), (2, 4),
    ]

    /// As `fit`, for figures of `ClientSeries`. Vouched names have half of the room, and each other trust a quarter.
    package mutating func fitClients() {
        guard encodedSize > room / 4 else { return }
        var parts: [DeviceLabel.Trust: Stats] = [:]
        for (name, route) in routes {
            for (series, tally) in route.tallies {
                parts[ClientSeries(of: series).trust, default: Stats()].routes[name, default: RouteStats()]
                    .tallies[series] = tally
            }
        }
        var fitted = Stats()
        for (trust, var part) in parts {
            for detail in Self.clientDetails {
                guard part.encodedSize > room / (trust == .vouched ? 2 : 4) else { break }
                part.routes = part.routes.mapValues { route in
                    var route = route
                    route.foldRareDevices(beyond: detail.names)
                    for series in Array(route.tallies.keys) {
                        route.tallies[series]?.sketch.lowerPrecision(to: detail.precision)
                    }
                    return route
                }
            }
            fitted.merge(part)
        }
        self = fitted
    }
}
