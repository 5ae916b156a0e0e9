/// All that a request must satisfy: the route that it selects as sent, any that a lenient upstream might take it for,
/// and the GraphQL rules that its fields bring in.
package struct RouteMatch: Sendable {
    package struct Rule: Sendable {
        package let route: Route
        /// How often the request would run the rule's fields. Nil when that cannot be known.
        let runs: Int?
    }

    package let route: Route
    package let others: [Route]
    package private(set) var rules: [Rule] = []
    /// How many GraphQL operations it would run. Nil when that cannot be known.
    private(set) var runs: Int? = 1
    /// Why its GraphQL request could not be read, so that every rule applies.
    package var whyUnread: String?
    /// Set when the path could be any route's. It is served all the same only where no route is enforced.
    package let fault: Failure?

    package init(_ route: Route, others: [Route] = [], fault: Failure? = nil) {
        self.route = route
        self.others = others
        self.fault = fault
    }

    var isOneRoute: Bool { others.isEmpty && rules.isEmpty && runs == 1 }

    package var routes: [Route] { [route] + others }

    /// Each route and rule, with how often the request would run it.
    var parts: [Rule] { routes.map { Rule(route: $0, runs: runs) } + rules }

    package var checksNothing: Bool { route.checksNothing && rules.isEmpty && others.allSatisfy { $0.checksNothing } }

    /// The one that asks for the highest proof.
    package var strictest: Route {
        guard !isOneRoute else { return route }
        return (others + rules.map(\.route)).reduce(route) { $1.requirements.proof > $0.requirements.proof ? $1 : $0 }
    }

    /// The first of the routes that has GraphQL rules.
    package var graphQLRoute: Route? { route.graphQL != nil ? route : others.first { $0.graphQL != nil } }

    /// Adds the rules for these root fields, which so many operations select. With nil, every rule applies, and
    /// `operations` is how often each is taken to run, if that has a bound.
    package mutating func addRules(for rootFields: [String: Int]?, operations: Int? = 1) {
        runs = operations
        rules = routes.flatMap { $0.graphQL?.rules(for: rootFields, otherwise: operations) ?? [] }
    }

    /// Whether a GraphQL route or one of its rules counts runs.
    package var countsRuns: Bool {
        routes.contains { route in
            route.graphQL != nil && route.withRules.contains(where: \.requirements.hasRate)
        }
    }
}
