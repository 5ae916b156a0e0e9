import Synchronization
import TestSupport
import Testing

private final class Collector: Sendable {
    /// Each is used once, before batches are taken.
    let refusals = Mutex<[Response]>([])
    let bodies = Collected<JSON>()
    let fixture: GatewayFixture

    init(for fixture: GatewayFixture, sample: String = "100%", top: String = "") async throws {
        self.fixture = fixture
        let server = try await fixture.serve { exchange in
            let body = try await exchange.readBody(limit: 1 << 24, until: .never)
            if let refusal = self.refusals.withLock({ $0.popLast() }) { return await exchange.send(refusal) }
            self.bodies.add(try JSON(parsing: body))
            await exchange.send(Response(json: .object([])))
        }
        try await fixture.reload {
            $0.top = "telemetry: {otlp: \"http://\(server.endpoint)\", sample: \(sample)}\n" + top
        }
    }

    /// All that have come, once there are so many.
    func spans(_ count: Int) async throws -> [JSON] {
        var found: [JSON] = []
        try await eventually("\(count) spans") {
            await fixture.runtimes[0].flushSpans()
            found = bodies.items.flatMap {
                $0["resourceSpans"].array?.first?["scopeSpans"].array?.first?["spans"].array ?? []
            }
            return found.count >= count
        }
        return found
    }

    func counts() async throws -> [String: Int] {
        await fixture.runtimes[0].flushSpans()
        return Dictionary(
            uniqueKeysWithValues: try await fixture.series(.spans).map { ($0["result"].string!, $0["value"].int!) })
    }
}

extension JSON {
    fileprivate func attributes(_ keys: String...) -> [String] {
        keys.map { key in
            let value = self["attributes"].array?.first { $0["key"].string == key }?["value"]
            return value?.members?.first?.value.string ?? "-"
        }
    }
}

struct TracingTests {
    private let traceID = "0af7651916cd43dd8448eb211c80319c"

    private func traced(_ flags: String) -> Request {
        get("/public/a", ("traceparent", "00-\(traceID)-b7ad6b7169203331-\(flags)"), ("tracestate", "a=1"))
    }

    @Test func aForwardedRequestHasItsDecisionAndAChildThatTheAPIContinues() async throws {
        try await withGateway { fixture in
            let app = try await fixture.iPhone().enroll()
            let collector = try await Collector(for: fixture)
            let call = try await app.call(Request("POST", "/dpop/7?q=secret", body: "secret".bytes))
            let spans = try await collector.spans(2)
            let (server, upstream) = (spans[0], spans[1])
            #expect(spans.map { $0["name"].string } == ["POST /dpop/**", "POST"])
            #expect(
                server.attributes("http.route", "url.path", "http.response.status_code", "client.address")
                    == ["/dpop/**", "/dpop/7", "200", "127.0.0.1"])
            #expect(
                server.attributes("attestgate.outcome", "attestgate.tier", "attestgate.proof", "error.type")
                    == ["verified", "strong", "signed", "-"])
            #expect(upstream["parentSpanId"] == server["spanId"] && server["parentSpanId"] == .null)
            #expect(call.seen("traceparent") == "00-\(server["traceId"].string!)-\(upstream["spanId"].string!)-01")
            #expect(!spans.json.serialized.contains("secret") && !spans.json.serialized.contains(app.token))
        }
    }

    @Test func onlyTheGatewaysOwnFailuresAreErrorsOfTheServer() async throws {
        try await withGateway {
            $0.upstream = "\"http://127.0.0.1:\(try! freePort())\""
        } test: { fixture in
            let collector = try await Collector(for: fixture)
            let refusal = try await fixture.client.send(Request("BREW", "/a"))
            let refused = try await collector.spans(1)[0]
            #expect(refused["name"].string == "HTTP /**" && refused["status"] == .null)
            #expect(refused.attributes("http.request.method", "attestgate.code") == ["_OTHER", "credentials_missing"])
            #expect(try await fixture.logLine(of: refusal)["trace_id"] == refused["traceId"])
            #expect(try await fixture.outcome(get("/public/a")) == "upstream_unavailable")
            let failed = try await collector.spans(3).suffix(2)
            #expect(failed.flatMap { $0.attributes("error.type") } == ["502", "upstream_unavailable"])
            #expect(failed.allSatisfy { $0["status"]["code"].int == 2 })
        }
    }

    @Test func callsToVendorsAreChildrenOfTheirOwnRequest() async throws {
        try await withGateway { fixture in
            try await fixture.catchUp()
            let enrolment = try await fixture.android().enrolment()
            let collector = try await Collector(for: fixture)
            #expect(try await fixture.outcome(enrolment) == "200")
            #expect(try await fixture.outcome(get("/a")) == "credentials_missing")
            let spans = try await collector.spans(4)
            let children = spans.filter { $0["parentSpanId"] != .null }
            let parent = try #require(spans.first { $0["name"].string == "POST /attest/v1/enroll" })
            let paths = ["/token", "/v1/\(Simulation.package):decodeIntegrityToken"]
            #expect(children.flatMap { $0.attributes("url.full") } == paths.map { fixture.vendors + $0 })
            #expect(children.allSatisfy { $0["parentSpanId"] == parent["spanId"] && $0["kind"].int == 3 })
        }
    }

    @Test(arguments: [
        (true, "01", "0%", "untouched"), (true, "01", "100%", "continued"), (true, "00", "100%", "continued"),
        (true, "00", "0%", "untouched"),
        (false, "01", "0%", "untouched"), (false, "01", "100%", "restarted"),
    ])
    func onlyATrustedProxysTraceIsFollowed(isTrusted: Bool, flags: String, sample: String, expected: String)
        async throws
    {
        try await withGateway { fixture in
            let collector = try await Collector(
                for: fixture, sample: sample, top: isTrusted ? "trusted_proxies: [127.0.0.1]" : "")
            let call = try await fixture.client.send(traced(flags))
            #expect(call.seen("tracestate") == (expected == "restarted" ? nil : "a=1"))
            guard expected != "untouched" else {
                #expect(call.seen("traceparent") == traced(flags).head.headers["traceparent"]?.text)
                return #expect(try await collector.counts() == [:])
            }
            let server = try await collector.spans(2)[0]
            let isContinued = expected == "continued"
            #expect((server["traceId"].string == traceID) == isContinued)
            #expect(server["parentSpanId"].string == (isContinued ? "b7ad6b7169203331" : nil))
            #expect(server["links"].array?.first?["traceId"].string == (isContinued ? nil : traceID))
        }
    }

    @Test(arguments: [(503, ["exported": 1]), (400, ["failed": 1]), (200, ["exported": 0, "failed": 1])])
    func onlyAPassingFaultIsTriedAgain(status: Int, counts: [String: Int]) async throws {
        try await withGateway { fixture in
            let collector = try await Collector(for: fixture)
            var refusal = Response(status: status, json: .of(["partialSuccess": ["rejectedSpans": "1"]]))
            refusal.headers.add("Retry-After", "0")
            collector.refusals.withLock { $0 = [refusal] }
            _ = try await fixture.outcome(get("/a"))
            try await eventually("the counts") { try await collector.counts() == counts }
            #expect(collector.bodies.items.count == counts["exported"] ?? 0)
        }
    }
}
