/// All that a request must satisfy: the route that it selects as sent, any that a lenient upstream might take it for,
/// and the GraphQL rules that its fields bring in. All of them forward alike.
package struct RouteMatch: Sendable {
    package struct Rule: Sendable {
        package let route: Route
        /// How often the request would run the rule's fields.
        let runs: Int
    }

    package let route: Route
    package let others: [Route]
    package private(set) var rules: [Rule] = []
    /// Set when the path could be any route's. It is served all the same only where no route is enforced.
    package let fault: Failure?

    package init(_ route: Route, others: [Route] = [], fault: Failure? = nil) {
        self.route = route
        self.others = others
        self.fault = fault
    }

    var isOneRoute: Bool { others.isEmpty && rules.isEmpty }

    /// The one that asks for the highest proof.
    package var strictest: Route {
        guard !isOneRoute else { return route }
        return (others + rules.map(\.route)).reduce(route) { $1.requirements.proof > $0.requirements.proof ? $1 : $0 }
    }

    /// The first of the routes that has GraphQL rules.
    package var graphQLRoute: Route? { route.graphQL != nil ? route : others.first { $0.graphQL != nil } }

    /// Adds the rules for these root fields; with nil, all of them.
    package mutating func addRules(for rootFields: [String: Int]?) {
        rules = ([route] + others).flatMap { $0.graphQL?.rules(for: rootFields) ?? [] }
    }
}
