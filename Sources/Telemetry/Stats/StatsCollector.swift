import Gateway
import Net
import Policy
import Primitives
import Store

/// Counts one loop's requests and clients, for the fleet's statistics. A request only adds to a cell in memory.
package final class StatsCollector: TelemetrySink {
    private enum Finding {
        case judged, outage, unchecked
        /// Adds to a request that has been counted: its refusal sounded curable, and is not.
        case lockedOut
        case preflight
    }

    /// Whether a request counts in the figures that reports show, in those of `Measure`, or in both.
    private enum Scope {
        case both, shown, measured
    }

    /// All that the statistics tell requests apart by.
    private struct Labels: Hashable {
        var route: String
        var candidate: String = ""
        var isInstall: Bool = false
        var app: String = ""
        var platform: String = ""
        var tier: String = ""
        var version: String = ""
        var caller: String = ""
        var code: String = ""
        var reason: String = ""
        var subreason: String?
        var userAgent: UserAgentKind?
        var isLasting: Bool = false
        var finding: Finding = .judged
        var scope: Scope = .both

        mutating func note(_ failure: Failure) {
            guard failure.isVerdict else {
                finding = .outage
                return
            }
            name(failure)
            isLasting = failure.isLasting
        }

        mutating func name(_ failure: Failure) {
            (code, reason, subreason) = (failure.code.rawValue, failure.reason, failure.subreason)
        }

        /// For counts beside the request's own, which need no tier or version.
        static func of(_ record: borrowing RequestRecord, candidate: String) -> Labels {
            Labels(
                route: record.routeName ?? StatsCollector.noRoute, candidate: candidate, app: record.app ?? "",
                platform: record.platform?.rawValue ?? "", scope: .shown)
        }

        /// Hashing costs more than comparing, so only what varies most takes part.
        func hash(into hasher: inout Hasher) {
            hasher.combine(route)
            hasher.combine(version)
            hasher.combine(code.utf8.count &* 64 &+ reason.utf8.count)
        }
    }

    private final class Cell {
        let labels: Labels
        /// Nil where nothing is measured.
        let basis: String?
        var requests: Int = 0
        var clients: ClientCounts = ClientCounts()

        init(_ labels: Labels, basis: String?) {
            self.labels = labels
            self.basis = basis
        }

        /// In place, since a copy counts eleven strings twice.
        @inline(never) func has(_ other: borrowing Labels) -> Bool { labels == other }
    }

    /// Stands for requests that match no route.
    package static let noRoute: String = "(no route)"
    /// Stands for requests whose counts did not reach the store.
    package static let lost: String = "(lost)"
    package static let renewal: String = "/attest/v1/session"
    /// Comes before every entrance, and has limits of its own.
    package static let challenge: String = "/attest/v1/challenge"
    /// Where a phone gets in, whatever any route's mode.
    package static let entrances: [String] = ["/attest/v1/enroll", renewal, "/apple/attest"]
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
    private var unsentClients: [Int: Stats] = [:]
    /// The hours that have been written to, and not yet closed.
    private var openHours: Set<Int> = []
    /// The policy that judged what is in the cells.
    private var demands: Demands?
    private var lostRequests: Int = 0

    package init(store: any Store, versions: VersionLabels, clock: @escaping WallClock) {
        self.store = store
        self.versions = versions
        self.clock = clock
    }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        let route = record.routeName ?? Self.noRoute
        // A request that was never judged, as under overload, says nothing about enforcing.
        guard record.decision != nil || record.endpoint != nil else {
            guard record.failure?.code == .originNotAllowed, context.isPreflightOfAnApp else { return }
            return takeRefusedPreflight(on: route, of: context)
        }
        var labels = Labels(
            route: route, app: record.app ?? "", platform: record.platform?.rawValue ?? "",
            tier: record.claims?.tier ?? "", version: versions.label(for: record.claims))
        if case .caller(let principal) = record.principal { labels.caller = principal.caller.name }
        let client = CountedClient(of: record, context)
        if let failure = record.endpoint == nil ? record.decision?.failure : record.failure {
            labels.note(failure)
            labels.userAgent = UserAgentKind(refusedWith: failure, record, context)
            if record.route == nil { return takeTurnedAway(labels, with: failure, client, record, context) }
            if context.isPreflightOfAnApp { takeRefusedPreflight(on: labels.route, of: context) }
            measureIfUnsupported(labels, on: [labels.route], context)
        }
        if record.operation != nil, let match = record.match {
            measure(labels, on: match.rules.map(\.route.name), client, context)
        }
        count(&labels, client, context)
    }

    /// A phone that is refused before any route has no install to its name, and must count as one all the same.
    private func takeTurnedAway(
        _ labels: Labels, with failure: Failure, _ client: CountedClient, _ record: borrowing RequestRecord,
        _ context: RequestContext
    ) {
        var labels = labels
        let endpoint = record.endpoint
        let isEntrance = endpoint.map(Self.entrances.contains) ?? false
        if failure.asksForEvidence, context.unavailability != nil { labels.isLasting = true }
        var phone: CountedClient? = client.isInstall ? client : endpoint == nil ? .claimed(in: context) : nil
        var measured = labels
        if isEntrance {
            if failure.code == .rateLimited { measured.finding = .outage }
            if measured.isLasting || measured.finding == .outage {
                phone = phone ?? .turnedAway(with: failure, context)
            }
        }
        measure(measured, on: [labels.route], phone ?? client, context)
        labels.scope = .shown
        // An outage is no verdict, but here it keeps a phone out in every mode.
        if isEntrance || endpoint == Self.challenge, failure.kind == .outage || failure.kind == .overload {
            labels.name(failure)
        }
        var shown = isEntrance ? phone ?? client : client
        shown.device = record.device
        count(&labels, shown, context)
    }

    /// What a candidate policy made of a request. It is shown under the live route, and measured under the candidate's
    /// own. `decision` is nil where it cannot be known, and `match` where the candidate has no route.
    func take(
        _ decision: Decision?, by candidate: String, on match: RouteMatch?, from client: CountedClient,
        _ record: RequestRecord, of context: RequestContext
    ) {
        var labels = Labels.of(record, candidate: candidate)
        if decision == nil { labels.finding = .unchecked }
        if let failure = decision?.failure { labels.note(failure) }
        labels.userAgent = UserAgentKind(refusedWith: decision?.failure, record, context)
        count(&labels, client, context)
        let names = match.map(Self.names) ?? [Self.noRoute]
        measure(labels, on: names, client, context)
        measureIfUnsupported(labels, on: names, context)
    }

    /// What will become of an install whose refusal has been counted.
    func take(
        _ outlook: Forecast.Outlook, by candidate: String = "", on match: RouteMatch, _ record: RequestRecord,
        of context: RequestContext
    ) {
        var labels = Labels.of(record, candidate: candidate)
        let client = CountedClient(of: record, context)
        switch outlook {
        case .recovers: return
        case .unknown: labels.finding = .unchecked
        case .lockedOut(let failure):
            labels.note(failure)
            labels.finding = .lockedOut
            count(&labels, client, context)
        }
        measure(labels, on: Self.names(in: match), client, context)
    }

    func takeRefusedPreflight(on route: String, by candidate: String = "", of context: RequestContext) {
        let labels = Labels(route: route, candidate: candidate, finding: .preflight)
        measure(labels, on: [route], CountedClient(addressOf: context, isInstall: false), context)
    }

    /// A phone that cannot attest never tries to enrol, and shows only by saying so.
    private func measureIfUnsupported(_ labels: Labels, on routes: [String], _ context: RequestContext) {
        guard labels.code == RefusalCode.credentialsMissing.rawValue, context.unavailability == "unsupported" else {
            return
        }
        var labels = labels
        labels.isLasting = true
        measure(labels, on: routes, CountedClient(addressOf: context, isInstall: true), context)
    }

    private static func names(in match: RouteMatch) -> [String] { [match.route.name] + match.rules.map(\.route.name) }

    private func measure(_ labels: Labels, on routes: [String], _ client: CountedClient, _ context: RequestContext) {
        var labels = labels
        labels.scope = .measured
        for route in routes {
            labels.route = route
            count(&labels, client, context)
        }
    }

    private func count(_ labels: inout Labels, _ client: CountedClient, _ context: RequestContext) {
        labels.isInstall = client.isInstall
        // Only a request that began in another minute needs the clock read again.
        let now = context.now.minute == minute ? minute : clock().minute
        if now != minute || batched >= Self.batchSize || demands !== context.snapshot.demands {
            emptyCells(moving: now)
            demands = context.snapshot.demands
        }
        let cell = cell(for: labels)
        cell.requests += 1
        cell.clients.count(client)
        batched += 1
    }

    private func cell(for labels: borrowing Labels) -> Cell {
        for known in recent where known.has(labels) { return known }
        let labels = copy labels
        let cell = cells[labels] ?? newCell(labels)
        recent = [cell] + recent.prefix(3)
        return cell
    }

    private func newCell(_ labels: Labels) -> Cell {
        let basis = labels.candidate.isEmpty ? demands?.basis(of: labels.route) : labels.candidate
        let cell = Cell(labels, basis: labels.scope == .shown ? nil : basis)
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
            for (series, tally) in Self.clientTallies(of: cell) {
                unsentClients[hour, default: Stats()].routes[route, default: RouteStats()]
                    .tallies[series, default: Tally(of: series)].add(tally)
            }
        }
        cells.removeAll(keepingCapacity: true)
        recent = []
        batched = 0
        minute = now
        if StatsArchive.Period.hour.start(at: now) != hour { known = Stats() }
    }

    private static func add(_ cell: Cell, at minute: Int, to unsent: inout RouteStats, known: inout RouteStats) {
        let measured = cell.basis.map { basis in measures(of: cell.labels).map { $0.series(on: basis) } } ?? []
        for series in shownSeries(of: cell.labels) + measured {
            var seen = known.tallies.removeValue(forKey: series) ?? Tally(of: series)
            var added = unsent.tallies.removeValue(forKey: series) ?? Tally(of: series)
            for client in cell.clients.members where seen.sketch.insert(client) { added.sketch.insert(client) }
            // Clients were filtered at the precision of `seen`, so a more precise sketch of them would count too few.
            added.sketch.lowerPrecision(to: seen.sketch.precision)
            added.requests += cell.requests
            seen.requests += cell.requests
            known.tallies[series] = seen
            unsent.tallies[series] = added
        }
        guard cell.labels.candidate.isEmpty, cell.labels.scope != .measured, cell.labels.finding != .lockedOut else {
            return
        }
        unsent.trend[minute, default: RouteStats.Point()].requests += cell.requests
        if !cell.labels.code.isEmpty { unsent.trend[minute]?.refused += cell.requests }
    }

    private static func clientTallies(of cell: Cell) -> [(Series, Tally)] {
        let labels = cell.labels
        guard labels.scope != .measured, labels.finding != .unchecked else { return [] }
        var rows: [(row: ClientSeries, tally: Tally)] = []
        if labels.isInstall {
            let app = ClientSeries(.app, labels.app.isEmpty ? DeviceLabel.unknown : labels.app)
            rows = [cell.clients.whole(as: app)] + cell.clients.byDevice(on: labels.platform)
        } else if let kind = labels.userAgent {
            rows = [cell.clients.whole(as: ClientSeries(.userAgent, kind.rawValue))]
        }
        var parts: [ClientSeries.Part] = labels.code.isEmpty ? [.all] : [.all, .refused]
        if !labels.code.isEmpty, labels.isLasting || !labels.isInstall { parts.append(.lockedOut) }
        if labels.finding == .lockedOut { parts = [.lockedOut] }
        return rows.flatMap { row, tally in parts.map { (row.series($0, candidate: labels.candidate), tally) } }
    }

    private static func measures(of labels: Labels) -> [Measure] {
        switch labels.finding {
        case .judged where labels.isInstall: labels.isLasting ? [.installs, .lockedOut] : [.installs]
        case .judged: labels.code.isEmpty ? [.others] : [.others, .othersRefused]
        case .outage: [labels.isInstall ? .installsInOutage : .othersInOutage]
        case .unchecked: [labels.isInstall ? .installsUnchecked : .othersUnchecked]
        case .lockedOut: [.lockedOut]
        case .preflight: [.preflights]
        }
    }

    private static func shownSeries(of labels: Labels) -> [Series] {
        guard labels.scope != .measured else { return [] }
        let candidate = labels.candidate
        let cause = [labels.code, labels.reason, labels.subreason].compactMap { $0 }.joined(separator: " ")
        let reason = Series(.reason, cause, isRefused: true, candidate: candidate)
        let lockedOut = Series(.lockedOut, isRefused: true, candidate: candidate)
        if labels.finding == .unchecked { return [Series(.unchecked, isRefused: false, candidate: candidate)] }
        if labels.finding == .lockedOut { return [reason, lockedOut] }
        let version = labels.version.isEmpty ? "" : labels.platform + " " + labels.version
        let breakdowns: [(Series.Dimension, String)] = [
            (.platform, labels.platform), (.version, version), (.tier, labels.tier), (.caller, labels.caller),
        ]
        let groups = [(labels.isInstall ? .installs : .others, "")] + breakdowns.filter { !$0.1.isEmpty }
        let all = groups.map { Series($0.0, $0.1, isRefused: false, candidate: candidate) }
        guard !labels.code.isEmpty else { return all }
        return all + groups.map { Series($0.0, $0.1, isRefused: true, candidate: candidate) } + [reason]
            + (labels.isInstall && labels.isLasting ? [lockedOut] : [])
    }

    /// Adds what has gathered to the store. If that fails it is dropped, since trying again might count it twice, and
    /// only the number of its requests is sent later.
    package func publish() async throws {
        emptyCells(moving: clock().minute)
        known.fit()
        // The store may have lost what was sent, so every client is sent again.
        if knownEpoch != store.knownEpoch { (known, knownEpoch) = (Stats(), store.knownEpoch) }
        let (archive, ofClients) = (StatsArchive(store: store), StatsArchive(store: store, of: .clients))
        let sendingClients = exchange(&unsentClients, with: [:])
        var sending = unsent
        let lostBefore = lostRequests
        (unsent, lostRequests) = ([:], 0)
        if lostBefore > 0 {
            let series = Series(.unchecked, isRefused: false)
            var lost = RouteStats()
            lost.tallies[series, default: Tally(of: series)].requests = lostBefore
            sending[StatsArchive.Period.hour.start(at: minute), default: Stats()].routes[Self.lost] = lost
        }
        do {
            for (hour, stats) in sending {
                openHours.insert(hour)
                // First, so that if they are lost, the report says so.
                if let clients = sendingClients[hour] { try await ofClients.add(clients, at: hour) }
                try await archive.add(stats, at: hour)
            }
        } catch {
            known = Stats()
            let points = sending.values.flatMap(\.routes.values).flatMap(\.trend.values)
            lostRequests += points.reduce(lostBefore) { $0 + $1.requests }
            throw error
        }
        for hour in openHours where hour != StatsArchive.Period.hour.start(at: minute) {
            try await archive.close(at: hour, now: minute)
            try await ofClients.close(at: hour, now: minute)
            openHours.remove(hour)
        }
    }
}
