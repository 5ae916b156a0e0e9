import Net
import Primitives

/// One script draws on all of a request's allowances, where one node holds them all.
extension RedisStore {
    /// How far the replicas' clocks may differ before a shared rate limit starts afresh.
    private static let replicaSkew: TimeSpan = .seconds(30)

    package func draw(_ draws: [RateDraw]) async throws -> [TimeSpan]? {
        if draws.count == 1 || !client.hasSlots {
            do { return try await waits(for: draws, isTrial: false).asWaits } catch is RedisClient.CrossSlot {}
        }
        // They are all tried first, so that a request which one refuses does not weigh on the others even briefly.
        let tried = try await client.loop.map(draws) { try await self.waits(for: [$0], isTrial: true)[0] }
        if let waits = tried.asWaits { return waits }
        let drawn = try await client.loop.map(draws) { try await self.waits(for: [$0], isTrial: false)[0] }
        guard let waits = drawn.asWaits else { return nil }
        try await refund(zip(draws, drawn).filter { $0.1 == 0 }.map(\.0))
        return waits
    }

    package func refund(_ draws: [RateDraw]) async throws {
        let now = String(clock().milliseconds * 1000)
        _ = try await client.loop.map(draws) {
            try await self.client.run(.refundRate, on: self.key(of: $0), now, $0.member ?? "", String($0.cost))
        }
    }

    private func key(of draw: RateDraw) -> String { prefix + "r:" + draw.name }

    /// In microseconds.
    private func waits(for draws: [RateDraw], isTrial: Bool) async throws -> [Int] {
        let keys = draws.map(key)
        let common = [clock().milliseconds * 1000, Self.replicaSkew.milliseconds * 1000, isTrial ? 1 : 0]
        var arguments = common.map { String($0).bytes }
        for draw in draws {
            arguments += [draw.member ?? "", String(draw.period.milliseconds * 1000), String(draw.cost)].map(\.bytes)
        }
        let outcome = try await client.run(on: keys[0], resending: true) {
            RedisScript.drawRates.command(keys: keys, arguments, loading: $1)
        }
        let waits = try outcome.reply.items.map { try $0.number(in: 0...1 << 53) }
        guard waits.count == draws.count else { throw outcome.reply.unexpected }
        if !isTrial, waits.contains(where: { $0 > 0 }) { try outcome.requireSentOnce() }
        return waits
    }
}
