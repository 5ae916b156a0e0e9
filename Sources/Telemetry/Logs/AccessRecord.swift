import Gateway
import Policy
import Primitives

/// One request's line in the log. It holds no token, proof, query or body.
package struct AccessRecord: Sendable {
    package let time: Timestamp
    private let id: String
    private let clientsID: String?
    private let method: String
    let path: String
    let installID: String?
    private let client: String
    private let route: String?
    private let outcome: Outcome
    private let status: Int
    private let failure: Failure?
    private let app: String?
    private let install: (tier: String, version: String?)?
    /// These three only with a failure.
    private let device: DeviceLabel?
    private let userAgent: String?
    private let userAgentKind: UserAgentKind?
    private let platform: String?
    private let proof: String?
    private let caller: String?
    private let note: String?
    private let unavailable: String?
    private let trace: String?
    private let traceID: String?
    private let microseconds: Int
    private let upstreamMicroseconds: Int?

    init(_ record: borrowing RequestRecord, of context: RequestContext) {
        time = context.now
        id = context.id
        clientsID = context.request.headers["x-request-id"]?.prefix(128).text
        method = context.request.target.isEmpty ? "" : context.request.method
        path = context.request.path.prefix(512).text
        client = context.client.description
        route = record.routeName
        outcome = record.outcome
        status = record.status
        failure = record.failure
        installID = record.installID
        app = record.app
        install = record.claims.map { ($0.tier, $0.version) }
        device = record.failure == nil ? nil : record.device
        userAgentKind = UserAgentKind(refusedWith: record.failure, record, context)
        userAgent = userAgentKind == nil ? nil : context.request.headers["user-agent"]?.prefix(160).text
        platform = record.platform?.rawValue
        proof = record.principal?.app?.proofName
        caller = if case .caller(let principal) = record.principal { principal.caller.name } else { nil }
        note = record.note
        unavailable = context.unavailability
        trace = context.request.headers["traceparent"]?.prefix(128).text
        traceID = context.trace?.traceID
        microseconds = monotonicMicroseconds() - context.startedAt
        upstreamMicroseconds = record.upstreamMicroseconds
    }

    /// `timeText` is for a caller that has written `time` out already. `user` is for the log, and stays out of the store.
    func write(into out: inout Bytes, timeText: String? = nil, user: String? = nil) {
        out.add("{\"time\":\"")
        out.add(text: timeText ?? time.description)
        out.add("\"")
        out.add(",\"event\":\"request\"")
        Self.put(",\"request_id\":", id, &out)
        Self.put(",\"client_request_id\":", clientsID, &out)
        Self.put(",\"method\":", method, &out)
        Self.put(",\"path\":", path, &out)
        Self.put(",\"client\":", client, &out)
        Self.put(",\"route\":", route, &out)
        Self.put(",\"outcome\":", outcome.rawValue, &out)
        out.add(",\"status\":")
        out.add(decimal: status)
        Self.put(",\"code\":", failure?.code.rawValue, &out)
        Self.put(",\"reason\":", failure?.reason, &out)
        Self.put(",\"subreason\":", failure?.subreason, &out)
        Self.put(",\"detail\":", failure?.detail.clipped(to: 2000), &out)
        Self.put(",\"install\":", installID, &out)
        Self.put(",\"user\":", user, &out)
        Self.put(",\"app\":", app, &out)
        Self.put(",\"platform\":", platform, &out)
        Self.put(",\"tier\":", install?.tier, &out)
        Self.put(",\"app_version\":", install?.version, &out)
        Self.put(",\"model\":", device?.model, &out)
        Self.put(",\"os_version\":", device?.osVersion, &out)
        Self.put(",\"user_agent\":", userAgent, &out)
        Self.put(",\"user_agent_kind\":", userAgentKind?.rawValue, &out)
        Self.put(",\"proof\":", proof, &out)
        Self.put(",\"caller\":", caller, &out)
        Self.put(",\"note\":", note?.clipped(to: 2000), &out)
        Self.put(",\"unavailable\":", unavailable, &out)
        Self.put(",\"traceparent\":", trace, &out)
        Self.put(",\"trace_id\":", traceID, &out)
        Self.put(",\"duration_ms\":", microseconds: microseconds, &out)
        Self.put(",\"upstream_ms\":", microseconds: upstreamMicroseconds, &out)
        out.add("}\n")
    }

    private static func put(_ label: StaticString, _ text: String?, _ out: inout Bytes) {
        guard let text else { return }
        out.add(label)
        out.add(quoted: text)
    }

    private static func put(_ label: StaticString, microseconds: Int?, _ out: inout Bytes) {
        guard let microseconds else { return }
        out.add(label)
        out.add(decimal: microseconds / 1000)
        out.add(microseconds % 1000 < 10 ? ".00" : microseconds % 1000 < 100 ? ".0" : ".")
        out.add(decimal: microseconds % 1000)
    }
}
