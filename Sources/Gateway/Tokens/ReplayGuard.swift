import Policy
import Primitives
import Store

/// Lets each proof pass once.
package final class ReplayGuard {
    /// A `jti` outlives its token by this much, for replicas whose clocks differ.
    private static let clockAllowance: TimeSpan = .seconds(30)

    /// Stands for all installs without evidence, which together may store as many proofs as a hundred others.
    private static let unattested: String = "unattested"

    private let store: any Store
    private let allowance: ProofAllowance
    private let ratePerInstall: Rate
    private let rateOfUnattested: Rate
    private let clocks: Clocks

    package init(store: any Store, allowance: ProofAllowance, ratePerInstall: Rate, clocks: Clocks) {
        self.store = store
        self.allowance = allowance
        self.ratePerInstall = ratePerInstall
        rateOfUnattested = Rate(count: ratePerInstall.count * 100, period: ratePerInstall.period)
        self.clocks = clocks
    }

    /// `proof` is a proof's `replayName`, here and below. Its challenge is consumed only if it is new itself.
    @inline(__always)
    func spend(_ proof: String, under token: Token, consuming challenge: Challenge? = nil) async throws(Failure) {
        let now = clocks.wall()
        try requireRemembered(under: token, at: now)
        try allowance.charge(token.claims.id, at: ratePerInstall, now: clocks.monotonic())
        let isUnattested = token.claims.holder == nil
        if isUnattested { try allowance.charge(Self.unattested, at: rateOfUnattested, now: clocks.monotonic()) }
        let span = token.expires - now + Self.clockAllowance
        do throws(Failure) {
            if let challenge {
                try await spend(proof, in: token.epoch, for: span, consuming: challenge)
            } else {
                try require(await fromStore { try await store.spendProof(proof, in: token.epoch, ttl: span) })
            }
        } catch {
            if error.code == .proofReplayed { allowance.refund(token.claims.id, at: ratePerInstall) }
            if error.code == .proofReplayed, isUnattested { allowance.refund(Self.unattested, at: rateOfUnattested) }
            throw error
        }
        try requireRemembered(under: token, at: clocks.wall())
    }

    /// Neither a slow body nor a wait for the store may carry a request past the time for which its `jti` was kept.
    @inline(__always)
    private func requireRemembered(under token: Token, at now: Timestamp) throws(Failure) {
        guard now < token.expires + .seconds(Self.clockAllowance.seconds / 2) else {
            throw Failure(.tokenExpired, "expired", "the token ended at \(token.expires), while the request waited")
        }
    }

    /// With `epoch`, the proof passes only while that epoch lasts. Nothing is spent unless `rates` have room.
    func spend(
        _ proof: String, in epoch: String?, for span: TimeSpan, consuming challenge: Challenge,
        charging rates: [FleetRate] = []
    ) async throws(Failure) {
        let redemption = try await fromStore {
            try await store.redeem(
                proof: proof, in: epoch, ttl: span, challenge: challenge.name, drawing: rates.map(\.draw))
        }
        switch redemption {
        case .limited(let waits): throw rates.refusal(waiting: waits)
        case .proof(let outcome): try require(outcome)
        case .challenge(let wasLive): try challenge.require(wasLive)
        }
    }

    @inline(__always)
    private func require(_ outcome: ProofOutcome) throws(Failure) {
        switch outcome {
        case .spent: return
        case .replayed: throw Failure(.proofReplayed, "jti", "expected a new jti, saw one that this key has used")
        case .epochEnded: throw .epochEnded
        }
    }
}

extension Failure {
    /// It has no `Retry-After`, since `limits.renewals` paces the fleet.
    static let epochEnded: Failure = Failure(
        .tokenExpired, "epoch", "the token is from before the store last restarted, failed over or was flushed")
}
