import HTTP
import Net
import Policy
import Primitives
import Store
import Synchronization

package enum AlertCause: String, CaseIterable, Sendable {
    case fraudMetric = "fraud_metric"
    case unsupportedForUser = "unsupported_for_user"
    case unsupportedForApp = "unsupported_for_app"
    case counterWentBack = "counter_went_back"
    case unexpectedLaunch = "unexpected_launch"
    case unexpectedBundleVersion = "unexpected_bundle_version"
    case unexpectedFact = "unexpected_fact"
    case decodeBudget = "decode_budget"
}

/// What one replica remembers for its alerts. Its keys are causes and the policy's apps, so it stays small.
final class AlertMemory: Sendable {
    private let quietUntil: Mutex<[String: Timestamp]> = Mutex([:])
    private let unsupported: Mutex<[String: (period: Int, count: Int, before: Int)]> = Mutex([:])

    /// True unless this alert is being raised already, or was lately.
    fileprivate func begin(_ name: String, at now: Timestamp) -> Bool {
        quietUntil.withLock { quiet in
            guard quiet[name] ?? .distantPast <= now else { return false }
            quiet[name] = now + .seconds(10)
            return true
        }
    }

    fileprivate func silence(_ name: String, until time: Timestamp) { quietUntil.withLock { $0[name] = time } }

    /// Counts a report, and gives the counts of this period and the one before.
    fileprivate func countUnsupported(app: String, period: Int) -> (count: Int, before: Int) {
        unsupported.withLock { all in
            var entry = all[app] ?? (period, 0, 0)
            if entry.period != period { entry = (period, 0, entry.period == period - 1 ? entry.count : 0) }
            entry.count += 1
            all[app] = entry
            return (entry.count, entry.before)
        }
    }
}

extension Worker {
    private static let deliveryAttempts: Int = 6

    /// Tells the operator, once for each cause, app and period in the whole fleet. No request waits for it.
    func raise(_ cause: AlertCause, app: String, install: String? = nil, user: String? = nil, _ detail: String) {
        let name = "alert:\(cause.rawValue):\(app)"
        let now = services.clock()
        let settings = configuration.policy.alerts
        guard services.alerts.begin(name, at: now) else { return }
        loop.spawn { [self] in
            // Without the store each replica speaks for itself: a repeated alert is better than none.
            var until = now + settings.period
            var isOurs = true
            try? await store.modifyValue(name, ttl: settings.period) { stored in
                let taken = Timestamp(milliseconds: stored?.slice.decimal ?? 0)
                (until, isOurs) = taken > now ? (taken, false) : (now + settings.period, true)
                return String(until.milliseconds).bytes
            }
            services.alerts.silence(name, until: until)
            guard isOurs else { return }
            services.counters.count(.alerts, cause.rawValue)
            services.log.event(
                "alert", level: "warning",
                ["cause": cause.rawValue, "app": app, "install": install, "user": user, "detail": detail])
            guard let url = settings.webhook, let secret = settings.secret else { return }
            let alert = JSON.of([
                "id": Bytes.random(12).base64URL, "time": now, "cause": cause.rawValue, "app": app, "install": install,
                "user": user,
                "detail": detail,
            ])
            await deliver(alert.encoded, to: url, secret: secret)
        }
    }

    private func deliver(_ body: Bytes, to url: HTTPURL, secret: String) async {
        for failures in 0..<Self.deliveryAttempts where !isStopped {
            let time = String(services.clock().seconds)
            let signature = ("\(time).".bytes + body).hmacSHA256(key: secret.bytes).hex
            let headers = ["Content-Type: application/json", "X-Attest-Signature: t=\(time),v1=\(signature)"]
            let reply = try? await WebClient.send(WebClient.Request(url: url.description, headers: headers, body: body))
            if (200..<300).contains(reply?.status ?? 0) { return services.counters.count(.webhooks, "delivered") }
            await loop.sleep(TimeSpan.milliseconds(250).backedOff(failures: failures * 2, limit: .minutes(2)))
        }
        services.counters.count(.webhooks, "failed")
        services.log.warn("webhook_failed", "the alert webhook failed \(Self.deliveryAttempts) times")
    }

    /// Counts `X-Attest-Unavailable`. A jump is the threshold passed, at three times the count of the period before.
    func noteUnavailable(_ reason: String, _ visit: Visit) {
        count(.unavailableReports, reason == "unsupported" ? reason : "error")
        guard reason == "unsupported" else { return }
        let app = visit.likelyApp
        let alerts = visit.policy.alerts
        let (count, before) = services.alerts.countUnsupported(
            app: app, period: visit.now.milliseconds / alerts.period.milliseconds)
        guard count >= alerts.unsupportedPerApp, count >= before * 3 else { return }
        raise(
            .unsupportedForApp, app: app,
            "\(count) reports of unsupported on one replica in \(alerts.period), after \(before) in the period before")
    }
}

extension Visit {
    /// A client without a token names no app, so this is the only one that it could be, or `*`.
    var likelyApp: String {
        let possible = route?.requirements.apps ?? configuration.appNames
        return subject?.app ?? (possible.count == 1 ? possible[0] : "*")
    }
}
