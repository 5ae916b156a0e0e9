import HTTP
import Net
import Policy
import Primitives

/// Reads the request that another proxy describes, in one dialect, and has the pipeline judge that one.
package final class ForwardAuthHandler: HTTPHandler {
    private let settings: Policy.ForwardAuth
    private let contexts: ContextFactory
    private let pipeline: Pipeline

    package init(_ settings: Policy.ForwardAuth, contexts: ContextFactory, pipeline: Pipeline) {
        self.settings = settings
        self.contexts = contexts
        self.pipeline = pipeline
    }

    package func handle(_ exchange: any Exchange) async {
        do { await pipeline.start(try context(describedBy: exchange)) } catch {
            await pipeline.refuse(contexts.context(for: exchange, source: source(of: exchange)), with: error)
        }
    }

    package func reject(_ exchange: any Exchange, for fault: HTTPFault) async {
        await pipeline.reject(exchange, for: fault)
    }

    private func context(describedBy exchange: any Exchange) throws(Failure) -> RequestContext {
        let described = try request(describedBy: exchange.request)
        try refusePathOverrides(in: described)
        return contexts.context(for: exchange, judging: described, source: source(of: exchange))
    }

    private func source(of exchange: any Exchange) -> RequestContext.Source {
        let isPartial = exchange.request.headers["x-envoy-auth-partial-body"]?.equalsIgnoringCase("true") == true
        return .forwardAuth(bringsBody: settings.bringsBody && !isPartial)
    }

    /// The request that the proxy's own asks about.
    private func request(describedBy own: RequestHead) throws(Failure) -> RequestHead {
        let headers = own.headers
        if let name = headers.firstName(where: cannotBeRemoved) {
            throw Failure(
                .requestMalformed, "identity_header", "the proxy cannot remove the client's \(name.clipped()) header")
        }
        guard settings.dialect != .envoy else { return own }
        let methodName: StaticString = settings.dialect == .nginx ? "X-Original-Method" : "X-Forwarded-Method"
        let targetName: StaticString = settings.dialect == .nginx ? "X-Original-URI" : "X-Forwarded-Uri"
        guard let method = try headers.single(methodName, else: .requestMalformed), method.isToken,
            let target = try headers.single(targetName, else: .requestMalformed), target.isOriginForm,
            let host = try headers.single("X-Forwarded-Host", else: .requestMalformed)
        else {
            throw Failure(
                .requestMalformed, "dialect",
                "expected \(methodName), \(targetName) and X-Forwarded-Host from \(settings.dialect)")
        }
        var request = own
        request.method = method.text
        request.target = target
        request.headers.remove("host")
        request.headers.add("Host", bytes: host)
        return request
    }

    /// The proxy passes these on, so one that names another path than the judged one must stop the request.
    private func refusePathOverrides(in request: RequestHead) throws(Failure) {
        for value in request.headers.values(named: { $0.isPathOverride }) {
            guard value != request.target, HTTPURL(value.text)?.target.slice != request.target else { continue }
            throw Failure(.requestMalformed, "path_override", "a header names another target than the request's own")
        }
    }

    private static let sentByClients: [StaticString] = [
        "x-attest-token", "x-attest-dpop", "x-attest-evidence", "x-attest-grant", "x-attest-unavailable",
    ]

    /// Some versions of Caddy keep a client's header where the gateway's answer has it empty.
    private func cannotBeRemoved(_ name: Span<UInt8>) -> Bool {
        guard name.isAttestHeader, !Self.sentByClients.contains(where: { name.equalsIgnoringCase($0) }) else {
            return false
        }
        return settings.dialect == .caddy || !IdentityHeaders.names.contains { name.equalsIgnoringCase($0) }
    }
}

extension ForwardAuthHandler: OverloadControl {
    package func waitToRead(_ byteCount: Int, since: Deadline) async -> Bool {
        await pipeline.waitToRead(byteCount, since: since)
    }

    package func mayReadAtOnce(_ byteCount: Int) -> Bool { pipeline.mayReadAtOnce(byteCount) }

    /// A malformed question is left to `handle`, which says what is wrong with it.
    package func refusal(of exchange: any Exchange, isLate: Bool) -> Response? {
        guard pipeline.isShedding, let context = try? context(describedBy: exchange) else { return nil }
        return pipeline.refusal(of: context, isLate: isLate)
    }
}
