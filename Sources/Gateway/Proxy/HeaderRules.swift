import HTTP
import Policy
import Primitives

/// What an upstream is sent of a request's head, and what the gateway adds to it.
final class HeaderRules {
    private let identity: IdentityHeaders = IdentityHeaders()
    private let host: String?
    private let removed: [HeaderName]
    private let setAlways: [(name: HeaderName, value: ByteSlice)]
    private let setWhenVerified: [(name: HeaderName, value: ByteSlice)]
    private let hasOwnRules: Bool
    private let thirdParty: ThirdParty?

    init(_ upstream: UpstreamPolicy, callers: [Caller]) {
        thirdParty = upstream.isThirdParty ? ThirdParty(upstream, callers: callers) : nil
        // A client that could name the host could have a shared front end hand a third party's key to another customer.
        let isOwnHost = upstream.isThirdParty || !upstream.headers.setWhenVerified.isEmpty
        host = upstream.host ?? (isOwnHost ? upstream.urls.first?.authority : nil)
        removed = upstream.headers.remove.map(HeaderName.init)
        setAlways = upstream.headers.setAlways.map { (HeaderName($0.name), $0.value.slice) }
        setWhenVerified = upstream.headers.setWhenVerified.map { (HeaderName($0.name), $0.value.slice) }
        hasOwnRules = upstream.isThirdParty || !removed.isEmpty || !setAlways.isEmpty || !setWhenVerified.isEmpty
    }

    /// The reply to a TRACE repeats the request, with the values that are set here.
    func checkKeepsSecrets(from request: borrowing RequestHead) throws(Failure) {
        guard !setAlways.isEmpty || !setWhenVerified.isEmpty, ["TRACE", "TRACK"].contains(request.method.uppercased())
        else { return }
        throw Failure(.methodNotAllowed, "trace", "the reply would show the headers that are set for this upstream")
    }

    func upstreamHead(for request: Authorized, _ context: RequestContext, facts: Facts?) -> RequestHead {
        var head = context.request
        let isTrusted = context.isFromTrustedProxy
        let tokenSize = head.headers["x-attest-token"]?.count
        let ownsDPoP = !request.route.isPublic && tokenSize != nil && head.headers["x-attest-dpop"] == nil
        head.headers.reserve(bytes: tokenSize.map { $0 + 464 } ?? 272, fields: tokenSize == nil ? 7 : 12)
        // First what `Connection` names, so that a client cannot name our own headers away.
        head.headers.removeHopByHop(keeping: "authorization")
        let earlierHops = isTrusted ? head.headers.joined("x-forwarded-for") : nil
        head.headers.removeAll { name in
            name.isAttestHeader || ownsDPoP && name.equalsIgnoringCase("dpop")
                || (isTrusted
                    ? name.equalsIgnoringCase("x-forwarded-for") : name.isForwardingHeader || name.isPathOverride)
        }

        if isTrusted { removeClaimsOfClient(from: &head, on: request.route, context) }
        let peer = context.exchange.peer.description
        head.headers.add("X-Forwarded-For", earlierHops.map { $0.text + ", " + peer } ?? peer)
        if !isTrusted || head.headers["x-forwarded-proto"] == nil {
            head.headers.add("X-Forwarded-Proto", context.exchange.isSecure ? "https" : "http")
        }
        if !isTrusted || head.headers["x-forwarded-host"] == nil {
            head.headers.add("X-Forwarded-Host", bytes: context.request.host)
        }
        if let host {
            head.headers.remove("host")
            head.headers.add("Host", host)
        }
        if thirdParty == nil { addID(of: context, to: &head.headers) }
        if thirdParty == nil || request.outcome != .unverified { identity.add(of: request, to: &head.headers) }
        if let facts { head.headers.add("X-Attest-Facts", facts.json.serializedAsASCII) }
        context.trace?.propagate(in: &head.headers)
        if hasOwnRules { applyOwnRules(to: &head.headers, for: request) }
        request.route.forwarding.rewrite(&head.target)
        return consume head
    }

    /// Frameworks log `X-Request-Id` by themselves. One that came with the request stays, so only the other can be trusted.
    private func addID(of context: RequestContext, to headers: inout Headers) {
        let id = context.id
        headers.add("X-Attest-Request-Id", id)
        if headers["x-request-id"] == nil { headers.add("X-Request-Id", id) }
    }

    /// A proxy passes on the headers that it does not set itself.
    private func removeClaimsOfClient(from head: inout RequestHead, on route: Route, _ context: RequestContext) {
        let named = head.forwarded("for=").last.flatMap(IPAddress.init(hop:))
        let isContradicted =
            head.headers["forwarded"] != nil && context.request.headers["x-forwarded-for"] != nil
            && named.map { $0 != context.client && !context.isTrusted($0) } ?? false
        head.headers.removeAll { name in
            // A path in a header was judged as the gateway's, and under a prefix the API's paths are others.
            name.isForwardingLookalike || route.forwarding.rewritesPath && name.isPathOverride
                || isContradicted && name.equalsIgnoringCase("forwarded")
        }
    }

    /// No spelling of a header that the gateway may set is left as the client sent it.
    private func applyOwnRules(to headers: inout Headers, for request: Authorized) {
        thirdParty?.withhold(from: &headers)
        var settings = setAlways
        if case .verified = request.status { settings += setWhenVerified }
        for name in removed + (setAlways + setWhenVerified).map(\.name) {
            headers.removeAll { name.matches($0, loosely: true) }
        }
        for (name, value) in settings { headers.add(name: name.text.slice, value: value) }
    }

    /// Some servers take a trailer for a header, so none may stand in for one that the gateway manages.
    func filterTrailers(_ trailers: inout Headers) {
        thirdParty?.withhold(from: &trailers)
        trailers.removeAll { $0.isAttestHeader || $0.isForwardingHeader || $0.isPathOverride || $0.isMethodOverride }
        for name in removed + (setAlways + setWhenVerified).map(\.name) {
            trailers.removeAll { name.matches($0, loosely: true) }
        }
    }
}

extension Route.Forwarding {
    /// The route matched the path as sent, so it does start with the prefix to strip.
    fileprivate func rewrite(_ target: inout ByteSlice) {
        guard rewritesPath else { return }
        let rewritten = addPrefix + target.dropFirst(stripPrefix.count)
        // One slash exactly: two would begin a host.
        target = "/".slice + rewritten.drop { $0.is("/") }
    }
}
