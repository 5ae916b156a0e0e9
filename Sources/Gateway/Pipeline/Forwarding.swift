import HTTP
import Net
import Policy
import Primitives

extension Worker {
    /// A WebSocket may be silent for this long, unless its route has a `timeout`.
    static let tunnelTimeout: TimeSpan = .hours(1)

    func forward(_ visit: Visit, _ admission: Admission) async throws {
        let forwarding = admission.route.forwarding
        guard let index = forwarding.upstream else {
            throw Refusal(.noRoute, "no_upstream", "this policy has no upstream; it serves forward auth only")
        }
        let upstreams = visit.configuration.policy.upstreams
        var head = upstreamHead(for: visit, admission, host: upstreams[index].host)
        let isBodiless = !head.hasBody && visit.identity?.isByGrant != true
        let body = isBodiless ? .held([]) : try await upstreamBody(for: visit, head: &head)

        let relay = Relay(
            to: upstream(index, of: visit.configuration), timeout: forwarding.timeout ?? upstreams[index].timeout)
        relay.filterTrailers = { $0.removeAll { $0.isAttestHeader || $0.isForwardingHeader } }
        do {
            let sentAt = monotonicMicroseconds()
            visit.forwardedAt = sentAt
            var response = try await relay.send(head, body: body, for: visit.exchange)
            visit.status = response.status
            visit.upstreamMicroseconds = monotonicMicroseconds() - sentAt
            if response.headers.contains(named: { $0.isUpstreamDirective }) { await obey(&response.headers, visit) }
            admission.route.requirements.cors?.decorate(&response.headers, for: visit.request)
            if response.status == 101 { relay.timeout = forwarding.timeout ?? Self.tunnelTimeout }
            await deliver(response, by: relay, visit, admission)
        } catch {
            await relay.finish(for: visit.exchange)
            throw error
        }
        await relay.finish(for: visit.exchange)
    }

    /// A reply of unknown length may last for hours, so it is cut if its install is revoked meanwhile.
    private func deliver(_ response: ResponseHead, by relay: Relay, _ visit: Visit, _ admission: Admission) async {
        let key = ObjectIdentifier(relay)
        var isWatched = false
        if response.contentLength == nil || response.status == 101, case .verified(let identity, _) = admission.standing
        {
            openStreams[key] = (identity.subject, relay)
            isWatched = true
        }
        do { try await relay.deliver(response, to: visit.exchange) } catch {
            visit.note = "the reply was cut: \(error)"
        }
        if isWatched { openStreams[key] = nil }
    }

    private func upstreamHead(for visit: Visit, _ admission: Admission, host: String?) -> RequestHead {
        var head = visit.request
        let isTrusted = visit.isFromTrustedProxy
        let ownsDPoP =
            admission.route.requirements.proof != .none && head.headers["x-attest-token"] != nil
            && head.headers["x-attest-dpop"] == nil
        head.headers.reserve(bytes: 1024, fields: 12)
        // First what `Connection` names, so that a client cannot name our own headers away.
        head.headers.removeHopByHop(keeping: "authorization")
        let earlierHops = isTrusted ? head.headers.joined("x-forwarded-for") : nil
        head.headers.removeAll { name in
            name.isAttestHeader || ownsDPoP && name.equalsIgnoringCase("dpop")
                || (isTrusted ? name.equalsIgnoringCase("x-forwarded-for") : name.isForwardingHeader)
        }
        let peer = visit.exchange.peer.description
        head.headers.add("X-Forwarded-For", earlierHops.map { $0.text + ", " + peer } ?? peer)
        if !isTrusted || head.headers["x-forwarded-proto"] == nil {
            head.headers.add("X-Forwarded-Proto", visit.exchange.isSecure ? "https" : "http")
        }
        if !isTrusted || head.headers["x-forwarded-host"] == nil {
            head.headers.add("X-Forwarded-Host", bytes: visit.request.host)
        }
        if let host {
            head.headers.remove("host")
            head.headers.add("Host", host)
        }
        admission.addIdentity(to: &head.headers)
        admission.route.forwarding.rewrite(&head.target)
        return consume head
    }

    /// A short body is held where that lets the request be sent again, or its framing be checked before any of it leaves.
    private func upstreamBody(for visit: Visit, head: inout RequestHead) async throws -> Relay.Body {
        let body = visit.body
        if !head.expectsContinue {
            let isShort = head.contentLength ?? .max <= Relay.shortBody
            let isChunked = visit.request.headers["transfer-encoding"] != nil
            let patience: TimeSpan = isShort && head.isIdempotent ? .seconds(1) : isChunked ? .milliseconds(20) : .zero
            try await body.hold(upTo: Relay.shortBody, until: patience > .zero ? loop.now + patience : nil)
        }
        if body.hasSentContinue { head.headers.remove("expect") }
        guard let whole = try body.takeWhole() else { return .streamed(body) }
        if head.hasBody, visit.heldBytes > 0 { head.contentLength = whole.count }
        return .held(whole)
    }
}

extension Admission {
    static let identityHeaders: [StaticString] = [
        "X-Attest-Status", "X-Attest-Install", "X-Attest-App", "X-Attest-Platform", "X-Attest-Tier", "X-Attest-Proof",
        "X-Attest-Token", "X-Attest-Step-Up-User", "X-Attest-Reason",
    ]

    func addIdentity(to headers: inout Headers) {
        switch standing {
        case .public:
            headers.add("X-Attest-Status", "public")
        case .unverified(let refusal):
            headers.add("X-Attest-Status", "unverified")
            headers.add("X-Attest-Reason", refusal.code.rawValue)
        case .verified(let identity, let stepUpUser):
            let subject = identity.subject
            headers.add("X-Attest-Status", "verified")
            headers.add("X-Attest-Install", subject.id)
            headers.add("X-Attest-App", subject.app)
            headers.add("X-Attest-Platform", subject.platform.rawValue)
            headers.add("X-Attest-Tier", subject.tier)
            headers.add("X-Attest-Proof", identity.proofName)
            headers.add("X-Attest-Token", bytes: identity.token)
            if let stepUpUser { headers.add("X-Attest-Step-Up-User", stepUpUser) }
        }
    }
}

extension Route.Forwarding {
    /// The route matched the path as sent, so it does start with the prefix to strip.
    func rewrite(_ target: inout ByteSlice) {
        guard !stripPrefix.isEmpty || !addPrefix.isEmpty else { return }
        let rewritten = addPrefix + target.dropFirst(stripPrefix.count)
        // One slash exactly: two would begin a host.
        target = "/".slice + rewritten.drop { $0.is("/") }
    }
}
