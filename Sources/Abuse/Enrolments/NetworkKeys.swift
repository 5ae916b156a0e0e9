import Primitives
import Store
import Synchronization

/// A secret for each day, which the fleet shares. An install's record may last for years, so it holds its network only
/// as a tag under that day's key. The key ends after 30 days, and with it all that the tag could tell.
final class NetworkKeys: Sendable {
    static let days: Int = 30

    /// Yesterday's, today's and tomorrow's.
    private let keys: Mutex<[Int: Bytes]> = Mutex([:])
    private let storedIn: Mutex<Epoch?> = Mutex(nil)

    static func tag(of network: Network, under key: Bytes) -> UInt64 {
        Bytes(bigEndian: network.id, count: 8).hmacSHA256(key: key).prefix(6).bigEndianValue
    }

    /// How long anything about the networks of that day may still be kept.
    static func lifetime(ofDay day: Int, at now: Timestamp) -> TimeSpan { Timestamp(day: day + days) - now }

    /// Nil if it has ended, or was never made.
    static func stored(ofDay day: Int, in store: any Store, at now: Timestamp) async throws -> Bytes? {
        lifetime(ofDay: day, at: now) > .zero ? try await store.value(StoreKey.networkKey(day: day)) : nil
    }

    func known(ofDay day: Int) -> Bytes? { keys.withLock { $0[day] } }

    func key(at now: Timestamp, in store: any Store) async throws -> Bytes {
        if let key = known(ofDay: now.day) { return key }
        return try await agree(onDay: now.day, in: store, at: now)
    }

    /// Keeps enrolments from waiting for a key, and writes back what the store has lost.
    func prefetch(from store: any Store, at now: Timestamp) async throws {
        let epoch = store.knownEpoch
        let mayBeLost = storedIn.withLock { $0 != epoch }
        for day in now.day...now.day + 1 where mayBeLost || known(ofDay: day) == nil {
            _ = try await agree(onDay: day, in: store, at: now)
        }
        storedIn.withLock { $0 = epoch }
    }

    private func agree(onDay day: Int, in store: any Store, at now: Timestamp) async throws -> Bytes {
        var key = known(ofDay: day) ?? .random(32)
        try await store.modifyValue(StoreKey.networkKey(day: day), ttl: Self.lifetime(ofDay: day, at: now)) {
            key = $0 ?? key
            return key
        }
        keys.withLock { $0 = $0.filter { $0.key >= now.day - 1 }.merging([day: key]) { $1 } }
        return key
    }
}
