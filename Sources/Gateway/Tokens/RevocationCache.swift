import Net
import Policy
import Primitives
import Store
import Synchronization

/// Follows the store's epoch and revocations, so that a `token` route needs no round trip.
package final class RevocationCache: Sendable {
    package static let interval: TimeSpan = .milliseconds(500)
    /// Past this, a revocation could have been missed, and tokens are not taken on trust.
    private static let freshness: Int = 2_000_000

    private struct State {
        var epoch: Epoch?
        var epochChangedAt: Timestamp = .distantPast
        var cursor: String?
        var revocations: [String: Revocation] = [:]
        /// Since when each install's latest user is known to be banned.
        var bans: [String: Timestamp] = [:]
        var failure: (any Error)?

        mutating func apply(_ entry: Revocation) {
            switch entry.kind {
            case .revoked, .deleted: revocations[entry.installID] = entry
            case .restored: revocations[entry.installID] = nil
            case .banned: bans[entry.installID] = entry.at
            case .unbanned: bans[entry.installID] = nil
            }
        }
    }

    private let state: Mutex<State> = Mutex(State())
    private let freshUntil: Atomic<Int> = Atomic(0)
    /// Rises with each batch of revocations; a token that passed at this number need not be looked up again.
    private let generation: Atomic<Int> = Atomic(0)
    private let polling: SingleFlight<Void> = SingleFlight()
    private let log: Log
    private let counters: Counters
    private let clocks: Clocks

    package init(log: Log, counters: Counters, clocks: Clocks) {
        self.log = log
        self.counters = counters
        self.clocks = clocks
    }

    var isFresh: Bool { clocks.monotonic() < freshUntil.load(ordering: .acquiring) }
    package var isUp: Bool { isFresh && state.withLock { $0.failure == nil } }
    package var epoch: Epoch? { state.withLock(\.epoch) }

    func hasEpochChanged(within span: TimeSpan, of now: Timestamp) -> Bool {
        now - state.withLock(\.epochChangedAt) < span
    }

    enum Standing {
        case clear
        /// It may have enrolled again since.
        case deleted
    }

    /// Throws if the token's install is known to be revoked, or its user banned.
    func check(_ token: Token) throws(Failure) -> Standing {
        let current = generation.load(ordering: .acquiring)
        guard token.clearedGeneration != current else { return .clear }
        let (entry, ban) = known(of: token.claims.id)
        if let entry, !entry.isDeletion { throw .revoked(at: entry.at) }
        if let ban { throw .userBanned(at: ban) }
        if entry != nil { return .deleted }
        token.clearedGeneration = current
        return .clear
    }

    /// For a gateway whose own start has ended the tokens of an existing fleet.
    package func noteEpochChangedAtStart() { state.withLock { $0.epochChangedAt = clocks.wall() } }

    /// What is known against an install without asking the store.
    func failure(of claims: InstallClaims) -> Failure? {
        let (entry, ban) = known(of: claims.id)
        if let entry, !entry.isDeletion { return .revoked(at: entry.at) }
        if let ban { return .userBanned(at: ban) }
        return entry.flatMap { claims.statedAt > $0.at ? nil : .unknownInstall }
    }

    private func known(of id: String) -> (Revocation?, ban: Timestamp?) {
        state.withLock { ($0.revocations[id], $0.bans[id]) }
    }

    /// For a request that finds the cache behind. In a known outage it fails at once, and the next poll ends that.
    func catchUp(using store: any Store) async throws {
        if let failure = state.withLock(\.failure) { throw failure }
        try await poll(store)
    }

    package func poll(_ store: any Store) async throws {
        try await polling.run {
            let started = clocks.monotonic()
            do {
                adopt(try await store.epoch())
                while try await readRevocations(store) {}
                freshUntil.store(started + Self.freshness, ordering: .releasing)
                if state.withLock({ $0.failure.take() }) != nil { log.event("store_recovered", [:]) }
            } catch {
                let hasChanged = state.withLock { state in
                    defer { state.failure = error }
                    return state.failure == nil && state.epoch != nil
                }
                if hasChanged { log.warn("store_unavailable", "\(error)") }
                throw error
            }
        }
    }

    private func adopt(_ epoch: Epoch) {
        let hasChanged = state.withLock { state in
            defer { state.epoch = epoch }
            // A replica that starts just after a loss must pace renewals like the others.
            if state.epoch == nil { state.epochChangedAt = epoch.lostAt }
            guard let known = state.epoch, known != epoch else { return false }
            // The new primary's log may be shorter than the old one's.
            state.cursor = nil
            state.epochChangedAt = clocks.wall()
            return true
        }
        guard hasChanged else { return }
        counters.count(.epochChanges)
        log.warn("epoch_changed", "the store may have lost writes, so every token and challenge has ended")
    }

    /// True when there may be more.
    private func readRevocations(_ store: any Store) async throws -> Bool {
        let (entries, cursor) = try await store.revocations(after: state.withLock(\.cursor))
        guard !entries.isEmpty else { return false }
        state.withLock { state in
            let oldest = clocks.wall() - Revocation.lifetime
            if entries.count < 1000 {
                state.revocations = state.revocations.filter { $0.value.at > oldest }
                state.bans = state.bans.filter { $0.value > oldest }
            }
            for entry in entries { state.apply(entry) }
            state.cursor = cursor
        }
        generation.add(1, ordering: .releasing)
        return entries.count >= 1000
    }
}
