import Net
import Primitives

/// One script draws on all of a request's allowances, and runs the commands that they guard, where one node holds all
/// their keys. Elsewhere each is a round trip.
extension RedisStore {
    /// A command on one key, whose outcome is checked against the epoch.
    struct Step {
        fileprivate let name: String
        fileprivate let key: String
        fileprivate let arguments: (Epoch) -> [String]

        init(_ name: String, _ key: String, arguments: @escaping (Epoch) -> [String] = { _ in [] }) {
            (self.name, self.key, self.arguments) = (name, key, arguments)
        }
    }

    /// How far the replicas' clocks may differ before a shared rate limit starts afresh.
    private static let replicaSkew: TimeSpan = .seconds(30)

    package func draw(_ draws: [RateDraw]) async throws -> [TimeSpan]? { try await run([], drawing: draws).waits }

    package func refund(_ draws: [RateDraw]) async throws {
        let now = String(clock().milliseconds * 1000)
        _ = try await client.loop.map(draws) {
            try await self.client.run(.refundRate, on: self.key(of: $0), now, $0.member ?? "", String($0.cost))
        }
    }

    /// Gives the waits if a rate has no room. Otherwise it gives the steps' outcomes, up to the first that is null.
    func run(_ steps: [Step], drawing draws: [RateDraw]) async throws -> (
        waits: [TimeSpan]?, outcomes: [RedisClient.Outcome]
    ) {
        if draws.count + steps.count > 1, !client.hasSlots {
            do {
                let (waits, outcomes) = try await runScript(draws, then: steps)
                return (waits.asWaits, outcomes)
            } catch is RedisClient.CrossSlot {}
        }
        if let waits = try await drawApart(draws) { return (waits, []) }
        var outcomes: [RedisClient.Outcome] = []
        for step in steps where outcomes.last?.reply != .null { outcomes.append(try await run(step)) }
        return (nil, outcomes)
    }

    func run(_ step: Step) async throws -> RedisClient.Outcome {
        try await client.run(on: step.key, epochChecked: true, resending: true) { epoch, _ in
            RedisCommand(step.name, step.key, step.arguments(epoch))
        }
    }

    private func drawApart(_ draws: [RateDraw]) async throws -> [TimeSpan]? {
        guard draws.count > 1 else { return draws.isEmpty ? nil : try await runScript(draws).waits.asWaits }
        // They are all tried first, so that a request which one refuses does not weigh on the others even briefly.
        let tried = try await client.loop.map(draws) { try await self.runScript([$0], isTrial: true).waits[0] }
        if let waits = tried.asWaits { return waits }
        let drawn = try await client.loop.map(draws) { try await self.runScript([$0]).waits[0] }
        guard let waits = drawn.asWaits else { return nil }
        try await refund(zip(draws, drawn).filter { $0.1 == 0 }.map(\.0))
        return waits
    }

    private func key(of draw: RateDraw) -> String { prefix + "r:" + draw.name }

    /// The waits are in microseconds.
    private func runScript(_ draws: [RateDraw], then steps: [Step] = [], isTrial: Bool = false) async throws -> (
        waits: [Int], outcomes: [RedisClient.Outcome]
    ) {
        let keys = draws.map(key) + steps.map(\.key)
        let slack = Self.replicaSkew + (draws.map(\.reserved).max() ?? .zero)
        let common = [clock().milliseconds * 1000, slack.milliseconds * 1000, isTrial ? 1 : 0, draws.count]
        let ofRates =
            common.map { String($0) }
            + draws.flatMap { [$0.member ?? "", String($0.period.milliseconds * 1000), String($0.cost)] }
        let outcome = try await client.run(on: keys[0], epochChecked: !steps.isEmpty, resending: true) {
            epoch, loading in
            var arguments = ofRates
            for step in steps {
                let own = step.arguments(epoch)
                arguments += [step.name, String(own.count)] + own
            }
            return RedisScript.drawRates.command(keys: keys, arguments.map(\.bytes), loading: loading)
        }
        let waits = try outcome.reply.items.prefix(draws.count).map { try $0.number(in: 0...1 << 53) }
        let replies = outcome.reply.items.dropFirst(draws.count)
        let isRefused = waits.contains { $0 > 0 }
        let expected = isRefused ? 0 : min(steps.count, replies.prefix { $0 != .null }.count + 1)
        guard waits.count == draws.count, replies.count == expected else { throw outcome.reply.unexpected }
        if isRefused, !isTrial { try outcome.requireSentOnce() }
        return (waits, replies.map { .init(reply: $0, epoch: outcome.epoch, wasResent: outcome.wasResent) })
    }
}
