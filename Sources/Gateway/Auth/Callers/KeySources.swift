import Net
import Policy
import Primitives
import Store
import Synchronization

/// The public keys of one issuer.
protocol KeySource {
    /// Changes whenever the keys do.
    var generation: Int { get }

    /// The keys that may have signed a token with this `kid`. Never none.
    func keys(withID id: String?) async throws(JWTFault) -> (keys: [VerificationKey], generation: Int)
}

extension JWTFault {
    static func unknownKey(_ id: String?, _ more: String = "") -> JWTFault {
        .invalid("unknown_key", "expected a known kid, saw \(id?.clipped(to: 64) ?? "none")" + more)
    }
}

extension VerificationKey {
    fileprivate func mayHave(id wanted: String?) -> Bool { wanted == nil || id == nil || id == wanted }
}

/// Keys from files.
struct FixedKeys: KeySource {
    let all: [VerificationKey]
    let generation: Int = 0

    func keys(withID id: String?) async throws(JWTFault) -> (keys: [VerificationKey], generation: Int) {
        let keys = all.filter { $0.mayHave(id: id) }
        guard !keys.isEmpty else { throw .unknownKey(id) }
        return (keys, 0)
    }
}

/// The key sets that a replica has fetched, by URL. They outlast reloads.
package final class KeySetCache: Sendable {
    fileprivate let copies: Registry<RemoteKeys.Copy> = Registry()
    let singleKeys: Registry<KeysByID.Copy> = Registry()

    package init() {}
}

/// What it takes to fetch and keep key sets.
package struct KeySetFetcher {
    let cache: KeySetCache
    fileprivate let store: any Store
    let vendors: any VendorClient
    let clock: WallClock
    fileprivate let log: Log?
    let counters: Counters

    package init(
        cache: KeySetCache, store: any Store, vendors: any VendorClient, clock: @escaping WallClock, log: Log?,
        counters: Counters
    ) {
        self.cache = cache
        self.store = store
        self.vendors = vendors
        self.clock = clock
        self.log = log
        self.counters = counters
    }
}

/// A JSON Web Key Set at a URL. It is kept as long as its headers say, and its last good copy outlasts any outage.
struct RemoteKeys: KeySource {
    /// What all loops share.
    fileprivate final class Copy: Sendable {
        struct State {
            var set: KeySet = KeySet()
            var document: Bytes = []
            var dueAt: Timestamp = .distantPast
            /// Until when an unknown `kid` causes no fetch.
            var quietUntil: Timestamp = .distantPast
            var failures: Int = 0
            var lastError: String = "no answer yet"
        }

        let state: Mutex<State> = Mutex(State())
        let generation: Atomic<Int> = Atomic(0)
        let fetching: SingleFlight<Void> = SingleFlight()
        /// Those who run or await a fetch. A flag could be left set by one who joins a fetch as it ends.
        let fetchers: Atomic<Int> = Atomic(0)

        var isFetching: Bool { fetchers.load(ordering: .relaxed) > 0 }
    }

    /// Some issuers allow no caching at all, and Firebase asks that its keys be kept no longer than six hours.
    private static let lifetimes: ClosedRange<TimeSpan> = .minutes(1)...TimeSpan.hours(6)
    private static let refetchInterval: TimeSpan = .seconds(10)
    /// A token with no `kid` is tried against no more keys than this.
    private static let maximumTries: Int = 8

    private let url: HTTPURL
    private let fetcher: KeySetFetcher
    private let copy: Copy
    private var storedName: String { StoreKey.keySet(at: url.description) }

    init(_ url: HTTPURL, _ fetcher: KeySetFetcher) {
        self.url = url
        self.fetcher = fetcher
        copy = fetcher.cache.copies.object(named: url.description, make: Copy.init)
    }

    var generation: Int { copy.generation.load(ordering: .acquiring) }

