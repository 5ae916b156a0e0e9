import Net
import Policy
import Primitives
import Store
import Synchronization

/// Whatever else must be as fresh as revocations before a token is taken on trust.
package protocol StoreFollower: Sendable {
    func follow(_ store: any Store) async throws
}

/// Follows the store's epoch and revocations, so that a `token` route needs no round trip.
package final class RevocationCache: Sendable {
    package static let interval: TimeSpan = .milliseconds(500)
    /// Past this, a revocation could have been missed, and tokens are not taken on trust.
    private static let freshness: Int = 2_000_000

    private struct State {
        var epoch: Epoch?
        var epochChangedAt: Timestamp = .distantPast
        var place: LogPlace = LogPlace()
        var log: RevocationLog = RevocationLog()
        /// The log has been read to its end in this epoch, and in any.
        var isRead: Bool = false
        var wasEverRead: Bool = false
        var failure: (any Error)?
    }

    private let state: Mutex<State> = Mutex(State())
    private let freshUntil: Atomic<Int> = Atomic(0)
    /// Rises with each batch of revocations; a token that passed at this number need not be looked up again.
    private let generation: Atomic<Int> = Atomic(0)
    private let polling: SingleFlight<Void> = SingleFlight()
    private let log: Log
    private let counters: Counters
    private let clocks: Clocks
    private let companion: (any StoreFollower)?

    package init(
        log: Log, counters: Counters, clocks: Clocks,
        companion: (any StoreFollower)? = nil
    ) {
        self.companion = companion
        self.log = log
        self.counters = counters
        self.clocks = clocks
    }

    var isFresh: Bool { clocks.monotonic() < freshUntil.load(ordering: .acquiring) }
    package var isUp: Bool { isFresh && state.withLock { $0.failure == nil } }
    package var epoch: Epoch? { state.withLock(\.epoch) }

    /// Phones renew at once, so the caller may have seen the change before the next poll does.
    func hasEpochChanged(within span: TimeSpan, of now: Timestamp, seeing seen: Epoch?) -> Bool {
        state.withLock { now - $0.epochChangedAt < span || seen != nil && seen != $0.epoch }
    }

    enum Standing: Equatable {
        case clear
        /// It may have enrolled again since.
        case deleted
        /// An exception has begun or ended since the token was last held against the store. The number names the changes.
        case changed(Int)
    }

    /// Notes on the token's claims what stands against its install, and throws if the judge leaves it no request.
    func check(_ token: Token) throws(Failure) -> Standing {
        let current = generation.load(ordering: .acquiring)
        guard token.clearedGeneration != current else { return .clear }
        let (sanction, deletedAt) = known(of: token.claims.id)
        token.claims.sanction = sanction
        try Judge.screen(sanction)
        if let changes = exceptionChanges(of: token.claims.id) {
            guard let review = token.review, review.changes == changes, review.until.map({ clocks.wall() < $0 }) ?? true
            else { return .changed(changes) }
        }
        if deletedAt != nil { return .deleted }
        // An exception that came after the token may end before it.
        if token.review?.until == nil { token.clearedGeneration = current }
        return .clear
    }

    /// Differs after each change of the install's exception or its user's. Nil if the log has none.
    private func exceptionChanges(of id: String) -> Int? {
        let (own, ofUser) = state.withLock { ($0.log[.exception, id]?.position, $0.log[.review, id]?.position) }
        return own == nil && ofUser == nil ? nil : (own ?? 0) &+ (ofUser ?? 0)
    }

    /// For a gateway whose own start has ended the tokens of an existing fleet.
    package func noteEpochChangedAtStart() { state.withLock { $0.epochChangedAt = clocks.wall() } }

    /// What is known against an install without asking the store.
    func failure(of claims: InstallClaims) -> Failure? {
        let (sanction, deletedAt) = known(of: claims.id)
        if let sanction { return Judge.refusal(for: sanction) }
        return deletedAt.flatMap { claims.statedAt > $0 ? nil : .unknownInstall }
    }

    private func known(of id: String) -> (Sanction?, deletedAt: Timestamp?) {
        let (entry, ban) = state.withLock { ($0.log[.install, id], $0.log[.installBan, id]) }
        if let entry, entry.kind == .revoked { return (.revoked(at: entry.at), nil) }
        let deletedAt = entry?.isDeletion == true ? entry?.at : nil
        guard let ban, ban.kind != .unbanned else { return (nil, deletedAt) }
        return (.userBanned(at: ban.at, isShared: ban.kind == .shared), deletedAt)
    }

    // MARK: After a loss

    package var hasDoubts: Bool { state.withLock { $0.isRead && $0.log.hasDoubts } }

    /// Some of the changes that must be held against the store, once its log has been read. Each is given once.
    package func takeDoubted(limit: Int) -> [DoubtedChange] {
        state.withLock { $0.isRead ? $0.log.takeDoubted(limit: limit) : [] }
    }

    /// For a change that could not be checked.
    package func doubt(_ entry: Revocation) { state.withLock { $0.log.doubt(entry) } }

    package func noteWrittenBack(_ entry: Revocation) { state.withLock { $0.log.watch(entry, at: clocks.wall()) } }

    // MARK: Following the store

    /// Learns of all that was announced before this call.
    package func refresh(using store: any Store) async throws {
        // Twice, because the first may only join a run that began earlier.
        for _ in 0..<2 { try await poll(store) }
    }

    /// For a request that finds the cache behind. Once a poll has outwaited the store, it fails at once until one succeeds.
    func catchUp(using store: any Store) async throws {
        // Twice, because a poll that has waited for the store is old when it ends.
        for _ in 0..<2 where !isFresh {
            if let failure = state.withLock(\.failure) { throw failure }
            try await poll(store)
        }
    }

    package func poll(_ store: any Store) async throws {
        try await polling.run {
            let started = clocks.monotonic()
            do {
                for _ in 0..<3 where try await follow(store) { break }
                try await companion?.follow(store)
                freshUntil.store(started + Self.freshness, ordering: .releasing)
                if state.withLock({ $0.failure.take() }) != nil { log.event("store_recovered", [:]) }
            } catch {
                let isNews = state.withLock { state in
                    defer { state.failure = error }
                    guard let before = state.failure else { return state.epoch != nil }
                    return Self.isMisconfiguration(error) && !Self.isMisconfiguration(before)
                }
                if isNews { log.warn("store_unavailable", "\(error)") }
                throw error
            }
        }
    }

    private static func isMisconfiguration(_ error: any Error) -> Bool {
        (error as? StoreUnavailable)?.isMisconfigured == true
    }

    /// Reads the log to its end. False if the epoch changed meanwhile, as when a read has waited through a failover.
    private func follow(_ store: any Store) async throws -> Bool {
        let epoch = try await store.epoch()
        adopt(epoch)
        if let candidates = state.withLock(\.place.candidates) {
            let shared = try await LogPlace.newestShared(of: candidates, with: store)
            state.withLock { state in
                state.place.resume(at: shared)
                state.log.noteKept(before: shared?.first.position)
            }
        }
        let marks = state.withLock(\.place.markCount)
        while try await readRevocations(store) {}
        guard store.knownEpoch == epoch else { return false }
        state.withLock { state in
            state.place.confirm(marks, at: clocks.wall())
            state.log.beginPruning(at: clocks.wall())
            state.log.pruneSome(at: clocks.wall())
            (state.isRead, state.wasEverRead) = (true, true)
        }
        return true
    }

    private func adopt(_ epoch: Epoch) {
        let hasChanged = state.withLock { state in
            defer { state.epoch = epoch }
            // A replica that starts just after a loss must pace renewals like the others.
            if state.epoch == nil { state.epochChangedAt = epoch.lostAt }
            guard let known = state.epoch, known != epoch else { return false }
            // The new primary's log may be shorter than the old one's.
            state.place.doubt()
            state.isRead = false
            state.log.doubtAll()
            state.epochChangedAt = clocks.wall()
            return true
        }
        guard hasChanged else { return }
        counters.count(.epochChanges)
        log.warn("epoch_changed", "the store may have lost writes, so every token and challenge has ended")
    }

    /// True when there may be more.
    private func readRevocations(_ store: any Store) async throws -> Bool {
        let (entries, cursor) = try await store.revocations(after: state.withLock(\.place.cursor))
        guard !entries.isEmpty else { return false }
        state.withLock { state in

            // The shards of a Cluster may have lost a change and kept its entry.
            let loss = state.wasEverRead ? nil : state.epoch?.lostAt
            for entry in entries { state.log.apply(entry, doubtingBefore: loss) }
            state.place.advance(over: entries, to: cursor)
        }
        generation.add(1, ordering: .releasing)
        return entries.count >= 1000
    }
}
