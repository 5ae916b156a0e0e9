import Primitives
import Store

/// One app's decodes for one of Google's days, shared by the fleet.
package struct DecodeBudget {
    let app: String
    let daily: Int
    private let day: Int
    private let remaining: TimeSpan

    package init(app: String, daily: Int, at now: Timestamp) {
        let reset = Self.nextReset(after: now)
        self.app = app
        self.daily = daily
        day = reset.seconds / 86400
        remaining = reset - now
    }

    /// The next midnight in US Pacific time.
    package static func nextReset(after now: Timestamp) -> Timestamp {
        func midnight(day: Int) -> Timestamp {
            let date = Timestamp(seconds: day * 86400)
            func sunday(onOrAfter day: Int, of month: Int) -> Timestamp {
                Timestamp(year: date.year, month: month, day: day).map { $0 + .days((7 - $0.weekday) % 7) } ?? date
            }
            // The clocks change at 02:00, so that day's midnight still has the old offset.
            return date + .hours(date > sunday(onOrAfter: 8, of: 3) && date <= sunday(onOrAfter: 1, of: 11) ? 7 : 8)
        }
        let today = midnight(day: now.seconds / 86400)
        return today > now ? today : midnight(day: now.seconds / 86400 + 1)
    }

    /// What enrolments may spend; the rest is kept for installs that are enrolled.
    fileprivate var forEnrolment: Int { max(1, daily * 7 / 10) }
    fileprivate var perAddress: Int { max(10, daily / 20) }
    fileprivate var perInstall: Int { max(10, daily / 100) }

    fileprivate func take(_ part: String, limit: Int, from store: any Store) async throws -> Int? {
        try await store.increment("decodes:\(app):\(day):\(part)", limit: limit, ttl: remaining + .hours(1))
    }

    fileprivate func refusal(_ code: RefusalCode, _ reason: String, limit: Int) -> Refusal {
        Refusal(
            code, reason, "expected at most \(limit) decodes a day",
            retryAfter: min(remaining + .minutes(10), .hours(1)).jittered)
    }

    func spent(in store: any Store) async throws -> Int {
        try await store.value("decodes:\(app):\(day):all")?.slice.decimal ?? 0
    }
}

extension Worker {
    /// The narrowest share is charged first, so that whoever has used theirs up takes nothing from the wider ones.
    func spend(_ budget: DecodeBudget, address: IPAddress, installID: String?) async throws {
        if let installID, try await budget.take("install:" + installID, limit: budget.perInstall, from: store) == nil {
            throw budget.refusal(.rateLimited, "decode_share", limit: budget.perInstall)
        }
        // An IPv6 site has a /48, with many subscribers' worth of addresses.
        let source = (installID == nil ? "new:" : "enrolled:") + address.bytes.prefix(6).hex
        guard try await budget.take(source, limit: budget.perAddress, from: store) != nil else {
            throw budget.refusal(.rateLimited, "decode_share", limit: budget.perAddress)
        }
        if installID == nil, try await budget.take("new", limit: budget.forEnrolment, from: store) == nil {
            raise(
                .decodeBudget, app: budget.app,
                "enrolments have spent their \(budget.forEnrolment) of \(budget.daily) daily decodes")
            throw budget.refusal(.vendorUnavailable, "decode_budget", limit: budget.forEnrolment)
        }
        guard let spent = try await budget.take("all", limit: budget.daily, from: store) else {
            throw budget.refusal(.vendorUnavailable, "decode_budget", limit: budget.daily)
        }
        if spent * 10 >= budget.daily * 8 {
            raise(.decodeBudget, app: budget.app, "\(spent) of \(budget.daily) daily decodes are spent")
        }
    }
}
