import Gateway
import Net
import Policy
import Primitives
import Store
import Telemetry

/// Answers "can I enforce this route?" from the fleet's statistics, for the console and the `impact` command alike.
package struct ImpactReport: Sendable {
    typealias Counts = (requests: Int, requestsRefused: Int, clients: Int, clientsRefused: Int)

    /// The points of each route's trend, unless the report is of one route.
    private static let trendPoints: Int = 60
    private static let listedLabels: Int = 20
    /// Enrolment and renewal are enforced whatever any route's mode, and so is a request that matches none.
    private static let alwaysEnforced: [String] =
        StatsCollector.entrances + [StatsCollector.challenge, StatsCollector.noRoute]

    private let policy: Policy
    private let candidatePolicy: Policy?
    private let hours: Int
    /// Empty for all.
    private let chosen: [String]

    private var candidate: String? { candidatePolicy?.revision }

    /// Only what this very `candidate` judged is shown, and nothing from before it changed.
    package init(of policy: Policy, candidate: Policy?, hours: Int, routes: [String]) {
        self.policy = policy
        candidatePolicy = candidate
        self.hours = hours
        chosen = routes
    }

    /// A route that was asked for, and that neither policy has.
    package var unknownRoute: String? {
        let names = (policy.routes.all + (candidatePolicy?.routes.all ?? [])).map(\.name) + Self.alwaysEnforced
        return chosen.first { !names.contains($0) }
    }

    /// The gate is for the candidate, if there is one.
    package func read(from store: any Store, at now: Timestamp) async throws -> (json: JSON, gate: ImpactGate) {
        let extract = try await StatsArchive(store: store).extract(hours: hours, at: now)
        let clients = try await StatsArchive(store: store, of: .clients).extract(hours: hours, at: now)
        return await inBackground { report(of: extract, Stats(merging: clients.buckets.flatMap(\.pieces)), at: now) }
    }

    private func isChosen(_ route: String) -> Bool { chosen.isEmpty || chosen.contains(route) }

    private func report(of extract: StatsArchive.Extract, _ clients: Stats, at now: Timestamp) -> (
        json: JSON, gate: ImpactGate
    ) {
        var sum = Stats()
        var history: [String: [JSON]] = [:]
        for bucket in extract.buckets {
            let stats = Stats(merging: bucket.pieces)
            for (name, route) in stats.routes where isChosen(name) {
                history[name, default: []].append(
                    Self.joined(.of(["time": Self.time(bucket.start)]), totals(of: route)))
            }
            sum.merge(stats)
        }
        let start = extract.buckets.first?.start ?? now.minute
        let finest = extract.period.step
        let step = chosen.count != 1 ? finest * ((now.minute - start) / finest / Self.trendPoints + 1) : finest
        func row(_ name: String, _ settings: JSON) -> JSON {
            let route = sum.routes[name] ?? RouteStats()
            let trends = JSON.of(["trend": trend(of: route, every: step), "client_trend": history[name] ?? []])
            let who = ClientBreakdowns(clients.routes[name], isChosen: !chosen.isEmpty)
            return Self.joined(
                .of(["route": name]), settings, totals(of: route), breakdowns(of: route, who), who.json(), trends)
        }
        let routes = policy.routes.all.filter { isChosen($0.name) }.map { route in
            let needs = route.requirements
            return row(
                route.name,
                .of([
                    "mode": needs.mode, "proof": needs.proof.rawValue, "tier": needs.tier,
                    "is_limited": needs.rateLimits.isEmpty ? nil : true,
                ]))
        }
        let live = ImpactGate(Coverage(sum, of: policy, candidate: nil, routes: chosen, at: now))
        let next = candidatePolicy.map { ImpactGate(Coverage(sum, of: policy, candidate: $0, routes: chosen, at: now)) }
        let endpoints = Self.alwaysEnforced.filter { name in
            guard let route = sum.routes[name], isChosen(name) else { return false }
            return name != StatsCollector.challenge || route.tallies.keys.contains { $0.dimension == .reason }
        }
        let json = JSON.of([
            "hours": hours, "since": Self.time(start), "until": now, "trend_step_seconds": step * 60,
            "client_trend_step_seconds": extract.period.rawValue * 60, "candidate": candidate, "routes": routes,
            "endpoints": endpoints.map { row($0, .object([])) }, "not_judged": live.notJudged,
            "candidate_not_judged": next?.notJudged,
        ])
        return (json, next ?? live)
    }

    private func totals(of route: RouteStats, candidate: String = "") -> JSON {
        func tally(_ dimension: Series.Dimension, isRefused: Bool) -> Tally? {
            route.tallies[Series(dimension, isRefused: isRefused, candidate: candidate)]
        }
        let installs = Self.counts(tally(.installs, isRefused: false), refused: tally(.installs, isRefused: true))
        let others = Self.counts(tally(.others, isRefused: false), refused: tally(.others, isRefused: true))
        let error = [Series.Dimension.installs, .others].compactMap { tally($0, isRefused: false)?.sketch.error }.max()
        return .of([
            "requests": installs.requests + others.requests,
            "requests_refused": installs.requestsRefused + others.requestsRefused,
            "clients": installs.clients + others.clients,
            "clients_refused": installs.clientsRefused + others.clientsRefused,
            "installs": installs.clients, "installs_refused": installs.clientsRefused,
            "installs_locked_out": min(installs.clientsRefused, tally(.lockedOut, isRefused: true)?.clients ?? 0),
            "others": others.clients, "others_refused": others.clientsRefused,
            "clients_error": ((error ?? 0) * 1000).rounded() / 1000,
        ])
    }

    private func breakdowns(of route: RouteStats, _ who: ClientBreakdowns) -> JSON {
        let judged = candidate.map { candidate in
            let unchecked = route.tallies[Series(.unchecked, isRefused: false, candidate: candidate)]?.requests ?? 0
            return Self.joined(
                totals(of: route, candidate: candidate),
                .of(["requests_unchecked": unchecked, "reasons": reasons(of: route, candidate: candidate)]),
                who.json(candidate: candidate))
        }
        return .of([
            "reasons": reasons(of: route), "platforms": rows(.platform, of: route),
            "versions": rows(.version, of: route),
            "tiers": rows(.tier, of: route), "callers": rows(.caller, of: route), "candidate": judged,
        ])
    }

    /// Those with the most clients first.
    private func busiest(_ dimension: Series.Dimension, of route: RouteStats, isRefused: Bool, candidate: String = "")
        -> ArraySlice<(label: String, tally: Tally, clients: Int)>
    {
        route.tallies.filter { $0.key == Series(dimension, $0.key.label, isRefused: isRefused, candidate: candidate) }
            .map { (label: $0.key.label, tally: $0.value, clients: $0.value.clients) }
            .sorted { ($1.clients, $0.label) < ($0.clients, $1.label) }.prefix(Self.listedLabels)
    }

    private func reasons(of route: RouteStats, candidate: String = "") -> [JSON] {
        busiest(.reason, of: route, isRefused: true, candidate: candidate).map { label, tally, clients in
            let words = label.pieces(" ")
            let (code, reason, subreason) = (words[0], words.dropFirst().first ?? "", words.dropFirst(2).first)
            return .of([
                "code": code, "reason": reason, "subreason": subreason, "requests": tally.requests, "clients": clients,
                "cure": RefusalCode(rawValue: code)?.cure(for: reason, subreason),
            ])
        }
    }

    private func rows(_ dimension: Series.Dimension, of route: RouteStats) -> [JSON] {
        busiest(dimension, of: route, isRefused: false).map { label, tally, _ in
            Self.row(label, Self.counts(tally, refused: route.tallies[Series(dimension, label, isRefused: true)]))
        }
    }

    static func row(_ name: String, _ counts: Counts) -> JSON {
        .of([
            "name": name, "requests": counts.requests, "requests_refused": counts.requestsRefused,
            "clients": counts.clients, "clients_refused": counts.clientsRefused,
        ])
    }

    private func trend(of route: RouteStats, every step: Int) -> [JSON] {
        route.trend(every: step).sorted { $0.key < $1.key }.map {
            .of(["time": Self.time($0.key), "requests": $0.value.requests, "requests_refused": $0.value.refused])
        }
    }

    /// Two estimates may cross, and no part is shown as larger than its whole.
    static func counts(_ all: Tally?, refused: Tally?) -> Counts {
        let (requests, clients) = (all?.requests ?? 0, all?.clients ?? 0)
        let refusedRequests = min(requests, refused?.requests ?? 0)
        return (
            requests, refusedRequests, clients,
            refusedRequests == requests ? clients : min(clients, refused?.clients ?? 0)
        )
    }

    private static func time(_ minute: Int) -> Timestamp { Timestamp(seconds: minute * 60) }

    private static func joined(_ objects: JSON...) -> JSON { .object(objects.flatMap { $0.members ?? [] }) }
}
