import Primitives

extension RedisStore {
    package func exchange(_ items: [Bytes], with feed: Feed, after position: Int) async throws -> FeedPage {
        // On the shard of the revocations, which every request needs already.
        let key = "\(prefix)f:{\(prefix)revocations}\(feed.rawValue)"
        // Only a write trims it, and then it lasts as long again.
        let half = TimeSpan.milliseconds(feed.lifetime.milliseconds / 2)
        let terms = ["\(position >> 16)", "\(position & 0xffff)", "\(feed.capacity)", half.argument]
        let reply = try await client.run(on: key, resending: true) {
            RedisScript.exchange.command(key, terms.map(\.bytes) + items, loading: $1)
        }.reply
        guard case .array(let parts) = reply, parts.count % 2 == 1 else { throw reply.unexpected }
        return FeedPage(
            start: parts[0].streamPosition,
            items: stride(from: 1, to: parts.count, by: 2).map { (parts[$0].streamPosition, parts[$0 + 1].bytes ?? []) }
        )
    }
}

extension RedisReply {
    /// The id of a stream's entry as one number. It is Redis's time in milliseconds, and a count within that.
    var streamPosition: Int {
        let (time, count) = text?.cut(at: "-") ?? ("", "")
        return (Int(time) ?? 0) << 16 | min(Int(count) ?? 0, 0xffff)
    }
}
