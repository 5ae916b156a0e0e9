import Policy
import Primitives

/// Which refusals to find.
package struct RefusalQuery: Sendable {
    /// The members of a log line that can be asked for exactly.
    package static let fields: [String] = [
        "route", "code", "reason", "subreason", "app", "platform", "tier", "app_version", "model", "os_version",
        "user_agent_kind", "caller",
    ]

    /// Some field must hold one of these, if there are any.
    private let texts: [String]
    private let exact: [(field: String, value: String)]

    package init(holding texts: [String], where value: (_ field: String) -> String? = { _ in nil }) {
        self.texts = texts
        exact = Self.fields.compactMap { field in value(field).map { (field, $0) } }
    }

    func matches(_ refusal: JSON) -> Bool {
        // Only a phone has an unknown model. A request with no route has a name only in the figures.
        let absent = refusal["install"] == .null && refusal["platform"] == .null ? nil : DeviceLabel.unknown
        let isExact = exact.allSatisfy {
            (refusal[$0.field].string ?? ($0.field == "route" ? StatsCollector.noRoute : absent)) == $0.value
        }
        guard isExact, !texts.isEmpty else { return isExact }
        return (refusal.members ?? []).contains { member in
            member.value.string.map { value in texts.contains { value.contains($0) } } == true
        }
    }
}

/// The newest refusals that a query finds.
package struct FoundRefusals: Sendable {
    private static let limit: Int = 50
    private static let addressesOfGroup: Int = 5

    package let refusals: [JSON]
    /// The newest for each client, route and cause, with its `count` and `addresses`. One noisy client is one row.
    package let groups: [JSON]

    init(newestFirst all: [JSON]) {
        refusals = Array(all.prefix(Self.limit))
        let places = Dictionary(grouping: all.indices) { index -> [String?] in
            let refusal = all[index]
            return [refusal["install"].string ?? refusal["client"].string]
                + ["route", "outcome", "code", "reason", "model", "user_agent_kind"].map { refusal[$0].string }
        }
        groups = places.values.sorted { $0[0] < $1[0] }.prefix(Self.limit).map { indices in
            var seen: Set<String> = []
            let addresses = indices.compactMap { all[$0]["client"].string }.filter { seen.insert($0).inserted }
            var group = all[indices[0]]
            group["count"] = indices.count.json
            group["addresses"] = Array(addresses.prefix(Self.addressesOfGroup)).json
            return group
        }
    }
}
