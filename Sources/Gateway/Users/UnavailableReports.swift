import Policy
import Primitives
import Synchronization

/// One replica's reports of `unsupported` for each of the policy's apps, in this period and the one before.
package final class UnsupportedCounts: Sendable {
    private let all: Mutex<[String: (period: Int, count: Int, before: Int)]> = Mutex([:])

    func add(app: String, period: Int) -> (count: Int, before: Int) {
        all.withLock { all in
            var entry = all[app] ?? (period, 0, 0)
            if entry.period != period { entry = (period, 0, entry.period == period - 1 ? entry.count : 0) }
            entry.count += 1
            all[app] = entry
            return (entry.count, entry.before)
        }
    }

    package init() {}
}

/// Counts `X-Attest-Unavailable`, and raises an alert when too many devices claim to be unsupported.
package final class UnavailableReports: TelemetrySink {

    /// The one reason in the protocol that a device gives for good.
    private static let unsupported: String = "unsupported"

    private let settings: Policy.Alerts
    private let appNames: [String]
    private let counts: UnsupportedCounts
    private let counters: Counters
    private let alerts: Alerts

    package init(_ policy: Policy, counts: UnsupportedCounts, counters: Counters, alerts: Alerts) {
        settings = policy.alerts
        appNames = policy.apps.map(\.name)
        self.counts = counts
        self.counters = counters
        self.alerts = alerts
    }

    /// A jump is the threshold passed, at three times the count of the period before.
    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        guard let reason = context.unavailability else { return }
        counters.count(.unavailableReports, [Self.unsupported, "paused"].contains(reason) ? reason : "error")
        guard reason == Self.unsupported else { return }
        let app = likelyApp(of: record)
        let (count, before) = counts.add(app: app, period: context.now.milliseconds / settings.period.milliseconds)
        guard count >= settings.unsupportedPerApp, count >= before * 3 else { return }
        alerts.raise(
            .unsupportedForApp, app: app,
            "\(count) reports of unsupported on one replica in \(settings.period), after \(before) in the period before"
        )
    }

    /// For a request whose user the API has named. `history` includes its report.
    func noteReport(in history: UserHistory, _ record: borrowing RequestRecord, _ context: RequestContext) {
        guard context.unavailability == Self.unsupported else { return }
        let recent = history.reports.count { $0.text == Self.unsupported && context.now - $0.last < settings.period }
        guard recent >= min(settings.unsupportedPerUser, UserHistory.maximumEntries) else { return }
        alerts.raise(
            .unsupportedForUser, app: likelyApp(of: record), user: history.user,
            "\(recent) reports in \(settings.period), with \(history.installs.count) attested installs")
    }

    /// A client without a token names no app, so this is the only one that it could be, or `*`.
    private func likelyApp(of record: borrowing RequestRecord) -> String {
        if let claims = record.claims { return claims.app }
        let possible = record.route?.requirements.apps ?? appNames
        return possible.count == 1 ? possible[0] : "*"
    }
}
