import Primitives
import Synchronization

/// Keys that are published one by one, in PEM under their `kid`, as an AWS load balancer's are. None ever changes.
struct KeysByID: KeySource {
    /// What all loops share.
    final class Copy: Sendable {
        fileprivate struct State {
            var keys: BoundedCache<String, VerificationKey> = BoundedCache(capacity: 256)
            var periodEnd: Timestamp = .distantPast
            var fetches: Int = 0
        }

        fileprivate let state: Mutex<State> = Mutex(State())
    }

    /// So that invented ids cause few calls, and a page's first requests may still come together.
    private static let fetchesPerPeriod: Int = 32
    private static let period: TimeSpan = .seconds(10)

    let generation: Int = 0
    private let base: String
    private let fetcher: KeySetFetcher
    private let copy: Copy

    init(_ url: HTTPURL, _ fetcher: KeySetFetcher) {
        base = url.description + (url.target.hasSuffix("/") ? "" : "/")
        self.fetcher = fetcher
        copy = fetcher.cache.singleKeys.object(named: url.description, make: Copy.init)
    }

    /// A key that cannot be had is never an outage, or any forged token would pass a route that forwards in one.
    func keys(withID id: String?) async throws(JWTFault) -> (keys: [VerificationKey], generation: Int) {
        // It becomes part of an address.
        guard let id, (1...64).contains(id.utf8.count), id.utf8.allSatisfy({ $0.isLetter || $0.isDigit || $0.is("-") })
        else { throw .unknownKey(id) }
        if let known = copy.state.withLock({ $0.keys.value(for: id) }) { return ([known], 0) }
        guard mayFetch() else { throw .unknownKey(id, ", and too many other new ones to ask for it") }
        do {
            let reply = try await fetcher.vendors.send(VendorRequest(url: base + id))
            guard reply.status == 200 else { throw Malformed("it answered \(reply.status)") }
            let key = try KeySet(pem: reply.body.text).keys[0]
            copy.state.withLock { $0.keys.insert(key, for: id) }
            fetcher.counters.count(.vendorCalls, "jwks", "ok")
            return ([key], 0)
        } catch {
            fetcher.counters.count(.vendorCalls, "jwks", "failed")
            throw .unknownKey(id, ", which \(base) did not give: \(error)")
        }
    }

    private func mayFetch() -> Bool {
        let now = fetcher.clock()
        return copy.state.withLock { state in
            if now >= state.periodEnd {
                state.periodEnd = now + Self.period
                state.fetches = 0
            }
            state.fetches += 1
            return state.fetches <= Self.fetchesPerPeriod
        }
    }
}
