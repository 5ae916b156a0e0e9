import Primitives

/// A request, and what the policy is expected to do with it. A file of these is what `attestgate test` runs.
package struct PolicyCase {
    package struct Install {
        package let app: String
        package let platform: Platform
        package var facts: Facts = Facts()
        /// Nil for what the route asks, which is what a client library ends up sending.
        package var proof: ProofLevel?
        package var bringsGrant: Bool = false
        package var attestationAge: TimeSpan = .zero
        package var hasSteppedUp: Bool = false
        package var signals: SignalSet = []
    }

    package enum Client {
        case stranger
        case install(Install)
        case caller(Caller)
    }

    /// How a request is let through, in the words of `X-Attest-Status`.
    package enum Status: String, CaseIterable {
        case verified, caller, `public`, unverified
    }

    package enum Expectation {
        /// Nil for any status.
        case allowed(Status?)
        case refused(RefusalCode)
    }

    package let name: String
    package let position: Position
    package let method: String
    package let host: String
    package let target: String
    /// JSON, for GraphQL rules and for rate limits that go by a value.
    package var body: Bytes = []
    package var address: IPAddress?
    /// The request is sent this often at once, and the last one counts.
    package var repeats: Int = 1
    package var client: Client = .stranger
    /// A page's origin, when the case is the preflight that a browser sends before this request.
    package var preflight: String?

    package let expectation: Expectation
    /// Why an unverified request is so.
    package var reason: RefusalCode?
    package var route: String?
    package var tier: String?
}
