/// `extend_tiers`: changes to the tiers, so that nobody need write out the defaults.
extension Tiers {
    private struct Change {
        let index: Int
        let admitted: Tier.Entries
        let required: [Platform: [Condition]]
        let observed: [Platform: [Condition]]

        init?(_ section: Section, among tiers: [Tier]) {
            let names = tiers.map(\.name)
            let name = section.require("tier", example: "standard")?.choice(of: names)
            admitted = section["admit"]?.section(Tier.entries) ?? [:]
            required = section["require"]?.section(Self.conditions) ?? [:]
            observed = section["observe"]?.section(Self.conditions) ?? [:]
            if admitted.isEmpty, required.isEmpty, observed.isEmpty, section.whole.context.errors.isEmpty {
                section.whole.report(
                    "this changes nothing", fix: "add `admit`, `require` or `observe`, with a platform")
            }
            guard let index = name.flatMap(names.firstIndex) else { return nil }
            self.index = index
        }

        private static func conditions(_ section: Section) -> [Platform: [Condition]] {
            var found: [Platform: [Condition]] = [:]
            for platform in Platform.allCases where platform.fixedTier == nil {
                found[platform] = section[platform.rawValue].map { Condition.all($0, on: platform) }
            }
            return found
        }
    }

    func extended(by list: Value) -> Tiers {
        var tiers = all
        let changes = list.items().compactMap { item in item.section { Change($0, among: all) } }
        for change in changes { tiers[change.index].entries.merge(change.admitted, uniquingKeysWith: +) }
        for change in changes {
            // A better tier passes this one's routes, so it would be a way round the condition.
            for index in 0...change.index {
                for (platform, added) in change.required {
                    tiers[index].entries[platform] = tiers[index].entries[platform]?.map { $0 + added }
                }
                for (platform, added) in change.observed {
                    tiers[index].observed[platform] = (tiers[index].observed[platform] ?? [[]]).map { $0 + added }
                }
            }
        }
        return Tiers(tiers)
    }
}
