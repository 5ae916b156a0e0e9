import Policy

/// A policy with what is derived from it. A reload swaps one whole snapshot for another, and a request keeps its own.
package final class Snapshot: Sendable {
    package let policy: Policy
    package let judge: Judge
    package let demands: Demands
    let webCORS: Route.CORS?
    let publicURLs: PublicURLs

    package init(_ policy: Policy) {
        self.policy = policy
        judge = Judge(policy)
        demands = Demands(policy)
        webCORS = policy.webCORS
        publicURLs = PublicURLs(policy.publicURLs)
    }
}
