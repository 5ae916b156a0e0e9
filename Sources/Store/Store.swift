import Primitives

/// The store cannot answer, or cannot be sure that it did. Never a verdict on a phone.
package struct StoreUnavailable: Error, CustomStringConvertible {
    package let description: String
    /// The store works but is overloaded or full, which clients can bring about.
    package let isOverload: Bool
    /// The store answers, and it or the policy is wrong. Waiting cures nothing.
    package let isMisconfigured: Bool
    /// How long the fault has lasted, where that is known.
    package let age: TimeSpan?
    /// The store answered, with a record that cannot be read.
    var isDamage: Bool = false

    package init(_ description: String, isOverload: Bool = false, isMisconfigured: Bool = false, age: TimeSpan? = nil) {
        self.isMisconfigured = isMisconfigured
        self.age = age
        self.description = description
        self.isOverload = isOverload
    }

    static func damaged(install id: String) -> StoreUnavailable {
        var fault = StoreUnavailable("the stored install \(id) is damaged; restore the store or delete that install")
        fault.isDamage = true
        return fault
    }

    static func newerFormat(_ found: String) -> StoreUnavailable {
        StoreUnavailable(
            "the store has format \(found.clipped(to: 20)) and this attestgate reads format \(storeFormat); upgrade attestgate",
            isMisconfigured: true
        )
    }
}

/// The version of the layout of both stores.
package let storeFormat: Int = 1

/// A stretch of time in which the store has lost no write.
package struct Epoch: Equatable, Sendable {
    package let id: String
    /// When the store may last have lost counter values or uses of a grant.
    package let lostAt: Timestamp
}

package enum ProofOutcome: Sendable { case spent, replayed, epochEnded }

/// What came of spending a proof together with its challenge. A refusal by a rate, or a replay, spends nothing.
package enum Redemption: Equatable, Sendable {
    /// How long each rate asks to wait.
    case limited([TimeSpan])
    case proof(ProofOutcome)
    case challenge(wasLive: Bool)
}

package enum CounterOutcome: Equatable, Sendable {
    case advanced
    /// Also recorded on the install.
    case stale(highest: UInt32)
    case unknownInstall
}

package enum Keyspace: Sendable { case installs, values }

/// Work that is due at some time for an install.
package enum WorkQueue: String, Sendable {
    case receipts = "due"
    case deviceMarks = "due_marks"
}

/// The gateway's memory. Each step is atomic, on one key, and throws only `StoreUnavailable`.
package protocol Store: ListStore, FeedStore, RateStore {
    /// The epoch as last seen, without asking.
    var knownEpoch: Epoch? { get }
    /// Asks the store which epoch it is in.
    func epoch() async throws -> Epoch
    /// Settings of the store that can lose data.
    func warnings() async throws -> [String]
    /// Why the store could lose what it holds, as last seen, unless the policy accepts that.
    var knownRisks: [String] { get }
    /// Returns once no restart or failover can undo what was written since the store was in `epoch`.
    func confirmWrites(since epoch: Epoch) async throws
    /// Clears what has been deleted out of the store's own files.
    func scrub() async throws
    /// Removes what has expired, where the store does not do so itself.
    func sweep() async throws
    func close() async

    /// Draws first, and gives the waits instead where a rate has no room.
    func addChallenge(_ name: String, ttl: TimeSpan, drawing draws: [RateDraw]) async throws -> [TimeSpan]?
    /// True for one caller only, while the challenge lives and its epoch lasts.
    func consumeChallenge(_ name: String) async throws -> Bool
    /// With `epoch`, the proof counts as spent only if that epoch still lasts.
    func spendProof(_ name: String, in epoch: String?, ttl: TimeSpan) async throws -> ProofOutcome
    /// Draws, spends the proof and consumes the challenge, in that order.
    func redeem(proof: String, in epoch: String?, ttl: TimeSpan, challenge: String, drawing draws: [RateDraw])
        async throws -> Redemption
    /// Accepts a value above all earlier ones, or an unused one among the last `window`. Keeps the install for `ttl` more.
    func advanceCounter(of id: String, to value: UInt32, window: Int, ttl: TimeSpan) async throws -> CounterOutcome

    func install(_ id: String) async throws -> InstallRecord?
    /// True if it is new. A known install keeps its document; its counter can only rise and its revocation stands.
    func addInstall(_ record: InstallRecord, ttl: TimeSpan) async throws -> Bool
    /// Writes `install` if the stored one is still `old`. A nil `ttl` leaves its expiry alone.
    func replaceInstall(_ old: InstallRecord, with install: Install, ttl: TimeSpan?) async throws -> Bool
    /// False for an unknown install. A revoked install never expires.
    func revokeInstall(_ id: String) async throws -> Bool
    /// False for an unknown install. It expires again, after `ttl`.
    func unrevokeInstall(_ id: String, ttl: TimeSpan, announcing: Bool) async throws -> Bool
    func deleteInstall(_ id: String) async throws -> Bool
    /// Adds an entry to the log of revocations. The three operations above do so themselves.
    /// With `original`, it repeats an entry of that time which the log has lost.
    func announce(_ kind: Revocation.Kind, of id: String, detail: String?, repeating original: Timestamp?) async throws
    /// Up to 1,000 entries after `cursor`, and the cursor for those that follow.
    func revocations(after cursor: String?) async throws -> (entries: [Revocation], cursor: String?)

    func value(_ name: String) async throws -> Bytes?
    /// Writes `new` if the value is still `old`; nil means absent.
    func compareAndSwap(_ name: String, from old: Bytes?, to new: Bytes?, ttl: TimeSpan) async throws -> Bool
    /// Adds one and gives the sum, or nil if the count had reached `limit`. `ttl` runs from the first.
    func increment(_ name: String, limit: Int, ttl: TimeSpan) async throws -> Int?

    /// Puts an install in a queue, or with nil takes it out.
    func schedule(_ id: String, at time: Timestamp?, in queue: WorkQueue) async throws
    /// Takes the entry that has been due longest, and hides it from others for `lease`.
    func leaseDue(for lease: TimeSpan, in queue: WorkQueue) async throws -> String?

    /// Some names that start with `prefix`, in no order; the cursor is nil after the last.
    func scan(_ keyspace: Keyspace, prefix: String, after cursor: String?) async throws -> (
        names: [String], cursor: String?
    )
}

extension Store {
    package func addChallenge(_ name: String, ttl: TimeSpan) async throws {
        _ = try await addChallenge(name, ttl: ttl, drawing: [])
    }

    package func unrevokeInstall(_ id: String, ttl: TimeSpan) async throws -> Bool {
        try await unrevokeInstall(id, ttl: ttl, announcing: true)
    }

    package func announce(_ kind: Revocation.Kind, of id: String, detail: String? = nil) async throws {
        try await announce(kind, of: id, detail: detail, repeating: nil)
    }

    /// For an operator's change: gives its result only once it cannot be lost.
    package func confirmed<Value>(_ change: () async throws -> Value) async throws -> Value {
        let before = try await epoch()
        let value = try await change()
        do { try await confirmWrites(since: before) } catch {
            throw StoreUnavailable("the change was made but could still be lost, so repeat it: \(error)")
        }
        return value
    }
}

extension TimeSpan {
    /// The lifetime of a value that stays until it is deleted. Even a full Redis takes one.
    package static let forever: TimeSpan = .days(36500)
}
