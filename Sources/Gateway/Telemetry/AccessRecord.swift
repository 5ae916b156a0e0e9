import Primitives

/// One request's line in the log. It holds no token, proof, query or body.
struct AccessRecord: Sendable {
    let time: Timestamp
    let id: String
    private let method: String
    private let path: String
    private let client: String
    private let route: String?
    private let outcome: Outcome
    private let status: Int
    private let refusal: Refusal?
    private let subject: (id: String, app: String, tier: String, version: String?)?
    private let platform: String?
    private let proof: String?
    private let note: String?
    private let unavailable: String?
    private let trace: String?
    private let microseconds: Int
    private let upstreamMicroseconds: Int?

    init(_ visit: Visit, microseconds: Int) {
        let request = visit.request
        time = visit.now
        id = visit.id
        method = request.target.isEmpty ? "" : request.method
        path = request.path.prefix(512).text
        client = visit.client.description
        route = visit.endpoint ?? visit.route?.name
        outcome = visit.outcome
        status = visit.status
        subject = visit.subject.map { ($0.id, $0.app, $0.tier, $0.version) }
        platform = (visit.subject?.platform ?? visit.claimedPlatform)?.rawValue
        proof = visit.identity?.proofName
        refusal = visit.refusal
        note = visit.note
        unavailable = visit.unavailability
        trace = request.headers["traceparent"]?.prefix(128).text
        self.microseconds = microseconds
        upstreamMicroseconds = visit.upstreamMicroseconds
    }

    func write(into out: inout Bytes) {
        out.add("{\"time\":")
        out.add(quoted: time.description)
        out.add(",\"event\":\"request\"")
        Self.put(",\"request_id\":", id, &out)
        Self.put(",\"method\":", method, &out)
        Self.put(",\"path\":", path, &out)
        Self.put(",\"client\":", client, &out)
        Self.put(",\"route\":", route, &out)
        Self.put(",\"outcome\":", outcome.rawValue, &out)
        out.add(",\"status\":")
        out.add(decimal: status)
        Self.put(",\"code\":", refusal?.code.rawValue, &out)
        Self.put(",\"reason\":", refusal?.reason, &out)
        Self.put(",\"detail\":", refusal?.detail.clipped(to: 2000), &out)
        Self.put(",\"install\":", subject?.id, &out)
        Self.put(",\"app\":", subject?.app, &out)
        Self.put(",\"platform\":", platform, &out)
        Self.put(",\"tier\":", subject?.tier, &out)
        Self.put(",\"app_version\":", subject?.version, &out)
        Self.put(",\"proof\":", proof, &out)
        Self.put(",\"note\":", note?.clipped(to: 2000), &out)
        Self.put(",\"unavailable\":", unavailable, &out)
        Self.put(",\"traceparent\":", trace, &out)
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

    var json: JSON {
        var line = Bytes()
        write(into: &line)
        return (try? JSON(parsing: line)) ?? .null
    }
}
