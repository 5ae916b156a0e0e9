import Gateway
import Net
import Policy
import Primitives
import Store

/// Counts one loop's requests and clients, for the fleet's statistics. A request only adds to a cell in memory.
package final class StatsCollector: TelemetrySink {
    /// All that the statistics tell requests apart by.
    private struct Labels: Hashable {
        let route: String
        var candidate: String = ""
        var isInstall: Bool = false
        var platform: String = ""
        var tier: String = ""
        var version: String = ""
        var caller: String = ""
        var code: String = ""
        var reason: String = ""
        var isLasting: Bool = false
        var isUnchecked: Bool = false

        /// Hashing costs more than comparing, so only what varies most takes part.
        func hash(into hasher: inout Hasher) {
            hasher.combine(route)
            hasher.combine(version)
            hasher.combine(code.utf8.count &* 64 &+ reason.utf8.count)
        }
    }

    private final class Cell {
        let labels: Labels
        var requests: Int = 0
        var clients: Set<HyperLogLog.Member> = []

        init(_ labels: Labels) { self.labels = labels }
    }

    /// Stands for requests that match no route.
    package static let noRoute: String = "(no route)"
    /// The cells are emptied after this many requests, so that doing so never holds up the loop for long.
    private static let batchSize: Int = 4096

    private let store: any Store
    private let versions: VersionLabels
    private let clock: WallClock
    private var cells: [Labels: Cell] = [:]
    /// Most requests belong to the same cell as one just before, and comparing is cheaper than hashing.
    private var recent: [Cell] = []
    private var batched: Int = 0
    private var minute: Int = 0
    /// The clients that have been passed on this hour, so that each is sent only once.
    private var known: Stats = Stats()
    private var knownEpoch: Epoch?
    /// By the first minute of their hour.
    private var unsent: [Int: Stats] = [:]
    /// The hours that have been written to, and not yet closed.
    private var openHours: Set<Int> = []

    package init(store: any Store, versions: VersionLabels, clock: @escaping WallClock) {
        self.store = store
        self.versions = versions
        self.clock = clock
    }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        // A request that was never judged, as under overload, says nothing about enforcing.
        guard record.decision != nil || record.endpoint != nil else { return }
        var labels = Labels(route: record.routeName ?? Self.noRoute)
        if let claims = record.claims {
            labels.tier = claims.tier
            labels.version = versions.label(for: claims)
        }
        labels.platform = record.platform?.rawValue ?? ""
        if case .caller(let principal) = record.principal { labels.caller = principal.caller.name }
        count(labels, failure: record.endpoint == nil ? record.decision?.failure : record.failure, record, context)
    }

    /// What a candidate policy made of a request, under its live route. Nil where that cannot be known.
    func take(_ decision: Decision?, by candidate: String, _ record: RequestRecord, of context: RequestContext) {
        let labels = Labels(route: record.routeName ?? Self.noRoute, candidate: candidate, isUnchecked: decision == nil)
        count(labels, failure: decision?.failure, record, context)
    }

    private func count(
        _ labels: consuming Labels, failure: Failure?, _ record: borrowing RequestRecord, _ context: RequestContext
    ) {
        // An outage is no verdict.
        if let failure, failure.kind == .rejected || failure.kind == .denied {
            labels.code = failure.code.rawValue
            labels.reason = failure.reason
            labels.isLasting = [.stop, .upgrade, .stepUp].contains(failure.code.answer.action)
        }
        let client: HyperLogLog.Member
        if let id = record.installID {
            labels.isInstall = true
            client = id.withSpan { HyperLogLog.Member(hashing: $0.extracting(first: 12)) }
        } else if case .caller(let principal) = record.principal, let subject = principal.subject {
            let seed = principal.caller.name.utf8.reduce(1 as UInt64) { $0 &* 131 &+ UInt64($1) }
            client = HyperLogLog.Member(hashing: subject, seed: seed)
        } else {
            client = context.apparentClient.bytes.withSpan { HyperLogLog.Member(hashing: $0.extracting(first: 8)) }
        }
        // Only a request that began in another minute needs the clock read again.
        let now = context.now.minute == minute ? minute : clock().minute
        if now != minute || batched >= Self.batchSize { emptyCells(moving: now) }
        let cell = cell(for: labels)
        cell.requests += 1
        cell.clients.insert(client)
        batched += 1
    }

    private func cell(for labels: Labels) -> Cell {
        for known in recent where known.labels == labels { return known }
        let cell = cells[labels] ?? newCell(labels)
        recent = [cell] + recent.prefix(3)
        return cell
    }

    private func newCell(_ labels: Labels) -> Cell {
        let cell = Cell(labels)
        cells[labels] = cell
        return cell
    }

    private func emptyCells(moving now: Int) {
        let hour = StatsArchive.Period.hour.start(at: minute)
        for cell in cells.values {
            let route = cell.labels.route
            Self.add(
                cell, at: minute, to: &unsent[hour, default: Stats()].routes[route, default: RouteStats()],
                known: &known.routes[route, default: RouteStats()])
        }
        cells.removeAll(keepingCapacity: true)
        recent = []
        batched = 0
        minute = now
        if StatsArchive.Period.hour.start(at: now) != hour { known = Stats() }
    }

    private static func add(_ cell: Cell, at minute: Int, to unsent: inout RouteStats, known: inout RouteStats) {
        for series in series(of: cell.labels) {
            var seen = known.tallies.removeValue(forKey: series) ?? Tally(of: series)
            var added = unsent.tallies.removeValue(forKey: series) ?? Tally(of: series)
            for client in cell.clients where seen.sketch.insert(client) { added.sketch.insert(client) }
            // Clients were filtered at the precision of `seen`, so a more precise sketch of them would count too few.
            added.sketch.lowerPrecision(to: seen.sketch.precision)
            added.requests += cell.requests
            seen.requests += cell.requests
            known.tallies[series] = seen
            unsent.tallies[series] = added
        }
        guard cell.labels.candidate.isEmpty else { return }
        unsent.trend[minute, default: RouteStats.Point()].requests += cell.requests
        if !cell.labels.code.isEmpty { unsent.trend[minute]?.refused += cell.requests }
    }

    private static func series(of labels: Labels) -> [Series] {
        let candidate = labels.candidate
        guard !labels.isUnchecked else { return [Series(.unchecked, isRefused: false, candidate: candidate)] }
        let version = labels.version.isEmpty ? "" : labels.platform + " " + labels.version
        let breakdowns: [(Series.Dimension, String)] = [
            (.platform, labels.platform), (.version, version), (.tier, labels.tier), (.caller, labels.caller),
        ]
        let groups = [(labels.isInstall ? .installs : .others, "")] + breakdowns.filter { !$0.1.isEmpty }
        let all = groups.map { Series($0.0, $0.1, isRefused: false, candidate: candidate) }
        guard !labels.code.isEmpty else { return all }
        let causes: [(Series.Dimension, String)] =
            [(.reason, labels.code + " " + labels.reason)]
            + (labels.isInstall && labels.isLasting ? [(.lockedOut, "")] : [])
        return all + (groups + causes).map { Series($0.0, $0.1, isRefused: true, candidate: candidate) }
    }

    /// Adds what has gathered to the store. If that fails it is dropped, since trying again might count it twice.
    package func publish() async throws {
        emptyCells(moving: clock().minute)
        known.fit()
        // The store may have lost what was sent, so every client is sent again.
        if knownEpoch != store.knownEpoch { (known, knownEpoch) = (Stats(), store.knownEpoch) }
        let archive = StatsArchive(store: store)
        let sending = unsent
        unsent = [:]
        do {
            for (hour, stats) in sending {
                openHours.insert(hour)
                try await archive.add(stats, at: hour)
            }
        } catch {
            known = Stats()
            throw error
        }
        for hour in openHours where hour != StatsArchive.Period.hour.start(at: minute) {
            try await archive.close(at: hour, now: minute)
            openHours.remove(hour)
        }
    }
}
