import Policy
import Primitives
import Store

/// The key of the digests that stand for values in the store. For one loop.
///
/// It is random, and stored wrapped for each session key. So all replicas share it, a reader of the store cannot try
/// values against it, and it outlasts a rotation in which the old key and the new are listed together.
package final class RateSecret {
    private static let maximumWrappings: Int = 16

    private let store: any Store
    private let wrappers: [(id: String, key: Bytes)]
    private let isUsed: Bool
    /// A store that has lost it is in another epoch.
    private var known: (secret: Bytes, epoch: Epoch?)?

    package init(_ policy: Policy, derivedFrom secrets: [String], store: any Store) {
        self.store = store
        wrappers = secrets.map {
            (StoreKey.digest("rate id " + $0, size: 9), ("rate key " + $0).sha256)
        }

        isUsed = policy.routes.withRules.flatMap(\.requirements.rateLimits).contains {
            ![.install, .user, .route].contains($0.key)
        }
    }

    /// Wraps it for new keys even while no request needs it.
    package func prefetch() async throws { if isUsed { _ = try await secret() } }

    func secret() async throws(Failure) -> Bytes {
        if let known, known.epoch == store.knownEpoch { return known.secret }
        let epoch = store.knownEpoch
        let secret = try await fromStore { try await readOrMake() }
        known = (secret, epoch)
        return secret
    }

    private func readOrMake() async throws -> Bytes {
        var secret = known?.secret ?? .random(32)
        func completed(_ stored: Bytes?) -> Bytes? {
            let all = stored.flatMap { try? JSON(parsing: $0) } ?? .null
            let opened = wrappers.compactMap { wrapper in
                all[wrapper.id].string?.base64Decoded.flatMap { Self.unwrap($0, with: wrapper.key) }
            }
            secret = opened.first ?? secret
            guard opened.count < wrappers.count else { return stored }
            let others = (all.members ?? []).filter { member in !wrappers.contains { $0.id == member.name } }
            let own = Dictionary(wrappers.map { ($0.id, Self.wrap(secret, with: $0.key).base64URL) }) { first, _ in
                first
            }
            return JSON.object(Array(others.suffix(Self.maximumWrappings)) + (own.json.members ?? [])).encoded
        }
        let stored = try await store.value(StoreKey.rateSecret)
        if completed(stored) != stored { try await store.modifyValue(StoreKey.rateSecret, ttl: .forever, completed) }
        return secret
    }

    /// A nonce, and the secret under a one-time pad that is derived from it.
    private static func wrap(_ secret: Bytes, with key: Bytes) -> Bytes {
        let nonce = Bytes.random(16)
        return nonce + zip(secret, nonce.hmacSHA256(key: key)).map { $0 ^ $1 }
    }

    private static func unwrap(_ wrapped: Bytes, with key: Bytes) -> Bytes? {
        guard wrapped.count == 48 else { return nil }
        return zip(wrapped[16...], wrapped[..<16].hmacSHA256(key: key)).map { $0 ^ $1 }
    }
}
