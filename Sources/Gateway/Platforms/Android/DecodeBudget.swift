import Policy
import Primitives
import Store

/// One app's decodes for one of Google's days, shared by the fleet.
package struct DecodeBudget {
    /// Whose share a decode is taken from.
    enum Spender: Equatable {
        case newInstall
        /// One that has had a verdict.
        case install(String)
    }

    private let app: String
    private let daily: Int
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
    private var forEnrolment: Int { max(1, daily * 7 / 10) }
    private var perAddress: Int { max(10, daily / 20) }
    private var perInstall: Int { max(10, daily / 100) }

    /// The narrowest share is charged first, so that whoever has used theirs up takes nothing from the wider ones.
    func charge(_ spender: Spender, at address: IPAddress, in store: any Store, alerts: Alerts?) async throws(Failure) {
        if case .install(let id) = spender, try await take("install:" + id, limit: perInstall, from: store) == nil {
            throw failure(.rateLimited, "decode_share", limit: perInstall)
        }
        // An IPv6 site has a /48, with many subscribers' worth of addresses.
        let source = (spender == .newInstall ? "new:" : "enrolled:") + address.bytes.prefix(6).hex
        guard try await take(source, limit: perAddress, from: store) != nil else {
            throw failure(.rateLimited, "decode_share", limit: perAddress)
        }
        if spender == .newInstall, try await take("new", limit: forEnrolment, from: store) == nil {
            alerts?.raise(
                .decodeBudget, app: app, "enrolments have spent their \(forEnrolment) of \(daily) daily decodes")
            throw failure(.vendorUnavailable, "decode_budget", limit: forEnrolment)
        }
        guard let spent = try await take("all", limit: daily, from: store) else {
            throw failure(.vendorUnavailable, "decode_budget", limit: daily)
        }
        if spent * 10 >= daily * 8 {
            alerts?.raise(.decodeBudget, app: app, "\(spent) of \(daily) daily decodes are spent")
        }
    }

    func spent(in store: any Store) async throws -> Int {
        try await store.value("decodes:\(app):\(day):all")?.slice.decimal ?? 0
    }

    private func take(_ part: String, limit: Int, from store: any Store) async throws(Failure) -> Int? {
        try await fromStore {
            try await store.increment("decodes:\(app):\(day):\(part)", limit: limit, ttl: remaining + .hours(1))
        }
    }

    private func failure(_ code: RefusalCode, _ reason: String, limit: Int) -> Failure {
        Failure(
            code, reason, "expected at most \(limit) decodes a day",
            retryAfter: min(remaining + .minutes(10), .hours(1)).jittered)
    }
}
