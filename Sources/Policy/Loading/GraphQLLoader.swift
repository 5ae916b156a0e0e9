import Primitives

extension GraphQLRules {
    /// `makeRoute` gives the route with other requirements, under a name of the rule's own.
    init(
        _ section: Section, over base: Route.Requirements, in policy: Policy,
        makeRoute: (_ suffix: String, Route.Requirements) -> Route
    ) {
        persisted = section["persisted"]?.file
        let items = section.require("rules", example: "[{fields: [mutation.transfer], proof: attested}]")?.items() ?? []
        rules = items.enumerated().compactMap { index, item in
            item.section { rule in
                let fields =
                    rule.require("fields", example: "[mutation.transfer]")?.items().compactMap(Self.field) ?? []
                return Rule(
                    fields: fields,
                    route: makeRoute(" rule \(index + 1)", Self.requirements(rule, over: base, in: policy)))
            }
        }
    }

    private static func field(_ item: Value) -> String? {
        item.parse("query, mutation or subscription, a dot, and a field's name or *", GraphQLRules.field)
    }

    private static func requirements(_ rule: Section, over base: Route.Requirements, in policy: Policy)
        -> Route.Requirements
    {
        let tiers = policy.tiers
        var needs = base
        needs.proof = max(base.proof, rule["proof"]?.choice() ?? .none)
        if let tier = rule["tier"]?.choice(of: tiers.names),
            base.proof == .none || !tiers.tier(base.tier, reaches: tier)
        {
            needs.tier = tier
        }
        // The route itself charges its own, once for each operation.
        needs.rateLimits = RateLimit.all(rule["rate_limit"], proof: max(needs.proof, .token), in: policy)
        if let own = rule["on_signal"].map(SignalRules.init) {
            needs.onSignal.denied.formUnion(own.denied)
            needs.onSignal.needingStepUp.formUnion(own.needingStepUp)
        }
        // A grant cannot bring fresh evidence.
        if needs.proof == .attested { needs.grants = nil }

        if ["proof", "tier", "rate_limit", "on_signal"].allSatisfy({ rule[$0] == nil }) {
            rule.whole.report("this rule asks for nothing", fix: "add `proof`, `tier` or `rate_limit`")
        } else if needs.proof == .none {
            rule.whole.report("a rule on a public route has no effect without a proof", fix: "give it a `proof`")
        } else if !tiers.names.contains(needs.tier), base.proof == .none {
            rule.whole.report(
                "the default tier `standard` is not among this policy's tiers", fix: "give this rule a `tier`")
        }
        return needs
    }
}
