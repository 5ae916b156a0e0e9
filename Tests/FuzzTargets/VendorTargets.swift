import Gateway
import GraphQL
import Platforms
import Policy
import Server
import Telemetry

extension FuzzTarget {
    /// The input is a reply's header lines, an empty line, and its body.
    static var vendorReplies: FuzzTarget {
        let head = "HTTP/1.1 200 OK\r\nCache-Control: public, max-age=600\r\nAge: 20\r\nRetry-After: 3\n\n"
        let bodies = [
            #"{"success": true, "hostname": "shop.example.com", "cdata": "a", "error-codes": []}"#,
            #"{"access_token": "a.b", "expires_in": "3599"}"#,
            #"{"accessToken": "a.b", "expireTime": "2026-05-28T21:00:00Z"}"#,
            #"{"app": "shop", "platform": "apple", "token": "AAAA", "seen": 1, "mark": "marking", "failures": 2}"#,
        ]
        return FuzzTarget(name: "vendor-replies", seeds: bodies.map { (head + $0).bytes }) { bytes in
            let lines = bytes.split(separator: 10, omittingEmptySubsequences: false)
            var headers = ReplyHeaders()
            for line in lines.prefix(while: { !$0.isEmpty }) { _ = headers.add(Bytes(line)) }
            let body = Bytes(lines.drop { !$0.isEmpty }.dropFirst().joined(separator: [10]))
            let reply = VendorReply(status: 200, body: body) { headers[$0] }
            let range = TimeSpan.seconds(1)...TimeSpan.hours(6)
            try require(range.contains(reply.lifetime(usual: .minutes(15), within: range)), "it is kept too long")
            return try [readsAsVerdict(reply, body), readsAsAccessToken(reply), readsAsDeviceRecord(body)].contains(
                true)
        }
    }

    private static func readsAsVerdict(_ reply: VendorReply, _ body: Bytes) throws -> Bool {
        guard (try? TurnstileService.verdict(in: reply)) != nil else { return false }
        try require(try JSON(parsing: body)["success"] == .bool(true), "a refusal reads as a success")
        return true
    }

    private static func readsAsAccessToken(_ reply: VendorReply) throws -> Bool {
        guard let token = try? GoogleAccessToken(reply, at: now, hiding: "secret", fix: "") else { return false }
        try require(token.text.isHeaderValue && token.life > 0, "the token cannot be used")
        return true
    }

    private static func readsAsDeviceRecord(_ body: Bytes) throws -> Bool {
        guard let record = DeviceRecord(body) else { return false }
        try require(DeviceRecord(record.json.encoded) == record, "it changes as it is stored")
        return true
    }

    /// One input is read as `OTEL_*` variables, one to a line, as Google's `external_account` file, and as persisted
    /// GraphQL documents.
    static var settings: FuzzTarget {
        get throws {
            let frame = """
                upstreams: {api: "http://127.0.0.1:9"}
                apps: {shop: {apple: {app_ids: [\(Simulation.appID)]}}}
                routes: [{path: /a}]
                """
            let telemetry = try Policy(yaml: frame.bytes, path: "policy.yaml") { _ in nil }.telemetry
            let seeds = [
                """
                OTEL_EXPORTER_OTLP_ENDPOINT=http://collector:4318/
                OTEL_EXPORTER_OTLP_HEADERS=a=1,b=%20c
                OTEL_RESOURCE_ATTRIBUTES=zone=a
                OTEL_TRACES_SAMPLER=parentbased_traceidratio
                OTEL_TRACES_SAMPLER_ARG=0.25
                OTEL_BSP_MAX_QUEUE_SIZE=100
                """,
                #"""
                {"audience": "a", "subject_token_type": "jwt", "service_account_impersonation_url": "https://a.test/b",
                 "credential_source": {"url": "http://a.test", "headers": {"A": "b"},
                   "format": {"type": "json", "subject_token_field_name": "token"}}}
                """#,
                #"{"operations": [{"id": "a", "body": "mutation { pay }"}]}"#, #"{"a": "query { items }"}"#,
            ]
            return FuzzTarget(name: "settings", seeds: seeds.map(\.bytes)) { bytes in
                let variables = bytes.text.pieces("\n").compactMap { $0.cut(at: "=") }
                let (tracing, _) = TraceSettings.read(telemetry, version: "1") { name in
                    variables.first { $0.before == name }?.after
                }
                if let tracing {
                    try require(tracing.headers.allSatisfy(\.value.isHeaderValue), "a header could hold another")
                    try require((0...1).contains(tracing.share), "the share is out of range")
                }
                let account = try? ExternalAccount(JSON(parsing: bytes))
                let documents = try? PersistedDocuments(json: bytes.text)
                _ = PEM.mistake(in: bytes)
                return tracing != nil || account != nil || documents != nil
            }
        }
    }
}
