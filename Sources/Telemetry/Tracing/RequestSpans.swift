import Gateway
import HTTP
import Net
import Policy
import Primitives

/// Turns each sampled request into spans. They hold no token, proof, query or body, and no refusal's detail.
package final class RequestSpans: TelemetrySink {
    private static let knownMethods: Set<String> = [
        "GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH", "QUERY",
    ]

    private let settings: TraceSettings
    private let exporter: SpanExporter
    private let loop: EventLoop

    package init(_ settings: TraceSettings, exporter: SpanExporter, on loop: EventLoop) {
        self.settings = settings
        self.exporter = exporter
        self.loop = loop
    }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        guard let trace = context.trace else { return }
        let calls = trace.vendorCalls
        exporter.add(count: 1 + calls.count + (record.forwardedAt == nil ? 0 : 1), settings, on: loop) {
            let end = monotonicMicroseconds()
            return [serverSpan(record, context, trace, end: end)] + upstreamSpans(record, context, trace, end: end)
                + calls.map { vendorSpan($0, context, trace) }
        }
    }

    private func method(of context: RequestContext) -> (attribute: String, inName: String) {
        let method = context.request.method
        return Self.knownMethods.contains(method) && !context.request.target.isEmpty
            ? (method, method) : ("_OTHER", "HTTP")
    }

    private func serverSpan(_ record: borrowing RequestRecord, _ context: RequestContext, _ trace: Trace, end: Int)
        -> Bytes
    {
        let request = context.request
        let method = method(of: context)
        let route = record.endpoint ?? record.route?.path.text
        var span = SpanWriter(
            .server, name: route.map { method.inName + " " + $0 } ?? method.inName, id: trace.serverSpanID,
            parentID: trace.parent?.spanID, in: trace, time: context.wallTime(of: context.startedAt...end))
        let host = HostPort(request.host.text, defaultPort: 0)
        let isForwardedTLS =
            context.isFromTrustedProxy && request.headers["x-forwarded-proto"]?.equalsIgnoringCase("https") == true
        span.add("http.request.method", method.attribute)
        span.add("http.route", route)
        span.add("http.response.status_code", number: record.status)
        span.add("url.path", request.path.prefix(512).text)
        span.add("url.scheme", context.exchange.isSecure || isForwardedTLS ? "https" : "http")
        span.add("server.address", host?.host)
        span.add("server.port", number: host?.port == 0 ? nil : host?.port)
        span.add("client.address", context.client.description)
        span.add("network.peer.address", context.exchange.peer.description)
        span.add("user_agent.original", request.headers["user-agent"]?.prefix(256).text)

        span.add("attestgate.request_id", context.id)
        span.add("attestgate.route", record.routeName)
        span.add("attestgate.outcome", record.outcome.rawValue)
        span.add("attestgate.code", record.failure?.code.rawValue)
        span.add("attestgate.reason", record.failure?.reason)
        span.add("attestgate.install", record.claims?.id)
        span.add("attestgate.app", record.claims?.app)
        span.add("attestgate.platform", record.platform?.rawValue)
        span.add("attestgate.tier", record.claims?.tier)
        span.add("attestgate.proof", record.principal?.app?.proofName)
        if case .caller(let principal) = record.principal { span.add("attestgate.caller", principal.caller.name) }
        // For a server, a 4xx is the client's error and not its own.
        return span.finish(error: record.status >= 500 ? String(record.status) : nil)
    }

    /// One if the request was forwarded, and otherwise none.
    private func upstreamSpans(_ record: borrowing RequestRecord, _ context: RequestContext, _ trace: Trace, end: Int)
        -> [Bytes]
    {
        guard let start = record.forwardedAt, let index = record.route?.forwarding.upstream else { return [] }
        let upstream = context.snapshot.policy.upstreams[index]
        let method = method(of: context)
        var span = SpanWriter(
            .client, name: method.inName, id: trace.upstreamSpanID, parentID: trace.serverSpanID, in: trace,
            time: context.wallTime(of: start...end))
        let endpoint = upstream.urls.count == 1 ? upstream.urls[0].endpoint : nil
        span.add("http.request.method", method.attribute)
        span.add("server.address", endpoint?.host ?? upstream.name)
        span.add("server.port", number: endpoint?.port)
        span.add("attestgate.upstream", upstream.name)
        guard record.upstreamMicroseconds != nil else {
            return [span.finish(error: record.failure?.code.rawValue ?? "_OTHER")]
        }
        span.add("http.response.status_code", number: record.status)
        return [span.finish(error: record.status >= 400 ? String(record.status) : nil)]
    }

    private func vendorSpan(_ call: Trace.VendorCall, _ context: RequestContext, _ trace: Trace) -> Bytes {
        var span = SpanWriter(
            .client, name: call.method, id: Bytes.random(8).hex, parentID: trace.serverSpanID, in: trace,
            time: context.wallTime(of: call.time))
        span.add("http.request.method", call.method)
        span.add("server.address", call.url.endpoint.host)
        span.add("server.port", number: call.url.endpoint.port)
        span.add("url.full", (call.url.origin + call.url.target.prefix { $0 != "?" }).clipped(to: 512))
        span.add("http.response.status_code", number: call.status)
        guard let status = call.status else { return span.finish(error: "unreachable") }
        return span.finish(error: status >= 400 ? String(status) : nil)
    }
}

extension RequestContext {
    /// From monotonic microseconds to those since 1970.
    fileprivate func wallTime(of time: ClosedRange<Int>) -> ClosedRange<Int> {
        let offset = now.milliseconds * 1000 - startedAt
        return (time.lowerBound + offset)...(time.upperBound + offset)
    }
}
