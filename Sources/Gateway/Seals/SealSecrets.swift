import Policy
import Primitives
import Store
import Synchronization

/// What the seal keys of one hour's tokens are derived from.
struct SealSecret {
    private let bytes: Bytes

    /// With a secret from outside mixed in, the stored one is of no use to a reader of the store.
    fileprivate init(stored: Bytes, outside: String) {
        bytes = outside.hmacSHA256(key: stored)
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
/// Each is mixed with `seal_secret`, or else with a secret derived from the key that signed the token, so keys may be
/// rotated. Its name holds the store's epoch, within which no write is lost, so one that has been read never needs reading again.
package final class SealSecrets {
    private static let period: TimeSpan = .hours(1)
    /// How early the next secret is fetched, for replicas whose clocks run ahead.
    private static let lead: TimeSpan = .minutes(5)
    /// Longer than the lead, the period and the longest-lived token together.
    private static let storedFor: TimeSpan = .hours(26)

    private let settings: Policy.Session
    private let store: any Store
    /// For each session key.
    private let outside: [String]
    private let cache: SealSecretCache

    package init(_ settings: Policy.Session, keys: TokenKeys, store: any Store, cache: SealSecretCache) {
        self.settings = settings
        outside = keys.derivedSecrets.map { settings.sealSecret ?? $0 }
        self.store = store
        self.cache = cache
    }

    /// Whether this replica has the secret for tokens that were issued in this epoch and at this time.
    func isKnown(in epoch: String, at issued: Timestamp) -> Bool {
        cache.secrets.withLock { $0.value(for: Self.name(in: epoch, at: issued)) != nil }
    }

    /// That secret, from the store if need be. The first replica to ask makes it.
    func secret(in epoch: String, at issued: Timestamp, keyIndex: Int = 0) async throws(Failure) -> SealSecret {
        let name = Self.name(in: epoch, at: issued)
        if let stored = cache.secrets.withLock({ $0.value(for: name) }) {
            return SealSecret(stored: stored, outside: outside[keyIndex])
        }
        let stored = try await fromStore { try await readOrMake(name) }
        // One that was read after a loss of data may not be the one that other replicas have.
        let current = try await fromStore { try await store.epoch() }
        guard current.id == epoch else { throw .epochEnded }
        cache.secrets.withLock { $0.insert(stored, for: name) }
        return SealSecret(stored: stored, outside: outside[keyIndex])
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
