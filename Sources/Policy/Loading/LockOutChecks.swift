/// Finds policies that would refuse every sound phone of a platform, without having been written to do so.
struct LockOutChecks {
    /// How far the installs of one app on one platform can get.
    private struct Reach {
        let app: App
        let platform: Platform
        /// The best tier that has an entry for the platform. A route that asks for more is closed to it on purpose.
        var written: String?
        /// The best whose conditions can hold with the app's credentials.
        var possible: String?
        /// By tier, a fact that stands in the way, and the key that would supply it.
        var obstacles: [String: (fact: Fact, key: String)] = [:]

        init(_ app: App, on platform: Platform, among tiers: Tiers) {
            self.app = app
            self.platform = platform
            for tier in tiers.all where possible == nil {
                guard let alternatives = tier.entries[platform] else { continue }
                written = written ?? tier.name
                let found = alternatives.compactMap { $0.compactMap(obstacle).first }
                if found.count < alternatives.count { possible = tier.name } else { obstacles[tier.name] = found.first }
            }
        }

        private func obstacle(in condition: Condition) -> (fact: Fact, key: String)? {
            guard condition.unmet(in: Facts()) != nil else { return nil }
            return app.missingKey(for: condition.fact, on: platform).map { (condition.fact, $0) }
        }

        var installs: String { "\(platform.rawValue) install of `\(app.name)`" }
    }

    private let policy: Policy
    private let context: LoadContext
    private let reaches: [Reach]
    /// One cause is told once, however many routes it closes.
    private var told: Set<String> = []

    /// For a policy with no other mistake, since one may have cost it a key.
    static func run(on policy: Policy, apps: Value) {
        var checks = LockOutChecks(policy, context: apps.context)
        for (app, entry) in zip(policy.apps, apps.entries) { checks.checkPlatforms(of: app, written: entry.value) }
        guard apps.context.errors.isEmpty else { return }
        for route in policy.routes.withRules
        where !route.isPublic && route.requirements.areEnforced() && route.requirements.stepUp != .anyInstall {
            checks.check(route)
        }
    }

    private init(_ policy: Policy, context: LoadContext) {
        self.policy = policy
        self.context = context
        reaches = policy.apps.flatMap { app in app.releases.map { Reach(app, on: $0.platform, among: policy.tiers) } }
    }

    /// An install with no tier cannot enrol, whatever the routes' modes.
    private func checkPlatforms(of app: App, written: Value) {
        for reach in reaches where reach.app.name == app.name && reach.possible == nil {
            let name = reach.platform.rawValue
            let place = written.entries.first { $0.value.name == name }?.key ?? written
            if let tier = reach.written, let obstacle = reach.obstacles[tier] {
                place.report(
                    "no \(reach.installs) can reach any tier, because `\(obstacle.fact.rawValue)` stays unreported",
                    fix: "add `\(obstacle.key)`, or give the last tier `\(name): any`")
            } else {
                place.report(
                    "no tier has an entry for `\(name)`, so every \(reach.installs) is refused",
                    fix: "give a tier one, such as `\(name): any` in the last, or take the platform out")
            }
        }
    }

    private mutating func check(_ route: Route) {
        let needs = route.requirements
        let tiers = policy.tiers
        let listed = reaches.filter { needs.apps?.contains($0.app.name) ?? true }
        let meant = listed.filter { tiers.tier($0.written ?? "", reaches: needs.tier) }
        if meant.isEmpty, let first = listed.first, needs.callers.isEmpty, needs.stepUp == .nobody {
            tell(
                "the route `\(route.name)` enforces the tier `\(needs.tier)`, which has no entry for any platform of its apps",
                fix:
                    "give it `tier: \(first.possible ?? Tiers.debug)`, or add `\(first.platform.rawValue)` to that tier",
                once: needs.tier, at: route)
        }
        for reach in meant {
            let otherwise = "keep the route in `mode: observe`, or leave the app out with `apps`"
            if !tiers.tier(reach.possible ?? "", reaches: needs.tier),
                let obstacle = reach.obstacles[needs.tier] ?? reach.obstacles[reach.written ?? ""]
            {
                tell(
                    "the route `\(route.name)` enforces the tier `\(needs.tier)`, which no \(reach.installs) can reach, "
                        + "because `\(obstacle.fact.rawValue)` stays unreported",
                    fix: "give the app `\(obstacle.key)`, lower the route's `tier`, " + otherwise,
                    once: reach.installs + obstacle.key, at: route)
            } else if reach.platform == .android, reach.app.android?.readsVerdicts == false,
                needs.proof == .attested || needs.maxAttestationAge != nil
            {
                tell(
                    "the route `\(route.name)` asks for fresh evidence, which no \(reach.installs) can bring without Play",
                    fix: "give the app `service_account` or the route `step_up: any`, " + otherwise,
                    once: reach.installs + "service_account",
                    at: route)
            }
        }
    }

    private mutating func tell(_ what: String, fix: String, once cause: String, at route: Route) {
        if told.insert(cause).inserted { context.errors.add("\(what); \(fix)", at: route.position) }
    }
}
