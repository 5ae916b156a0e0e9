import Net
import Policy
import Primitives

/// Admits a request by the first of its route's callers whose conditions all hold.
package final class CallerAuthenticator {
    private enum Attempt {
        case holds(CallerPrincipal)
        /// It presented none of this caller's credentials.
        case stranger
        case failed(Failure)
    }

    private var checks: [ObjectIdentifier: [any CallerCheck]] = [:]
    private var keySets: [(caller: String, keys: RemoteKeys)] = []
    private let loop: EventLoop

    package init(_ callers: [Caller], keys: CallerKeys, fetcher: KeySetFetcher, on loop: EventLoop) {
        self.loop = loop
        for caller in callers {
            let made = caller.conditions.compactMap { condition in
                keys.check(for: condition, of: caller, fetcher: fetcher) { url in
                    keySets.append((caller.name, RemoteKeys(url, fetcher)))
                    return keySets[keySets.count - 1].keys
                }
            }
            // A caller with a condition that could not be loaded admits nobody.
            if made.count == caller.conditions.count, !made.isEmpty { checks[ObjectIdentifier(caller)] = made }
        }
    }

    package func authenticate(_ context: RequestContext, among callers: [Caller], cors: Route.CORS? = nil) async
        -> Authentication
    {
        var failures: [Failure] = []
        for caller in callers {
            switch await attempt(caller, context) {
            case .holds(let principal):
                guard caller.isAmbient, context.isCrossSiteWrite(allowing: cors) else {
                    return .proved(.caller(principal))
                }
                let detail =
                    "\(caller.name): a browser sent it for a page of another site, which `cors.origins` does not list"
                failures.append(Failure(.callerInvalid, "cross_site", detail))
            case .stranger: continue
            case .failed(let failure): failures.append(failure)
            }
        }
        // A caller that could not be checked might have held, and an outage is never a verdict.
        if let outage = failures.first(where: { $0.kind == .outage }) { return .failed(outage) }
        guard let first = failures.first else { return .failed(.noCredentials) }
        return .failed(Failure(.callerInvalid, first.reason, failures.map(\.detail).joined(separator: "; ")))
    }

    /// For a request that `caller` has just admitted.
    package func loginClaims(of caller: Caller, in context: RequestContext) -> JSON {
        checks[ObjectIdentifier(caller)]?.compactMap { ($0 as? JWTCheck)?.loginClaims(in: context.request) }.first
            ?? .null
    }

    private func attempt(_ caller: Caller, _ context: RequestContext) async -> Attempt {
        guard let checks = checks[ObjectIdentifier(caller)] else { return .stranger }
        var subject: String?
        var client: String?
        var isPresented = false
        var missing: String?
        var outage: Failure?
        for check in checks {
            switch await check.check(context) {
            case .holds(let found, let key):
                isPresented = true
                subject = found ?? subject
                client = key ?? client
            case .holdsWithoutCredential: continue
            case .absent(let what): missing = missing ?? what
            case .invalid(let reason, let detail):
                return .failed(Failure(.callerInvalid, reason, "\(caller.name): \(detail)"))
            case .unavailable(let failure):
                // The other conditions may still refuse it, and a route that forwards in an outage needs to know.
                outage = failure
                isPresented = true
            }
        }
        guard let missing else {
            let principal = CallerPrincipal(
                caller, subject: subject, client: isPresented ? client : context.client.subscriber)
            return outage.map(Attempt.failed) ?? .holds(principal)
        }
        guard isPresented else { return .stranger }
        return .failed(Failure(.callerInvalid, "incomplete", "\(caller.name): expected \(missing) too"))
    }

    /// Fetches the key sets whose time has come, together, so that a slow server holds up no other.
    package func refreshKeys() async {
        _ = try? await loop.map(keySets.map(\.keys).filter(\.isDue)) { await $0.refresh() }
    }

    package var probes: [Probe] { keySets.map { $0.keys.probe(of: $0.caller) } }
}
