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
    case storeMayLoseData = "store_may_lose_data"
    case unknownRoot = "unknown_root"
    case unknownAlgorithm = "unknown_algorithm"
    case unknownCertificate = "unknown_certificate"
    case unknownPlayCertificate = "unknown_play_certificate"
}

/// Until when this replica need not ask the store about an alert. Its keys are causes and the policy's apps.
package final class AlertSilences: Sendable {
    let until: Mutex<[String: Timestamp]> = Mutex([:])
    /// When this replica last told of a subject.
    let told: Mutex<BoundedCache<String, Timestamp>> = Mutex(BoundedCache(capacity: 1024))

    package init() {}
}

/// Tells the operator, once for each cause, app and period in the whole fleet. No request waits for it.
package final class Alerts {

    private let settings: Policy.Alerts
    private let store: any Store
    private let silences: AlertSilences
    private let webhook: AlertWebhook?
    private let log: Log
    private let counters: Counters
    private let clock: WallClock
    private let loop: EventLoop

    package init(
        _ settings: Policy.Alerts, store: any Store, silences: AlertSilences, webhook: AlertWebhook?, log: Log,
        counters: Counters, clock: @escaping WallClock, on loop: EventLoop
    ) {
        self.settings = settings
        self.store = store
        self.silences = silences
        self.webhook = webhook
        self.log = log
        self.counters = counters
        self.clock = clock
        self.loop = loop
    }

    /// A replica tells of a `subject` once a day, so that one which is always there neither nags nor hides a new one.
    package func raise(
        _ cause: AlertCause, app: String, install: String? = nil, user: String? = nil, subject: String? = nil,
        _ detail: String
    ) {
        let name = StoreKey.alert(cause: cause.rawValue, app: app)
        let now = clock()
        let topic = subject.map { name + " " + $0 }
        if let topic, let last = silences.told.withLock({ $0.value(for: topic) }), now - last < .days(1) { return }
        let isDue = silences.until.withLock { until in
            guard until[name] ?? .distantPast <= now else { return false }
            until[name] = now + .seconds(10)
            return true
        }
        guard isDue else { return }
        loop.spawn { [self] in
            guard await claim(name, at: now) else { return }
            if let topic { silences.told.withLock { $0.insert(now, for: topic) } }
            await send(cause.rawValue, app: app, install: install, user: user, finding: nil, detail, at: now)
        }
    }

    /// Tells of a finding once. A period has room for five of each signal, so that a farm does not bury the rest.
    package func raise(_ signal: Signal, finding id: String, app: String, install: String?, _ detail: String) {
        let name = StoreKey.alert(cause: signal.rawValue, app: "*")
        let now = clock()
        guard silences.until.withLock({ $0[name] ?? .distantPast }) <= now else { return }
        loop.spawn { [self] in
            do {
                let own = StoreKey.alert(cause: signal.rawValue, app: id)
                guard try await store.increment(own, limit: 1, ttl: .minutes(1)) != nil else { return }
                guard try await store.increment(name, limit: 5, ttl: settings.period) != nil else {
                    return silences.until.withLock { $0[name] = now + .seconds(10) }
                }
            } catch {
                silences.until.withLock { $0[name] = now + .seconds(10) }
            }
            await send(signal.rawValue, app: app, install: install, user: nil, finding: id, detail, at: now)
        }
    }

    private func send(
        _ cause: String, app: String, install: String?, user: String?, finding: String?, _ detail: String,
        at now: Timestamp
    ) async {
        counters.count(.alerts, cause)
        let members: KeyValuePairs<String, (any JSONValue)?> = [
            "cause": cause, "app": app, "install": install, "user": user, "finding": finding, "detail": detail,
        ]
        log.event("alert", level: "warning", members)
        let head = JSON.of(["id": Bytes.random(12).base64URL, "time": now])
        await webhook?.deliver(head.adding(.of(members)))
    }

    /// Whether this replica is the one to raise it. Without the store each one is: a repeated alert beats none.
    private func claim(_ name: String, at now: Timestamp) async -> Bool {
        var until = now + settings.period
        var isOurs = true
        try? await store.modifyValue(name, ttl: settings.period) { stored in
            let taken = Timestamp(milliseconds: stored?.slice.decimal ?? 0)
            isOurs = taken <= now
            until = isOurs ? now + settings.period : taken
            return String(until.milliseconds).bytes
        }
        silences.until.withLock { $0[name] = until }
        return isOurs
    }
}
