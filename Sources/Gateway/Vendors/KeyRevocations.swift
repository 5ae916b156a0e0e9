import HTTP
import KeyAttestation
import Net
import Store
import Synchronization

/// Google's revocation list, kept current. The last good copy is saved in the store, and outlasts any outage.
final class KeyRevocations: Sendable {
    private struct State {
        var list: RevocationList?
        var fetchedAt: Timestamp?
        var dueAt: Timestamp = .distantPast
        var failures: Int = 0
    }

    private static let name: String = "google-revocations"

    private let state: Mutex<State> = Mutex(State())
    private let fetching: SingleFlight<Void> = SingleFlight()

    var list: RevocationList? { state.withLock(\.list) }
    var fetchedAt: Timestamp? { state.withLock(\.fetchedAt) }

    static func saved(in store: any Store) async throws -> RevocationList? {
        try await store.value(name).flatMap { try? JSON(parsing: $0) }.map {
            RevocationList(serials: $0["serials"].strings)
        }
    }

    /// Fetches the list if its time has come. A failure changes nothing but the time of the next attempt.
    func refreshIfDue(from url: HTTPURL, store: any Store, services: Services) async {
        try? await fetching.run {
            if list == nil, let saved = try? await Self.saved(in: store) { state.withLock { $0.list = saved } }
            let now = services.clock()
            guard state.withLock(\.dueAt) <= now else { return }
            do {
                let (fresh, life) = try await Self.fetch(url)
                state.withLock { $0 = State(list: fresh, fetchedAt: now, dueAt: now + life) }
                services.counters.count(.vendorCalls, "google_status", "ok")
                let copy = JSON.of(["serials": fresh.serials.sorted()]).encoded
                try? await store.modifyValue(Self.name, ttl: .days(3650)) { _ in copy }
            } catch {
                state.withLock {
                    $0.dueAt = now + TimeSpan.seconds(1).backedOff(failures: $0.failures, limit: .minutes(1))
                    $0.failures = $0.failures + 1
                }
                services.counters.count(.vendorCalls, "google_status", "failed")
                services.log.warn("revocation_list", "cannot fetch Google's revocation list: \(error)")
            }
        }
    }

    static func fetch(_ url: HTTPURL) async throws -> (RevocationList, life: TimeSpan) {
        let reply = try await WebClient.send(
            WebClient.Request(url: url.description, timeout: .seconds(10), maximumSize: 16 << 20))
        guard reply.status == 200 else { throw Malformed("it answered \(reply.status)") }
        let directives = (reply.header("cache-control") ?? "").lowercased().pieces(",").compactMap {
            $0.trimmed.cut(at: "=")
        }
        let maximumAge = directives.first { $0.before == "max-age" }?.after.slice.decimal ?? 3600
        let left = maximumAge - (reply.header("age")?.slice.decimal ?? 0)
        return (try RevocationList(json: reply.body), .seconds(min(max(left, 1), 86400)))
    }
}

extension Worker {
    /// Without any copy of the list no chain can be judged, which is an outage and not a verdict.
    func keyRevocations() async throws -> RevocationList {
        guard let url = configuration.revocationListURL else { return .empty }
        let keeper = services.keyRevocations
        if keeper.list == nil { await keeper.refreshIfDue(from: url, store: store, services: services) }
        guard let list = keeper.list else {
            throw Refusal.vendorDown("revocation_list", "Google's revocation list has never been fetched")
        }
        return list
    }
}
