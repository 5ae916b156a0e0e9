import Gateway
import HTTP
import Net
import Policy
import Primitives

/// Follows a refusal that sounds curable to its end. The phone may be unable to do what it is asked, and the judge
/// stops at the first fault, which may hide a lasting one.
struct Forecast {
    enum Outlook {
        case recovers
        case lockedOut(Failure)
        case unknown
    }

    let judge: Judge
    let reads: ReadOnlyResolver

    /// A rate is charged last, so it hides nothing. But one GraphQL request may run a field more often than it ever allows.
    static func isNeeded(after failure: Failure, isGraphQL: Bool) -> Bool {
        failure.isVerdict && !failure.isLasting && (failure.code != .rateLimited || isGraphQL)
    }

    func outlook(of claims: InstallClaims, on match: RouteMatch, _ context: RequestContext) async -> Outlook {
        // Only a renewal can tell which tier replaces one that is gone.
        guard judge.tiers.names.contains(claims.tier) else { return .recovers }
        guard judge.hasApp(claims.app) else { return .unknown }
        let app = AppPrincipal(claims, level: .signed)
        var failure = await refusal(of: app, on: match, at: context.now, context)
        if let asked = failure, asked.asksForEvidence {
            guard let isAble = await canBringEvidence(app, for: asked, context) else { return .unknown }
            let reason = asked.reason == Failure.unreadGraphQL ? asked.reason : "unavailable"
            guard isAble else { return .lockedOut(Failure(asked.code, reason, asked.detail)) }
            // Seen from the time of its evidence, that is fresh.
            let cured = AppPrincipal(claims, level: .attested)
            failure = await refusal(of: cured, on: match, at: claims.attestedAt, context)
        }
        return failure.map { $0.isVerdict ? .lockedOut($0) : .unknown } ?? .recovers
    }

    private func refusal(of app: AppPrincipal, on match: RouteMatch, at time: Timestamp, _ context: RequestContext)
        async -> Failure?
    {
        var input = Judge.Input(.proved(.app(app)), at: time)
        let decision = await judge.decide(&input, on: match) { query in
            if let known = context.answer(to: query) { return known }
            return await reads.answer(query, about: .app(app), at: context.now) ?? .charged
        }
        return decision?.failure
    }

    private func canBringEvidence(_ app: AppPrincipal, for asked: Failure, _ context: RequestContext) async -> Bool? {
        // An app that signs every request with App Attest has no way to answer a challenge.
        let holdsNoToken = context.request.headers["x-key-id"] != nil && asked.code == .evidenceRequired
        guard context.unavailability == nil, !app.claims.isWithoutVerdict, !holdsNoToken else { return false }
        guard app.claims.platform == .android else { return app.claims.platform != .unattested }
        guard case .facts(let facts)? = await reads.answer(.facts, about: .app(app), at: context.now) else {
            return nil
        }
        return facts.canRenewEvidence(on: .android) || facts.verdictPendingAt != nil
    }
}

/// Adds the forecasts for live traffic to the statistics, once each request has been answered.
package final class LiveForecasts: TelemetrySink {
    private static let maximumInFlight: Int = 1000

    private let forecast: Forecast
    private let stats: StatsCollector
    private let loop: EventLoop
    private var inFlight: Int = 0

    package init(judge: Judge, reads: ReadOnlyResolver, stats: StatsCollector, on loop: EventLoop) {
        forecast = Forecast(judge: judge, reads: reads)
        self.stats = stats
        self.loop = loop
    }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        guard record.failure != nil, let failure = record.decision?.failure, let claims = record.claims,
            Forecast.isNeeded(after: failure, isGraphQL: record.operation != nil), let match = record.match
        else { return }
        let kept = copy record
        guard inFlight < Self.maximumInFlight else { return stats.take(.unknown, on: match, kept, of: context) }
        inFlight += 1
        loop.spawn { [self] in
            stats.take(await forecast.outlook(of: claims, on: match, context), on: match, kept, of: context)
            inFlight -= 1
        }
    }
}

extension RequestRecord {
    /// The route that took it, with the GraphQL rules that it ran.
    var match: RouteMatch? {
        guard let route else { return nil }
        var match = RouteMatch(route)
        if let operation { match.addRules(for: operation) }
        return match
    }
}
