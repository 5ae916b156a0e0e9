import GraphQL
import Policy

/// What became of a request.
package enum Outcome: String, CaseIterable, Sendable {
    case verified, unverified, refused
    case `public`
    /// Admitted as one of the route's callers.
    case caller
    /// The gateway answered it itself: an endpoint or a preflight.
    case answered
}

/// What was found out about a request, for telemetry. Stages write to it, and none decides by it.
package struct RequestRecord {
    var route: Route?
    /// The endpoint's path, when one answers.
    var endpoint: String?
    /// Who the request says it is from, once its token's signature has been checked.
    var claims: InstallClaims?
    /// The install whose key signed an enrolment or a renewal, where it is refused before it has claims.
    var provedInstallID: String?
    /// The platform that an enrolment names, before anything is verified.
    var claimedPlatform: Platform?
    /// Who it was proved to be from.
    var principal: Principal?
    /// What it would have a GraphQL server run, on a route that has such rules.
    var operation: GraphQLReading?
    /// What the judge was given; nil where no credentials were looked at.
    var input: Judge.Input?
    /// What the route table and the judge made of it, whatever the upstream did afterwards.
    var decision: Decision?
    var outcome: Outcome = .refused
    /// Why it was refused, or would have been.
    var failure: Failure?
    var status: Int = 0
    /// In microseconds, on the clock of `RequestContext.startedAt`.
    var forwardedAt: Int?
    var upstreamMicroseconds: Int?
    /// Something that the operator should know, whatever the outcome.
    var note: String?

    var routeName: String? { endpoint ?? route?.name }
    var installID: String? { claims?.id ?? provedInstallID }
    var platform: Platform? { claims?.platform ?? claimedPlatform }
}
