import HTTP
import Net
import Policy
import Primitives

/// Carries an authorized request to its upstream, and the response back.
package final class Forwarder: Responder {
    /// An upstream with what the policy says of it.
    private final class Target {
        let client: any UpstreamClient
        let headers: HeaderRules
        let timeout: TimeSpan
        let sendsFacts: Bool
        let isThirdParty: Bool
        /// Made once, since a closure that holds the rules costs an allocation.
        let filterTrailers: (inout Headers) -> Void

        init(_ client: any UpstreamClient, _ policy: UpstreamPolicy, callers: [Caller]) {
            self.client = client
            headers = HeaderRules(policy, callers: callers)
            timeout = policy.timeout
            sendsFacts = policy.sendsFacts
            isThirdParty = policy.isThirdParty
            filterTrailers = headers.filterTrailers
        }
    }

    /// A WebSocket may be silent for this long, unless its route has a `timeout`.
    private static let tunnelTimeout: TimeSpan = .hours(1)

    package let replies: ReplyWriter = ReplyWriter()
    private let targets: [Target]
    private let directives: ResponseDirectives
    private let classifier: Classifier
    private let streams: OpenStreams
    private let workload: Workload
    private let loop: EventLoop

    /// `clients` are in the order of the policy's upstreams.
    package init(
        _ policy: Policy, clients: [any UpstreamClient], directives: ResponseDirectives,
        classifier: Classifier, streams: OpenStreams, workload: Workload, on loop: EventLoop
    ) {
        targets = zip(clients, policy.upstreams).map { Target($0, $1, callers: policy.callers) }
        self.directives = directives
        self.classifier = classifier
        self.streams = streams
        self.workload = workload
        self.loop = loop
    }

    package func response(for failure: Failure, _ context: RequestContext) -> Response {
        failure.response(requestID: context.id, for: RPCProtocol(of: context.request))
    }

    package func complete(_ request: Authorized, _ context: RequestContext, _ record: inout RequestRecord)
        async throws(Failure)
    {
        let route = request.route
        guard let index = route.forwarding.upstream else {
            throw Failure(.noRoute, "no_upstream", "this policy has no upstream; it serves forward auth only")
        }
        let target = targets[index]
        try target.headers.checkKeepsSecrets(from: context.request)
        let sendsFacts = target.sendsFacts && (!target.isThirdParty || request.outcome == .verified)
        let facts = sendsFacts ? await classifier.facts(of: request, at: context.now, &record) : nil
        var head = target.headers.upstreamHead(for: request, context, facts: facts)
        // A grant may name the hash of a body, and then an empty one must meet it too.
        let isBodiless = !head.hasBody && request.provedApp?.grant == nil
        let body = isBodiless ? .held([]) : try await upstreamBody(of: context, head: &head)
        let call = target.client.call(timeout: route.forwarding.timeout ?? target.timeout)
        call.filterTrailers = target.filterTrailers

        let sentAt = monotonicMicroseconds()
        record.forwardedAt = sentAt
        var response: ResponseHead
        do { response = try await call.send(head, body: body, for: context.exchange) } catch {
            if call.hasBegun { context.rates?.keepAll() }
            await call.finish(for: context.exchange)
            throw .ofTransfer(error)
        }
        record.status = response.status
        record.upstreamMicroseconds = monotonicMicroseconds() - sentAt
        await context.rates?.settle(status: response.status)
        if target.isThirdParty { ThirdParty.distrust(&response.headers) }
        if response.headers.contains(named: { $0.isUpstreamDirective }) || request.provedApp?.claims.sanction != nil,
            let refusal = await directives.apply(
                in: &response.headers, status: response.status, to: request, context, &record)
        {
            call.cancel()
            await call.finish(for: context.exchange)
            throw refusal
        }
        if request.isProtected { response.headers.markPrivate(unlessShared: route.requirements.allowsSharedCache) }
        route.requirements.cors?.decorate(&response.headers, for: context.request)
        if response.status == 101 { call.timeout = route.forwarding.timeout ?? Self.tunnelTimeout }

        let isOpenEnded = response.contentLength ?? .max > OpenStreams.longestUnwatched || response.status == 101
        if isOpenEnded, request.isProtected, let app = record.input?.authentication.principal?.app {
            streams.add(call, of: app.claims)
        }
        if isOpenEnded, response.isStream { workload.becomeStream(context) }
        do { try await call.deliver(response, to: context.exchange) } catch {
            record.note = "the reply was cut: \(error)"
        }
        if isOpenEnded { streams.remove(call) }
        if !call.finishSoon(for: context.exchange) { await call.finish(for: context.exchange) }
    }

    /// A short body is held where that lets the request be sent again, or its framing be checked before any of it leaves.
    private func upstreamBody(of context: RequestContext, head: inout RequestHead) async throws(Failure) -> Relay.Body {
        let body = context.body
        let isChunked = context.request.headers["transfer-encoding"] != nil
        if !head.expectsContinue {
            let isShort = head.contentLength ?? .max <= Relay.shortBody
            // Over HTTP/2, only the next frame tells whether there is a body at all.
            if head.contentLength == nil, !isChunked, RPCProtocol(of: head)?.mayStream != true {
                try await body.hold(upTo: 0, until: loop.now + .seconds(1))
            }
            let wait: TimeSpan = isShort && head.isIdempotent ? .seconds(1) : isChunked ? .milliseconds(20) : .zero
            try await body.hold(upTo: Relay.shortBody, until: wait > .zero ? loop.now + wait : nil)
        }
        if body.hasSentContinue { head.headers.remove("expect") }
        guard let whole = try body.takeWhole() else { return .streamed(body) }
        if body.heldCount == 0, !isChunked { head.settleAsEmpty() }
        if head.hasBody, body.share != nil { head.contentLength = body.heldCount }
        return .held(whole)
    }
}

extension ResponseHead {
    /// A WebSocket, events or gRPC, whose clients expect to reconnect.
    fileprivate var isStream: Bool {
        guard status != 101 else { return true }
        guard let type = headers["content-type"] else { return false }
        return type.startsIgnoringCase(with: "text/event-stream") || type.startsIgnoringCase(with: "application/grpc")
    }
}
