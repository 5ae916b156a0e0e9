import Policy
import Telemetry

/// Holds a policy to limits on the share of clients that it shuts out. A client that was not judged counts as shut out.
package struct ImpactGate: Sendable {
    private struct Row: Sendable {
        let route: String
        let installs: Cohort
        let others: Cohort
    }

    private let isCandidate: Bool
    private let gaps: [Coverage.Gap]
    private let rows: [Row]
    /// The phones that tried to enrol.
    private let newcomers: Cohort
    /// Every phone. The refused are those that could not enrol, renew or find a route, which no route's figures show.
    private let fleet: Cohort
    /// Requests whose counts a store's outage cost, and their share of all.
    private let lost: (requests: Int, share: Double)

    init(_ coverage: Coverage) {
        let stats = coverage.stats
        isCandidate = coverage.candidate != nil
        gaps = coverage.gaps()
        func shown(ofInstalls: Bool, on route: String, candidate: String) -> Cohort {
            Cohort(ofInstalls: ofInstalls, in: stats.routes[route], candidate: candidate)
        }
        // Both ways, since a candidate may divide the traffic otherwise, and the live policy may have changed.
        let byLiveRoute = coverage.liveRoutes.map(\.name).map { name in
            Row(
                route: name, installs: shown(ofInstalls: true, on: name, candidate: coverage.revision),
                others: shown(ofInstalls: false, on: name, candidate: coverage.revision))
        }
        let byDemands = coverage.guarded.map(\.name).map { name in
            Row(
                route: name, installs: coverage.cohort(ofInstalls: true, on: name),
                others: coverage.cohort(ofInstalls: false, on: name))
        }
        rows = byLiveRoute + byDemands

        var (newcomers, fleet) = (Cohort(), Cohort())
        for path in StatsCollector.entrances {
            var phones = Cohort(ofInstalls: true, in: stats.routes[path], on: "")
            // An earlier release counted a phone that it turned away by its address.
            if stats.routes[path]?.tallies.keys.contains(where: Measure.includes) == false {
                phones = shown(ofInstalls: true, on: path, candidate: "")
                phones.add(shown(ofInstalls: false, on: path, candidate: "").refusals)
            }
            if path != StatsCollector.renewal { newcomers.add(phones) }
            fleet.add(phones)
        }
        fleet.add(Cohort(ofInstalls: true, in: stats.routes[StatsCollector.noRoute], on: coverage.revision))
        for route in coverage.live.routes.all {
            fleet.include(shown(ofInstalls: true, on: route.name, candidate: "").judged)
        }
        (self.newcomers, self.fleet) = (newcomers, fleet)

        let missing = stats.routes[StatsCollector.lost]?.tallies.values.reduce(0) { $0 + $1.requests } ?? 0
        let counted = stats.routes.values.flatMap(\.trend.values).reduce(0) { $0 + $1.requests }
        lost = (missing, 100 * Double(missing) / Double(max(1, missing + counted)))
    }

    /// What the figures leave open, whatever the limits.
    package var notJudged: [String] {
        let ofRoutes = rows.flatMap { row in
            [(row.installs.inDoubt, "installs"), (row.others.inDoubt, "other clients")].filter { $0.0 > 0 }.map {
                "\(row.route) could not be judged for \($0.0) of its \($0.1)"
            }
        }
        let ofFleet = [
            (fleet.inDoubt, "phones that could not be judged as they enrolled, renewed or called no route"),
            (lost.requests, "requests whose counts were lost while the store was down"),
        ]
        return gaps.map(\.text) + ofFleet.filter { $0.0 > 0 }.map { "\($0.1): \($0.0)" } + ofRoutes
    }

    /// Why the policy must not be deployed. The limits are in percent.
    package func breaches(maxInstalls: Double?, maxOthers: Double?) -> [String] {
        guard let least = [maxInstalls, maxOthers].compactMap({ $0 }).min() else { return [] }
        var found = gaps.filter { maxInstalls != nil || !$0.isAboutInstalls }.map(\.text)
        found += Self.first(
            over: least, [(lost.share, "the store was down, and lost the counts of", "of all requests")])
        if let most = maxInstalls {
            let turnedAway = Self.first(
                over: most,
                [
                    (newcomers.share(of: newcomers.refused.count), "enrolment refuses", "of the phones that try it"),
                    (
                        fleet.share(of: fleet.refused.count + fleet.inDoubt), "no route sees",
                        "of all phones, as they fail to enrol, to renew or to match one"
                    ),
                ])
            found += turnedAway + breaches(of: \.installs, "installs", over: most, withFleet: turnedAway.isEmpty)
        }
        if let most = maxOthers { found += breaches(of: \.others, "other clients", over: most, withFleet: false) }
        return found
    }

    /// At most one for each route.
    private func breaches(of clients: KeyPath<Row, Cohort>, _ noun: String, over most: Double, withFleet: Bool)
        -> [String]
    {
        var named: Set<String> = []
        return rows.flatMap { row -> [String] in
            let cohort = row[keyPath: clients]
            guard cohort.count > 0, !named.contains(row.route) else { return [] }
            let refuses = row.route + (isCandidate ? " would, under the candidate, refuse" : " refuses")
            let mayRefuse = row.route + (isCandidate ? " may, under the candidate, refuse" : " may refuse")
            let doubt = cohort.inDoubt
            var steps = [
                (cohort.share(of: cohort.refused.count), refuses, "of its \(noun)"),
                (
                    cohort.share(of: cohort.refused.count + doubt), mayRefuse,
                    "of its \(noun), counting \(doubt) that could not be judged"
                ),
            ]
            if withFleet {
                let end = "of its \(noun), counting phones that fail to enrol or renew"
                steps.append((shareWithFleet(of: cohort), mayRefuse, end))
            }
            let found = Self.first(over: most, steps)
            if !found.isEmpty { named.insert(row.route) }
            return found
        }
    }

    /// Phones that never reached a route are taken to want it as often as the rest of the fleet does.
    private func shareWithFleet(of installs: Cohort) -> Double {
        let unseen = max(0, installs.everyone.union(fleet.refused).count - installs.count)
        let seen = installs.share(of: max(0, installs.refused.union(fleet.refused).count - unseen) + installs.inDoubt)
        let outside = fleet.share(of: unseen + fleet.inDoubt)
        return outside + (100 - outside) * seen / 100
    }

    private static func first(over most: Double, _ shares: [(Double, String, String)]) -> [String] {
        // A share that equals the limit must not exceed it by rounding.
        shares.filter { $0.0 > most + 1e-9 }.prefix(1).map {
            "\($0.1) \(percent($0.0)) \($0.2), which is over \(percent(most))"
        }
    }

    package static func percent(_ share: Double) -> String {
        let hundredths = Int((share * 100).rounded())
        guard hundredths > 0 || share == 0 else { return "under 0.01%" }
        return hundredths % 100 == 0 ? "\(hundredths / 100)%" : "\(Double(hundredths) / 100)%"
    }
}
