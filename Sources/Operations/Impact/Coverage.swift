import Policy
import Primitives
import Telemetry

/// The fleet's statistics, as evidence about one policy: the live one, or its candidate.
struct Coverage: Sendable {
    /// Something of which the statistics say nothing, so that no limit can be known to hold.
    struct Gap {
        let text: String
        /// It does not bear on a limit for other clients.
        var isAboutInstalls: Bool = false
    }

    private static let listedNames: Int = 10

    let live: Policy
    let candidate: Policy?
    let stats: Stats
    /// The names that were asked for. Empty for all.
    let chosen: [String]
    let now: Timestamp
    private let demands: Demands

    init(_ stats: Stats, of live: Policy, candidate: Policy?, routes chosen: [String], at now: Timestamp) {
        self.live = live
        self.candidate = candidate
        self.stats = stats
        self.chosen = chosen
        self.now = now
        demands = Demands(live)
    }

    var revision: String { candidate?.revision ?? "" }
    var liveRoutes: [Route] { live.routes.all.filter { chosen.isEmpty || chosen.contains($0.name) } }

    /// The routes and GraphQL rules that check something, in the policy that is in question.
    var guarded: [Route] {
        (candidate ?? live).routes.all.filter { chosen.isEmpty || chosen.contains($0.name) }
            .flatMap(\.withRules).filter { !$0.checksNothing }
    }

    func basis(of route: String) -> String { candidate?.revision ?? demands.basis(of: route) ?? "" }

    /// The clients that met a route's present demands.
    func cohort(ofInstalls: Bool, on route: String) -> Cohort {
        Cohort(ofInstalls: ofInstalls, in: stats.routes[route], on: basis(of: route))
    }

    func gaps() -> [Gap] {
        let changes = candidate.map(unjudgedChanges) ?? []
        let seen = guarded.map { route in
            (
                route: route, installs: cohort(ofInstalls: true, on: route.name).count,
                others: cohort(ofInstalls: false, on: route.name).count
            )
        }
        let names = chosen.isEmpty ? live.routes.all.map(\.name) : chosen
        guard seen.isEmpty ? names.contains(where: hasTraffic) : seen.contains(where: { $0.installs + $0.others > 0 })
        else {
            let subject = candidate == nil ? "this policy" : "the candidate"
            return changes + [Gap(text: "no request was judged by \(subject) in this time, public routes aside")]
        }
        let isOpen = openQuestions()
        let forApps = seen.filter { !$0.route.isPublic && $0.route.requirements.apps != [] && !live.apps.isEmpty }
        let hasInstalls = forApps.contains { $0.installs > 0 }
        let idle = seen.filter { $0.installs + $0.others == 0 && isOpen($0.route) }.map(\.route.name) + idleAndRemoved()
        let withoutInstalls = forApps.filter {
            $0.installs == 0 && $0.others > 0 && $0.route.requirements.callers.isEmpty && isOpen($0.route)
        }
        let unproven = (hasInstalls ? withoutInstalls : forApps).map(\.route.name)
        let closedToPages = (names + guarded.map(\.name)).filter { name in
            stats.routes[name]?.tallies[Measure.preflights.series(on: basis(of: name))] != nil
        }
        return changes + Self.gap("no request was judged on", idle, ", so nothing shows whom that would refuse")
            + Self.gap("no install was judged on", unproven, "", isAboutInstalls: true)
            + Self.gap(
                "browsers' preflights are refused on", Set(closedToPages).sorted(),
                ", and their installs then send nothing; list the origin in `cors`", isAboutInstalls: true)
    }

    private func hasTraffic(_ route: String) -> Bool {
        [true, false].contains { Cohort(ofInstalls: $0, in: stats.routes[route], candidate: revision).count > 0 }
    }

    /// A quiet route that is enforced already, and stays as it is, can come to no harm.
    private func openQuestions() -> (Route) -> Bool {
        guard chosen.isEmpty else { return { _ in true } }
        guard let candidate else { return { $0.requirements.enforcedShare < 10000 || hasTraffic($0.name) } }
        let next = Demands(candidate)
        let routes = live.routes.withRules
        let shares = Dictionary(routes.map { ($0.name, $0.requirements.enforcedShare) }) { first, _ in first }
        return { next[$0.name] != demands[$0.name] || $0.requirements.enforcedShare > shares[$0.name] ?? 0 }
    }

    /// Their requests would fall to another route, or to none.
    private func idleAndRemoved() -> [String] {
        guard let kept = candidate.map({ Set($0.routes.all.map(\.name)) }) else { return [] }
        return liveRoutes.map(\.name).filter { !kept.contains($0) && !hasTraffic($0) }
    }

    private func unjudgedChanges(in candidate: Policy) -> [Gap] {
        let unseen = live.apps.flatMap { app in
            app.releases.map(\.platform).filter { platform in
                let after = candidate.app(named: app.name)?.identities(on: platform, at: now) ?? []
                let series = Series(.platform, platform.rawValue, isRefused: false)
                return !after.isSuperset(of: app.identities(on: platform, at: now))
                    && !guarded.contains { stats.routes[$0.name]?.tallies[series] != nil }
            }
            .map { "apps.\(app.name).\($0.rawValue)" }
        }
        return Self.gap(
            "the candidate changes", UnjudgedChanges.keys(from: live, to: candidate),
            ", which no comparison can judge; make that change by itself")
            + Self.gap("the candidate narrows", unseen, ", of which no install was seen", isAboutInstalls: true)
    }

    private static func gap(_ lead: String, _ names: [String], _ end: String, isAboutInstalls: Bool = false) -> [Gap] {
        guard !names.isEmpty else { return [] }
        let more = names.count > listedNames ? " and \(names.count - listedNames) more" : ""
        let list = names.prefix(listedNames).joined(separator: ", ")
        return [Gap(text: "\(lead) \(list)\(more)\(end)", isAboutInstalls: isAboutInstalls)]
    }
}
