import AppAttest
import HTTP
import Net
import Policy
import Store

/// Refreshes receipts from a queue in the store, so the work is shared between replicas and survives restarts.
struct ReceiptRefresher {
    /// A receipt whose replica died comes due again after this.
    private static let lease: TimeSpan = .minutes(5)
    /// How far back Apple counts a device's keys.
    private static let metricWindow: TimeSpan = .days(30)
    private static let parallelism: Int = 8

    let worker: Worker
    private var store: any Store { worker.store }
    private var services: Services { worker.services }

    /// Works until nothing is due, or Apple needs a rest.
    func run() async throws {
        let breakers = worker.configuration.appleCredentials.keys.map { services.appleBreakers[$0] }
        var width = 1
        while breakers.contains(where: { !$0.isPausing }), !worker.isStopped {
            let found = try await worker.loop.map(Array(0..<width)) { _ in
                guard let id = try await store.leaseDue(for: Self.lease) else { return false }
                try await refresh(id)
                return true
            }
            guard !found.contains(false) else { return }
            width = breakers.allSatisfy(\.hasJustFailed) ? 1 : Self.parallelism
        }
    }

    private func refresh(_ id: String) async throws {
        let configuration = worker.configuration
        guard let record = try await store.install(id), record.revokedAt == nil,
            var stored = try await StoredReceipt.load(id, from: store),
            services.clock() < stored.expires
        else { return try await StoredReceipt.forget(id, in: store) }
        let install = record.install
        guard let rate = configuration.policy.app(named: install.app)?.apple?.fraudMetric?.rate,
            let credentials = configuration.appleCredentials[install.app]
        else { return try await store.schedule(id, at: services.clock() + .days(1)) }
        let breaker = services.appleBreakers[install.app]
        // It steps aside for the receipts of other apps.
        guard !breaker.isPausing else {
            try await store.schedule(id, at: max(services.clock(), breaker.retryAt) + Self.lease.jittered)
            return await worker.loop.sleep(.milliseconds(10))
        }
        if let wait = try await store.rateLimit("receipts:" + install.app, count: rate.count, period: rate.period) {
            try await store.schedule(id, at: services.clock() + wait)
            return await worker.loop.sleep(min(wait, .seconds(1)))
        }

        switch await exchange(stored, of: install, credentials, configuration) {
        case .success(let receipt):
            breaker.succeeded()
            try await adopt(receipt, for: install, configuration.policy)
        case .failure(let setback):
            if setback.isApplesFault { breaker.failed() } else { breaker.succeeded() }
            services.counters.count(.vendorCalls, "apple", setback.name)
            if setback.name == "404", services.clock() - install.enrolledAt > Self.metricWindow {
                try await clearMetric(of: id)
            } else if setback.name != "304" {
                services.log.warn("receipt_refresh", "install \(id): \(setback.detail)")
            }
            let pause = setback.firstPause.backedOff(failures: stored.failures, limit: .days(1))
            stored.failures += 1
            try await stored.keep(for: id, due: services.clock() + pause, in: store, at: services.clock())
        }
    }

    /// Apple has nothing on a device that attested no key in its window. An old, high count must not last for ever.
    private func clearMetric(of id: String) async throws {
        let name = Fact.fraudMetric.rawValue
        try await store.modifyInstall(id) { if $0.facts[name] != nil { $0.facts[name] = ["0"] } }
    }

    private struct Setback: Error {
        let name: String
        let detail: String
        var firstPause: TimeSpan = .minutes(1)
        /// It would meet every receipt, and not only this one.
        var isApplesFault: Bool = true
    }

    private func exchange(
        _ stored: StoredReceipt, of install: Install, _ credentials: AppleCredentials, _ configuration: Configuration
    ) async -> Result<VerifiedReceipt, Setback> {
        let isProduction = Facts(install.facts)[.environment] == ["production"]
        do {
            let reply = try await credentials.send(
                stored.bytes, isProduction: isProduction, configuration.policy.vendors, at: services.clock())
            guard reply.status == 200 else { return .failure(Self.setback(reply)) }
            guard let bytes = reply.body.wrappedBase64Decoded, let key = install.attestKey else {
                throw Malformed("the reply is not base64")
            }
            let receipt = try configuration.attestations.receipts.verify(
                bytes, appID: install.appID ?? "", publicKey: key, at: services.clock())
            guard receipt.kind == "RECEIPT" else { throw Malformed("the reply is not a refreshed receipt") }
            return .success(receipt)
        } catch {
            return .failure(Setback(name: error is SocketError ? "unreachable" : "bad_reply", detail: "\(error)"))
        }
    }

    private static func setback(_ reply: WebClient.Reply) -> Setback {
        func ofThisReceipt(_ detail: String) -> Setback {
            Setback(name: String(reply.status), detail: detail, firstPause: .hours(1), isApplesFault: false)
        }
        switch reply.status {
        case 304: return ofThisReceipt("it is too early for a new receipt")
        case 400: return ofThisReceipt("Apple answered 400 \(reply.body.text.clipped(to: 60))")
        case 404: return ofThisReceipt("Apple has no data for this receipt")
        case 401:
            return Setback(
                name: "401", detail: "Apple refuses the token; check team_id, key_id and that the key has DeviceCheck")
        case 429: return Setback(name: "429", detail: "Apple asks for fewer requests; lower fraud_metric.rate")
        default: return Setback(name: reply.status >= 500 ? "5xx" : "other", detail: "Apple answered \(reply.status)")
        }
    }

    private func adopt(_ receipt: VerifiedReceipt, for install: Install, _ policy: Policy) async throws {
        services.counters.count(.vendorCalls, "apple", "ok")
        if let metric = receipt.riskMetric {
            try await store.modifyInstall(install.id) { $0.facts[Fact.fraudMetric.rawValue] = [String(metric)] }
            if metric > policy.alerts.fraudMetric {
                worker.raise(
                    .fraudMetric, app: install.app, install: install.id,
                    "expected at most \(policy.alerts.fraudMetric) keys on a device, saw \(metric)")
            }
        }
        // Soon after the window opens, and spread out, but never past its middle.
        let stored = StoredReceipt(receipt)
        let now = services.clock()
        let opens = max(receipt.notBefore ?? now + .days(1), now + .minutes(1))
        let spread = min(TimeSpan.hours(1).milliseconds, max(0, (stored.expires - opens).milliseconds / 2))
        try await stored.keep(for: install.id, due: opens + .milliseconds(.random(in: 0...spread)), in: store, at: now)
    }
}
