import Net
import Primitives
import Store
import Telemetry

/// What a running gateway last said of itself.
package struct Replica: Sendable {
    package let id: String
    package let version: String
    /// `Policy.digest`.
    package let policy: String
    package let policySince: Timestamp
    package let seenAt: Timestamp
    package let hasStopped: Bool

    package init(
        id: String, version: String, policy: String, policySince: Timestamp, seenAt: Timestamp, hasStopped: Bool
    ) {
        self.id = id
        self.version = version
        self.policy = policy
        self.policySince = policySince
        self.seenAt = seenAt
        self.hasStopped = hasStopped
    }

    fileprivate init?(_ encoded: Bytes) {
        guard let json = try? JSON(parsing: encoded), let id = json["id"].string,
            let since = json["policy_since"].string.flatMap({ Timestamp(rfc3339: $0) }),
            let seen = json["seen_at"].string.flatMap({ Timestamp(rfc3339: $0) })
        else { return nil }
        self.init(
            id: id, version: json["version"].string ?? "", policy: json["policy"].string ?? "", policySince: since,
            seenAt: seen,
            hasStopped: json["stopped"].bool == true)
    }

    fileprivate var json: JSON {
        .of([
            "id": id, "version": version, "policy": policy, "policy_since": policySince, "seen_at": seenAt,
            "stopped": hasStopped ? true : nil,
        ])
    }
}

/// The replicas that share a store. Each adds a line now and then, so that none waits for another.
package struct ReplicaList {
    package static let interval: TimeSpan = .seconds(5)
    /// A replica that is silent for so long is taken to be gone.
    private static let patience: TimeSpan = .seconds(20)
    /// A rollout takes a while, so differing is a fault only after this.
    private static let tolerance: TimeSpan = .minutes(1)
    /// Two lines for each of a thousand replicas.
    private static let capacity: Int = 2000

    private let store: any Store

    package init(store: any Store) { self.store = store }

    package func announce(_ replica: Replica) async throws {
        _ = try await store.append(
            [replica.json.encoded], to: StoreKey.replicas, ListOptions(ttl: .minutes(1), capacity: Self.capacity))
    }

    /// Those that are running, by id. `own` is the one that asks, which is known better than its last line.
    package func running(with own: Replica?, at now: Timestamp) async throws -> [Replica] {
        let lines = try await store.items(of: StoreKey.replicas)
        return await inBackground {
            let latest = Dictionary((lines.compactMap(Replica.init) + [own].compactMap { $0 }).map { ($0.id, $0) }) {
                $1
            }
            return latest.values.filter { !$0.hasStopped && now - $0.seenAt <= Self.patience }.sorted { $0.id < $1.id }
        }
    }

    package static func json(of replicas: [Replica], at now: Timestamp) -> JSON {
        let arrivals = Dictionary(replicas.map { ($0.policy, $0.policySince) }, uniquingKeysWith: min).values.sorted()
        let differSince = arrivals.dropFirst().first
        return .of([
            "replicas": replicas.map(\.json), "policies_differ_since": differSince,
            "is_split": differSince.map { now - $0 > tolerance } ?? false,
        ])
    }
}
