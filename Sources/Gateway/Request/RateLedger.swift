import Policy
import Primitives
import Store

/// What a request has taken from rate limits, and what of that still hangs on its reply.
final class RateLedger {
    /// The digests of its values, which its install is known by if the reply signs a user in.
    var signInValues: [String] = []

    private let store: any Store
    /// A wait of zero means that the rate had room.
    private var outcomes: [(charge: RateCharge, wait: TimeSpan)] = []
    private var pending: [(draw: RateDraw, statuses: [Int])] = []

    init(store: any Store) { self.store = store }

    /// Draws on all or on none.
    func draw(_ draws: [RateDraw], for charges: [RateCharge]) async throws(Failure) -> Judge.Answer {
        let waits = try await fromStore { try await store.draw(draws) }
        outcomes += charges.indices.map { (charges[$0], waits?[$0] ?? .zero) }
        if waits == nil {
            pending += zip(draws, charges).compactMap { draw, charge in charge.statuses.map { (draw, $0) } }
        }
        return answer(to: charges) ?? .charged
    }

    /// Nil if that hangs on a rate that was not asked.
    func answer(to charges: [RateCharge]) -> Judge.Answer? {
        let known = outcomes.filter { charges.contains($0.charge) }
        if case let spent = known.filter({ $0.wait > .zero }), !spent.isEmpty { return .exceeded(spent) }
        return known.count >= charges.count ? .charged : nil
    }

    /// Gives back what a reply with this status does not count for. Nil is for a request that never reached the API.
    /// A refund that fails costs only the allowance that it would have restored.
    func settle(status: Int?) async {
        let refunds = pending.filter { status.map($0.statuses.contains) != true }.map(\.draw)
        pending = []
        if !refunds.isEmpty { try? await store.refund(refunds) }
    }

    /// For a request that the API may have run, though no reply came. A guesser must not gain by hanging up.
    func keepAll() { pending = [] }
}
