import Telemetry

/// Some clients, and what is known of each. All are sets, so that a client who is in several counts once.
struct Cohort: Sendable {
    private(set) var judged: HyperLogLog = .empty
    private(set) var refused: HyperLogLog = .empty
    private(set) var unchecked: HyperLogLog = .empty
    private(set) var inOutage: HyperLogLog = .empty

    init() {}

    /// The installs, or the other clients, as judged on one basis.
    init(ofInstalls: Bool, in route: RouteStats?, on basis: String) {
        func clients(_ installs: Measure, _ others: Measure) -> HyperLogLog {
            route?.tallies[(ofInstalls ? installs : others).series(on: basis)]?.sketch ?? .empty
        }
        judged = clients(.installs, .others)
        refused = clients(.lockedOut, .othersRefused)
        unchecked = clients(.installsUnchecked, .othersUnchecked)
        inOutage = clients(.installsInOutage, .othersInOutage)
    }

    /// The same from the totals that reports show, which every version of the gateway keeps.
    init(ofInstalls: Bool, in route: RouteStats?, candidate: String) {
        func clients(_ dimension: Series.Dimension, isRefused: Bool) -> HyperLogLog {
            route?.tallies[Series(dimension, isRefused: isRefused, candidate: candidate)]?.sketch ?? .empty
        }
        judged = clients(ofInstalls ? .installs : .others, isRefused: false)
        refused = clients(ofInstalls ? .lockedOut : .others, isRefused: true)
    }

    mutating func add(_ other: Cohort) {
        judged.merge(other.judged)
        refused.merge(other.refused)
        unchecked.merge(other.unchecked)
        inOutage.merge(other.inOutage)
    }

    mutating func include(_ clients: HyperLogLog) { judged.merge(clients) }

    /// Only the refused ones.
    var refusals: Cohort {
        var part = Cohort()
        (part.judged, part.refused) = (refused, refused)
        return part
    }

    var everyone: HyperLogLog { judged.union(unchecked).union(inOutage) }
    var count: Int { everyone.count }

    /// Those who only ever came during an outage.
    var neverJudged: Int { max(0, count - judged.union(unchecked).count) }

    /// Those who are not known to be refused, and may be.
    var inDoubt: Int { max(0, refused.union(unchecked).count - refused.count) + neverJudged }

    /// In percent.
    func share(of part: Int) -> Double { min(100, 100 * Double(part) / Double(max(1, count))) }
}

extension HyperLogLog {
    static var empty: HyperLogLog { HyperLogLog(precision: precisions.upperBound) }

    func union(_ other: HyperLogLog) -> HyperLogLog {
        var sum = self
        sum.merge(other)
        return sum
    }
}
