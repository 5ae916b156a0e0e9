import Gateway
import KeyAttestation
import Net
import Policy
import Store
import Synchronization

/// Google's revocation list, kept current. The last good copy is saved in the store, and outlasts any outage.
struct KeyRevocations {
    /// What all loops share.
    final class Copy: Sendable {
        struct State {
            var list: RevocationList?
            /// Or when the gateway started.
            var fetchedAt: Timestamp
            var dueAt: Timestamp = .distantPast
            var failures: Int = 0
        }

        let state: Mutex<State>
        let fetching: SingleFlight<Void> = SingleFlight()

        init(at now: Timestamp) { state = Mutex(State(fetchedAt: now)) }
    }

    private let url: HTTPURL?
    private let dependencies: PlatformDependencies
    private let copy: Copy
    private var list: RevocationList? { copy.state.withLock(\.list) }

    init(url: HTTPURL?, _ dependencies: PlatformDependencies) {
        self.url = url
        self.dependencies = dependencies
        copy = dependencies.state.android.revocationList
    }

    /// Nil when no list applies.
    var age: TimeSpan? { url.map { _ in dependencies.clock() - copy.state.withLock(\.fetchedAt) } }

    /// Without any copy of the list no chain can be judged, which is an outage and not a verdict.
    func current() async throws(Failure) -> RevocationList {
        guard dependencies.vendors != nil else { return try await fromStore { try await savedOnce() } }
        guard url != nil else { return .empty }
        if list == nil { await refreshIfDue() }
        guard let list else {
            throw .vendorOutage("revocation_list", "Google's revocation list has never been fetched")
        }
        return list
    }

    /// For an operator's look at stored installs: the copy that the gateways saved, if any.
    private func savedOnce() async throws -> RevocationList {
        if list == nil {
            try await copy.fetching.run {
                let saved = try await saved() ?? .empty
                copy.state.withLock { $0.list = saved }
            }
        }
        return list ?? .empty
    }

    private func saved() async throws -> RevocationList? {
        let json = try await dependencies.store.value(StoreKey.googleRevocations).flatMap { try? JSON(parsing: $0) }
        return json.map { RevocationList(serials: $0["serials"].strings) }
    }

    /// Fetches the list if its time has come. A failure changes nothing but the time of the next attempt.
    func refreshIfDue() async {
        guard let url, let vendors = dependencies.vendors else { return }
        try? await copy.fetching.run {
            if list == nil, let saved = try? await saved() { copy.state.withLock { $0.list = saved } }
            let now = dependencies.clock()
            guard copy.state.withLock(\.dueAt) <= now else { return }
            do {
                let (fresh, life) = try await Self.fetch(url, using: vendors)
                copy.state.withLock { $0 = Copy.State(list: fresh, fetchedAt: now, dueAt: now + life) }
                dependencies.counters.count(.vendorCalls, "google_status", "ok")
                let stored = JSON.of(["serials": fresh.serials.sorted()]).encoded
                try? await dependencies.store.modifyValue(StoreKey.googleRevocations, ttl: .days(3650)) { _ in stored }
            } catch {
                copy.state.withLock { state in
                    state.dueAt = now + TimeSpan.seconds(1).backedOff(failures: state.failures, limit: .minutes(1))
                    state.failures += 1
                }
                dependencies.counters.count(.vendorCalls, "google_status", "failed")
                dependencies.log?.warn("revocation_list", "cannot fetch Google's revocation list: \(error)")
            }
        }
    }

    var probes: [Probe] {
        guard let url, let vendors = dependencies.vendors else { return [] }
        return [
            Probe("Google's revocation list") {
                let count = try await Self.fetch(url, using: vendors).list.serials.count
                return .proved("it lists \(count) certificates", warnings: count == 0 ? ["it is empty"] : [])
            }
        ]
    }

    private static func fetch(_ url: HTTPURL, using vendors: any VendorClient) async throws
        -> (list: RevocationList, life: TimeSpan)
    {
        let reply = try await vendors.send(
            VendorRequest(url: url.description, timeout: .seconds(10), maximumSize: 16 << 20))
        guard reply.status == 200 else { throw Malformed("it answered \(reply.status)") }
        return (
            try RevocationList(json: reply.body),
            reply.lifetime(usual: .hours(1), within: .seconds(1)...TimeSpan.days(1))
        )
    }
}
