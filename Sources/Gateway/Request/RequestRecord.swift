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

/// What was found out about a request, for telemetry and the reply's CORS headers. No verdict depends on it.
package struct RequestRecord {
    package var route: Route?
    /// The endpoint's path, when one answers.
    package var endpoint: String?
    /// Who the request says it is from, once its token's signature has been checked.
    package var claims: InstallClaims?
    /// The install whose key signed an enrolment or a renewal, where it is refused before it has claims.
    var provedInstallID: String?
    /// The platform that an enrolment names, before anything is verified.
    var claimedPlatform: Platform?
    /// Likewise its app and its phone, or those of the install that renews.
    var claimedApp: String?
    var claimedDevice: DeviceLabel?
    /// Who it was proved to be from.
    package var principal: Principal?
    /// What it would have a GraphQL server run, on a route that has such rules.
    package var operation: GraphQLReading?
    /// What the judge was given; nil where no credentials were looked at.
    package var input: Judge.Input?
    /// What the route table and the judge made of it, whatever an override or the upstream did afterwards.
    package var decision: Decision?
    package var outcome: Outcome = .refused
    /// Why it was refused, or would have been.
    package var failure: Failure?
    package var status: Int = 0
    /// In microseconds, on the clock of `RequestContext.startedAt`.
    package var forwardedAt: Int?
    package var upstreamMicroseconds: Int?
    /// Something that the operator should know, whatever the outcome.
    package var note: String?

    package init() {}

    package var routeName: String? { endpoint ?? route?.name }
    package var installID: String? { claims?.id ?? provedInstallID }
    package var platform: Platform? { claims?.platform ?? claimedPlatform }
    package var app: String? { claims?.app ?? claimedApp }
    package var device: DeviceLabel? { claims == nil ? claimedDevice : claims?.device }
}
