import HTTP
import Policy
import Primitives

/// Looks for `_method` in the body of a POST, where running another method would get round a route or a seal.
package final class BodyMethodInspector {
    /// So much of a body is read before it is judged. The rest is watched as it streams.
    private static let heldSize: Int = 64 << 10

    private let routes: RouteTable
    private let tiers: Tiers
    private let mayBeSealed: Bool
    private let maximumSignedBody: Int
    private let bodies: BodyReader

    package init(_ policy: Policy, bodies: BodyReader) {
        routes = policy.routes
        tiers = policy.tiers
        mayBeSealed = policy.session.sealedMethods.contains("POST")
        maximumSignedBody = policy.limits.maxSignedBody
        self.bodies = bodies
    }

    func mayMatter(_ context: RequestContext, on match: borrowing RouteMatch) -> Bool {
        context.request.isPost && context.bringsBody && context.exchange.hasRequestBody && match.fault == nil
            && (mayBeSealed || routes.mayDependOnMethod(path: context.request.path) || context.hasPathOverride)
    }

    /// Gives all that the request must satisfy, now that its body's methods are known.
    func inspect(_ context: RequestContext, on match: RouteMatch) async throws(Failure) -> RouteMatch {
        guard var scanner = MethodScanner(for: context.request.headers) else { return match }
        let stakes = stakes(of: context, on: match)
        guard stakes != .none else { return match }
        let unread = scanner
        let isHeldAnyway = match.strictest.requirements.proof >= .signed || context.source != .client
        if !scanner.found.isUnknown {
            let body = try await bodies.start(of: context, limit: isHeldAnyway ? maximumSignedBody : Self.heldSize)
            scanner.add(body[...])
        }
        if context.body.isWhole { scanner.finish() }
        var found = scanner.found
        if !context.body.isWhole, !found.isUnknown {
            // Behind another proxy nothing streams through the gateway.
            if context.source != .client {
                found.isUnknown = true
            } else if stakes == .enforced {
                context.body.require(LateMethodCheck(scanner: unread, judged: found))
            }
        }
        context.methodsInBody = found
        return found.isEmpty ? match : try routes.match(context)
    }

    private enum Stakes { case none, observed, enforced }

    /// What another method would get round.
    private func stakes(of context: RequestContext, on match: RouteMatch) -> Stakes {
        var anything = BodyMethods()
        anything.isUnknown = true
        let isSealed = mayBeSealed && context.request.headers["x-attest-token"] != nil
        guard !isSealed, !routes.lacksRouteForSomeMethod(host: context.request.host, path: context.request.path),
            let widest = try? routes.match(context, bodyNaming: anything)
        else { return routes.isObserving(under: context.relaxation) ? .observed : .enforced }
        let stricter = widest.others.filter { other in
            !match.others.contains { $0 === other }
                && (other.graphQL != nil || match.route.requirements.mayFail(other.requirements, tiers: tiers))
        }
        return stricter.isEmpty
            ? .none
            : stricter.contains { $0.requirements.areEnforced(under: context.relaxation) } ? .enforced : .observed
    }
}

/// Ends an upload that names a method after its start has been judged and forwarded.
private struct LateMethodCheck: BodyCheck {
    var scanner: MethodScanner
    let judged: BodyMethods

    mutating func add(_ bytes: ByteSlice) throws(Failure) {
        scanner.add(bytes)
        try checkNothingNew()
    }

    mutating func finish() throws(Failure) {
        scanner.finish()
        try checkNothingNew()
    }

    private func checkNothingNew() throws(Failure) {
        guard scanner.found.isUnknown || !scanner.found.named.allSatisfy(judged.named.contains) else { return }
        throw Failure(.requestMismatch, "late_method_override", "expected `_method` at the start of a large body")
    }
}

extension RequestContext {
    fileprivate var hasPathOverride: Bool { request.headers.contains(named: { $0.isPathOverride }) }
}
