import Policy
import Primitives
import Store
import Synchronization

/// What the seal keys of one hour's tokens are derived from.
struct SealSecret {
    private let bytes: Bytes

    /// With the policy's secret mixed in, the stored one is of no use to a reader of the store.
    fileprivate init(stored: Bytes, configured: String?) {
        bytes = (configured ?? "").hmacSHA256(key: stored)
    }

    /// A token names it, so that a replica with another secret can say so. It reveals nothing of the secret.
    var id: String { "id".hmacSHA256(key: bytes).prefix(9).base64URL }

    /// Each token has a key of its own, which tells nothing about any other's.
    func key(forTokenWithHash hash: String) -> Bytes { ("key " + hash).hmacSHA256(key: bytes) }
}

/// The stored secrets by name, for all loops.
package final class SealSecretCache: Sendable {
    let secrets: Mutex<BoundedCache<String, Bytes>> = Mutex(BoundedCache(capacity: 128))

    package init() {}
}

/// Lets all replicas agree on a random secret for each hour, through the store.
///
/// A secret owes nothing to the keys that sign tokens, so those may be rotated, or kept in an HSM. Its name holds the
/// store's epoch, within which no write is lost, so one that has been read never needs reading again.
package final class SealSecrets {
    private static let period: TimeSpan = .hours(1)
    /// How early the next secret is fetched, for replicas whose clocks run ahead.
    private static let lead: TimeSpan = .minutes(5)
    /// Longer than the lead, the period and the longest-lived token together.
    private static let storedFor: TimeSpan = .hours(26)

    private let settings: Policy.Session
    private let store: any Store
    private let cache: SealSecretCache

    package init(_ settings: Policy.Session, store: any Store, cache: SealSecretCache) {
        self.settings = settings
        self.store = store
        self.cache = cache
    }

    /// The secret for tokens that were issued in this epoch and at this time, if this replica has it already.
    func known(in epoch: String, at issued: Timestamp) -> SealSecret? {
        let name = Self.name(in: epoch, at: issued)
        let stored = cache.secrets.withLock { $0.value(for: name) }
        return stored.map { SealSecret(stored: $0, configured: settings.sealSecret) }
    }

    /// The same, from the store if need be. The first replica to ask makes it.
    func secret(in epoch: String, at issued: Timestamp) async throws(Failure) -> SealSecret {
        if let secret = known(in: epoch, at: issued) { return secret }
        let name = Self.name(in: epoch, at: issued)
        let stored = try await fromStore { try await readOrMake(name) }
        cache.secrets.withLock { $0.insert(stored, for: name) }
        return SealSecret(stored: stored, configured: settings.sealSecret)
    }

    /// Fetches the secrets of all tokens that are live or soon will be, so that no request has to.
    package func prefetch(at now: Timestamp) async throws {
        guard !settings.sealedMethods.isEmpty, let epoch = store.knownEpoch?.id else { return }
        for number in (Self.number(at: now - settings.ttl)...Self.number(at: now + Self.lead)).reversed() {
            _ = try await secret(in: epoch, at: Timestamp(seconds: number * Self.period.seconds))
        }
    }

    private func readOrMake(_ name: String) async throws -> Bytes {
        var stored = try await store.value(name)
        if stored == nil {
            _ = try await store.compareAndSwap(name, from: nil, to: .random(32), ttl: Self.storedFor)
            stored = try await store.value(name)
        }
        guard let stored, stored.count == 32 else { throw StoreUnavailable("the value \(name) is lost or damaged") }
        return stored
    }

    private static func number(at time: Timestamp) -> Int { time.seconds / period.seconds }

    private static func name(in epoch: String, at time: Timestamp) -> String {
        StoreKey.sealSecret(epoch: epoch, hour: number(at: time))
    }
}