    func keys(withID id: String?) async throws(JWTFault) -> (keys: [VerificationKey], generation: Int) {
        if known(withID: id).keys.isEmpty, mayFetchForRequest() { await refresh() }
        let found = known(withID: id)
        guard found.keys.isEmpty else { return found }
        let (set, lastError) = copy.state.withLock { ($0.set, $0.lastError) }
        guard !set.keys.isEmpty else {
            throw .noKeys(.vendorOutage("jwks", "the keys at \(url.origin) have never been fetched: \(lastError)"))
        }
        guard let skipped = set.skipped.first(where: { $0.id == id }) else { throw .unknownKey(id) }
        throw .invalid("unusable_key", skipped.description)
    }

    private func known(withID id: String?) -> (keys: [VerificationKey], generation: Int) {
        copy.state.withLock { state in
            let keys = state.set.keys.filter { $0.mayHave(id: id) }
            return (Array(keys.prefix(Self.maximumTries)), generation)
        }
    }

    /// A request may join a fetch that is under way, unless the last one failed. It starts one only now and then.
    private func mayFetchForRequest() -> Bool {
        let now = fetcher.clock()
        return copy.state.withLock { state in
            if copy.isFetching { return state.failures == 0 }
            guard now >= state.quietUntil else { return false }
            state.quietUntil = now + Self.refetchInterval
            return true
        }
    }

    var isDue: Bool {
        !copy.isFetching && copy.state.withLock(\.dueAt) <= fetcher.clock()
    }

    /// A failure changes nothing but the time of the next attempt.
    func refresh() async {
        copy.fetchers.add(1, ordering: .relaxed)
        defer { copy.fetchers.subtract(1, ordering: .relaxed) }
        try? await copy.fetching.run {
            do { try await fetchAndAdopt() } catch {
                await adoptSavedCopy()
                let now = fetcher.clock()
                copy.state.withLock { state in
                    state.dueAt = now + TimeSpan.seconds(1).backedOff(failures: state.failures, limit: .minutes(1))
                    state.failures += 1
                    state.lastError = "\(error)"
                }
                fetcher.counters.count(.vendorCalls, "jwks", "failed")
                fetcher.log?.warn("key_set", "cannot fetch the keys at \(url.origin): \(error)")
            }
        }
    }

    private func fetchAndAdopt() async throws {
        let reply = try await fetch()
        let hasChanged = try adopt(reply.body)
        let dueAt = fetcher.clock() + reply.lifetime(usual: .minutes(15), within: Self.lifetimes)
        copy.state.withLock { state in
            // A key that is published just after the first fetch may still cause a second one.
            if state.dueAt == .distantPast { state.quietUntil = .distantPast }
            state.dueAt = dueAt
            state.failures = 0
        }
        fetcher.counters.count(.vendorCalls, "jwks", "ok")
        guard hasChanged else { return }
        try? await fetcher.store.modifyValue(storedName, ttl: .days(365)) { _ in reply.body }
    }

    /// For a replica that starts during an outage.
    private func adoptSavedCopy() async {
        guard copy.state.withLock(\.set.keys.isEmpty), let saved = try? await fetcher.store.value(storedName) else {
            return
        }
        _ = try? adopt(saved)
    }

    /// False if the keys are the same as before.
    private func adopt(_ document: Bytes) throws -> Bool {
        guard copy.state.withLock(\.document) != document else { return false }
        let set = try KeySet(json: document)
        for skipped in set.skipped where !skipped.isForEncryption {
            fetcher.log?.warn("key_set", "at \(url.origin), \(skipped)")
        }
        copy.state.withLock { state in
            state.set = set
            state.document = document
            copy.generation.add(1, ordering: .releasing)
        }
        return true
    }

    private func fetch() async throws -> VendorReply {
        let reply = try await fetcher.vendors.send(VendorRequest(url: url.description))
        guard reply.status == 200 else { throw Malformed("it answered \(reply.status)") }
        return reply
    }

    func probe(of caller: String) -> Probe {
        Probe("keys of the caller \(caller)") {
            let set = try await KeySet(json: fetch().body)
            let found = "\(set.keys.count) usable; only a token can show that the issuer and audience are right"
            let expected = set.skipped.filter(\.isForEncryption).map(\.description)
            return .proved(
                ([found] + expected).joined(separator: "; "),
                warnings: set.skipped.filter { !$0.isForEncryption }.map(\.description))
        }
    }
}
