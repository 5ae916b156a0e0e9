import Primitives

/// Some of a route's requests, such as the refused ones of one app version.
package struct Series: Hashable, Sendable {
    /// The numbers are stored. An older replica drops the pieces that hold one which it does not know, so new ones need
    /// a list of their own.
    package enum Dimension: Int, Sendable {
        /// Every request is an install's or another client's.
        case installs = 0
        case others = 1
        /// Installs that were refused for something that a client library does not cure by itself.
        case lockedOut = 2
        case reason = 3
        case platform = 4
        case version = 5
        case tier = 6
        case caller = 7
        /// Requests that a candidate could not judge.
        case unchecked = 8
        /// These are in the list `clients`. See `ClientSeries`.
        case app = 9
        case model = 10
        case osVersion = 11
        case userAgent = 12

        var isTotal: Bool { rawValue <= Dimension.lockedOut.rawValue }
    }

    package let dimension: Dimension
    package let label: String
    package let isRefused: Bool
    /// The candidate policy that judged them. Empty for the live one. See also `Measure`.
    package let candidate: String

    package init(_ dimension: Dimension, _ label: String = "", isRefused: Bool, candidate: String = "") {
        self.dimension = dimension
        self.label = label
        self.isRefused = isRefused
        self.candidate = candidate
    }
}

/// The requests of a series, and the clients that they came from.
package struct Tally: Equatable, Sendable {
    package var requests: Int = 0
    package var sketch: HyperLogLog

    package init(of series: Series) { sketch = HyperLogLog(precision: Stats.Detail.full.precision(of: series)) }

    package var clients: Int { min(requests, sketch.count) }

    package mutating func add(_ other: Tally) {
        requests += other.requests
        sketch.merge(other.sketch)
    }
}

/// One route's counts.
package struct RouteStats: Equatable, Sendable {
    package struct Point: Equatable, Sendable {
        package var requests: Int = 0
        package var refused: Int = 0

        package init() {}

        package mutating func add(_ other: Point) {
            requests += other.requests
            refused += other.refused
        }
    }

    package var tallies: [Series: Tally] = [:]
    /// By the first minute of each step, counted from 1970.
    package var trend: [Int: Point] = [:]

    package init() {}

    mutating func merge(_ other: RouteStats) {
        for (series, tally) in other.tallies { tallies[series, default: Tally(of: series)].add(tally) }
        for (minute, point) in other.trend { trend[minute, default: Point()].add(point) }
    }

    /// The trend in steps of so many minutes.
    package func trend(every minutes: Int) -> [Int: Point] {
        trend.reduce(into: [:]) { $0[$1.key - $1.key % minutes, default: Point()].add($1.value) }
    }

    fileprivate mutating func reduce(to detail: Stats.Detail) {
        let groups = Dictionary(grouping: tallies.keys) {
            Series($0.dimension, isRefused: $0.isRefused, candidate: $0.candidate.isEmpty ? "" : "any")
        }
        for group in groups.values {
            let busiestFirst = group.sorted { tallies[$0]?.requests ?? 0 > tallies[$1]?.requests ?? 0 }
            // To drop a count of refused clients, and keep that of all, would say that none was refused.
            let isBreakdown = group.contains { !$0.dimension.isTotal && $0.dimension != .unchecked }
            for series in busiestFirst.dropFirst(isBreakdown ? detail.labels : Stats.Detail.full.labels) {
                tallies[series] = nil
            }
            for series in group { tallies[series]?.sketch.lowerPrecision(to: detail.precision(of: series)) }
        }
    }
}

/// Counts for a stretch of time, by route. Stats from any replicas and times can be merged, in any order.
package struct Stats: Equatable, Sendable {
    /// How much is kept: the precision of totals and of their breakdowns, and the labels of each breakdown.
    fileprivate struct Detail {
        let totals: Int
        let breakdowns: Int
        let labels: Int

        static let full: Detail = descending[0]
        static let descending: [Detail] = [
            (16, 12, 200), (15, 11, 100), (14, 10, 50), (13, 9, 30), (12, 8, 20), (11, 7, 12), (10, 6, 10), (10, 5, 6),
            (9, 5, 5), (8, 4, 4), (7, 4, 3), (6, 4, 2),
        ].map { Detail(totals: $0.0, breakdowns: $0.1, labels: $0.2) }

        func precision(of series: Series) -> Int {
            Measure.includes(series) ? totals - 2 : series.dimension.isTotal ? totals : breakdowns
        }
    }

    /// Fewer than a hundred routes share the room of a hundred.
    private static let bytesPerRoute: Int = 5000

    var room: Int { Self.bytesPerRoute * max(100, routes.count) }

    package var routes: [String: RouteStats] = [:]

    package init() {}

    package mutating func merge(_ other: Stats) {
        for (name, stats) in other.routes { routes[name, default: RouteStats()].merge(stats) }
    }

    /// Gives up precision, and the rarest labels, until the stored form fits its room. Totals of requests stay exact.
    package mutating func fit() {
        for detail in Detail.descending {
            guard encodedSize > room else { return }
            for name in Array(routes.keys) { routes[name]?.reduce(to: detail) }
        }
    }
}
