import Primitives

/// What a route asks of some GraphQL root fields, beyond what it asks of every request.
package struct GraphQLRules: Sendable {
    package struct Rule: Sendable {
        /// Such as `mutation.transfer`, or `mutation.*`.
        package let fields: [String]
        /// The route as it is for these fields: never laxer, and with the rule's own rate.
        package let route: Route

        fileprivate func covers(_ field: String) -> Bool {
            fields.contains { $0 == field || $0.hasSuffix(".*") && field.hasPrefix($0.dropLast()) }
        }
    }

    package let persisted: FileReference?
    package let rules: [Rule]

    /// `rootFields` says how often each field would run. Nil, for a request that cannot be read, gets every rule, with
    /// `otherwise` runs.
    func rules(for rootFields: [String: Int]?, otherwise: Int?) -> [RouteMatch.Rule] {
        rules.compactMap { rule in
            let runs = rootFields?.reduce(0) { $0 + (rule.covers($1.key) ? min($1.value, 1 << 20) : 0) } ?? otherwise
            return runs == 0 ? nil : RouteMatch.Rule(route: rule.route, runs: runs)
        }
    }
}

extension GraphQLRules {
    /// Reads a root field as people write it, such as `Mutation.pay` or `query.*`.
    package static func field(named text: String) -> String? {
        guard let (type, name) = text.cut(at: "."), ["query", "mutation", "subscription"].contains(type.lowercased()),
            name == "*" || !name.isEmpty && name.utf8.allSatisfy({ $0.isLetter || $0.isDigit || $0.is("_") })
        else { return nil }
        return type.lowercased() + "." + name
    }
}

extension Route {
    /// It, and the routes that its GraphQL rules make of it.
    package var withRules: [Route] { [self] + (graphQL?.rules.map(\.route) ?? []) }
}
