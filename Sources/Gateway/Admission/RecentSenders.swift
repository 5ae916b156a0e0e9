import Net
import Primitives

/// Tells light senders from heavy ones, by counts that decay.
struct RecentSenders {
    private static let halfLife: TimeSpan = .seconds(1)
    private static let capacity: Int = 20000

    private var counts: [FairShare.Holder: Int] = [:]
    private var total: Int = 0
    private var sumOfSquares: Int = 0
    private var halvedAt: Deadline = .longAgo

    /// Counts one request. True if its sender has sent under a quarter of what the average request's sender has.
    @discardableResult
    mutating func count(_ holder: FairShare.Holder, at now: Deadline) -> Bool {
        if now - halvedAt > Self.halfLife || counts.count >= Self.capacity { halve(at: now) }
        let own = counts[holder, default: 0] + 1
        counts[holder] = own
        total += 1
        sumOfSquares += 2 * own - 1
        return own * 4 < sumOfSquares / total
    }

    private mutating func halve(at now: Deadline) {
        let times = min(max(1, (now - halvedAt).milliseconds / Self.halfLife.milliseconds), 32)
        counts = counts.compactMapValues { $0 >> times > 0 ? $0 >> times : nil }
        total = counts.values.reduce(0, +)
        sumOfSquares = counts.values.reduce(0) { $0 + $1 * $1 }
        halvedAt = now
    }
}
