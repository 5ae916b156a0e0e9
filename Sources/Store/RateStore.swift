import Primitives

/// A request's part of one allowance, which admits `count` at once, and then `count` per `period`, evenly.
package struct RateDraw: Sendable {
    /// The most members that one name keeps.
    package static let maximumMembers: Int = 125

    let name: String
    /// One of several allowances under the name. When they are too many, a new one takes the place of the one that
    /// has used least, so that new ones can refuse nobody, and displace only those that they outweigh.
    let member: String?
    let period: TimeSpan
    /// How long the allowance takes to win this back, in microseconds.
    let cost: Int
    /// A part of the allowance beyond `period`, which only other draws may take.
    let reserved: TimeSpan

    package init(
        _ name: String, member: String? = nil, count: Int, period: TimeSpan, times: Int = 1, reserved: TimeSpan = .zero
    ) {
        self.reserved = reserved
        self.name = name
        self.member = member
        self.period = period
        cost = period.milliseconds * 1000 / count * times
    }
}

/// Allowances. Each operation throws only `StoreUnavailable`.
package protocol RateStore: AnyObject {
    /// Takes all of them, and gives nil. Or it takes none, and says how long each must wait, which may be zero.
    func draw(_ draws: [RateDraw]) async throws -> [TimeSpan]?
    /// Gives back what was drawn, as far as each allowance has room for it.
    func refund(_ draws: [RateDraw]) async throws
}

extension RateStore {
    /// Nil admits; otherwise how long to wait.
    package func rateLimit(_ name: String, count: Int, period: TimeSpan) async throws -> TimeSpan? {
        try await draw([RateDraw(name, count: count, period: period)])?.first
    }
}

extension Array where Element == Int {
    /// Waits in microseconds, as `draw` gives them.
    var asWaits: [TimeSpan]? { allSatisfy { $0 == 0 } ? nil : map { .milliseconds(($0 + 999) / 1000) } }
}
