/// The routes that a request must satisfy: the one that it selects as sent, and any that a lenient upstream might
/// take it for. All of them forward alike.
package struct RouteMatch: Sendable {
    package let route: Route
    package let others: [Route]
    /// Set when the path could be any route's. It is served all the same only where no route is enforced.
    package let fault: Failure?

    package init(_ route: Route, others: [Route] = [], fault: Failure? = nil) {
        self.route = route
        self.others = others
        self.fault = fault
    }

    /// The one that asks for the highest proof.
    package var strictest: Route {
        others.reduce(route) { $1.requirements.proof > $0.requirements.proof ? $1 : $0 }
    }
}
