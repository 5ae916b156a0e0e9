import AppAttest
import Gateway
import Net
import Policy
import Store

/// Refreshes receipts from a queue in the store, so the work is shared between replicas and survives restarts.
struct ReceiptRefresher {
    /// Why Apple gave no new receipt.
    private enum RefreshError: Error {
        case tooEarly
        case noData
        case badRequest(String)
        case unauthorized
        case tooManyRequests
        case status(Int)
        case unreachable(String)
        case badReply(String)

        init(_ reply: VendorReply) {
            switch reply.status {
            case 304: self = .tooEarly
            case 400 where reply.isBadRequest(about: "authorization"): self = .unauthorized
            case 400: self = .badRequest(reply.body.text.clipped(to: 60))
            case 401: self = .unauthorized
            case 404: self = .noData
            case 429: self = .tooManyRequests
            default: self = .status(reply.status)
            }
        }

        /// It would meet every receipt, and not only this one.
        var isGeneral: Bool {
            switch self {
            case .tooEarly, .noData, .badRequest: false
            case .unauthorized, .tooManyRequests, .status, .unreachable, .badReply: true
            }
        }

        var description: (label: String, detail: String) {
            switch self {
            case .tooEarly: ("304", "it is too early for a new receipt")
            case .noData: ("404", "Apple has no data for this receipt")
            case .badRequest(let said): ("400", "Apple answered 400 \(said)")
            case .unauthorized:
                ("401", "Apple refuses the token; check team_id, key_id and that the key has DeviceCheck")
            case .tooManyRequests: ("429", "Apple asks for fewer requests; lower fraud_metric.rate")
            case .status(let status): (status >= 500 ? "5xx" : "other", "Apple answered \(status)")
            case .unreachable(let why): ("unreachable", why)
            case .badReply(let why): ("bad_reply", why)
            }
        }
    }

    /// A receipt whose replica died comes due again after this.
    private static let lease: TimeSpan = .minutes(5)
    /// How far back Apple counts a device's keys.
    private static let metricWindow: TimeSpan = .days(30)
    private static let parallelism: Int = 8

    let breakers: CircuitBreakers
    private let setup: AppleSetup
    private let dependencies: PlatformDependencies
    private var store: any Store { dependencies.store }
    private var now: Timestamp { dependencies.clock() }

    init(_ setup: AppleSetup, _ dependencies: PlatformDependencies) {
        self.setup = setup
        self.dependencies = dependencies
        breakers = dependencies.state.apple.receipts
    }

    /// With no receipt to send, a 400 shows that Apple took the token.
    var probes: [Probe] {
        guard let vendors = dependencies.vendors else { return [] }
        return setup.credentials.sorted { $0.key < $1.key }.map { app, credentials in
            Probe("Apple key of \(app)") {
                let answer = try await RefreshError(send([], isProduction: true, credentials, vendors))
                switch answer {
                case .badRequest: return .proved("Apple takes it")
                case .tooEarly, .noData, .status(200):
                    return .unproved("\(answer.description.detail), which says nothing about the key")
                default: throw OperatorError(answer.description.detail)
                }
            }
        }
    }

    /// Works until nothing is due, or Apple needs a rest.
    func run() async throws {
        let ofApps = setup.credentials.keys.map { breakers[$0] }
        var width = 1
        while ofApps.contains(where: { !$0.isPausing }), dependencies.isCurrent() {
            let found = try await dependencies.loop.map(Array(0..<width)) { _ in
                guard let id = try await store.leaseDue(for: Self.lease, in: .receipts) else { return false }
                try await refresh(id)
                return true
            }
            guard !found.contains(false) else { return }
            width = ofApps.allSatisfy(\.hasJustFailed) ? 1 : Self.parallelism
        }
    }

    private func refresh(_ id: String) async throws {
        guard let record = try await store.install(id), record.revokedAt == nil,
            let stored = try await StoredReceipt.load(id, from: store), now < stored.expires
        else { return try await StoredReceipt.forget(id, in: store) }
        let install = record.install
        guard let rate = dependencies.policy.app(named: install.app)?.apple?.fraudMetric?.rate,
            let credentials = setup.credentials[install.app], let vendors = dependencies.vendors
        else { return try await store.schedule(id, at: now + .days(1), in: .receipts) }
        let breaker = breakers[install.app]
        // It steps aside for the receipts of other apps.
        guard !breaker.isPausing else {
            try await store.schedule(id, at: max(now, breaker.retryAt) + Self.lease.jittered, in: .receipts)
            return await dependencies.loop.sleep(.milliseconds(10))
        }
        if let wait = try await store.wait(for: .receipts(app: install.app), at: rate) {
            try await store.schedule(id, at: now + wait, in: .receipts)
            return await dependencies.loop.sleep(min(wait, .seconds(1)))
        }
        let receipt: VerifiedReceipt
        do { receipt = try await exchange(stored, of: install, credentials, vendors) } catch {
            if error.isGeneral { breaker.failed() } else { breaker.succeeded() }
            return try await postpone(stored, of: install, after: error)
        }
        breaker.succeeded()
        try await adopt(receipt, for: install)
    }

    private func exchange(
        _ stored: StoredReceipt, of install: Install, _ credentials: AppleCredentials, _ vendors: any VendorClient
    ) async throws(RefreshError) -> VerifiedReceipt {
        let isProduction = Facts(install.facts)[.environment] == ["production"]
        let reply: VendorReply
        do {
            reply = try await send(stored.bytes, isProduction: isProduction, credentials, vendors)
        } catch {
            throw .unreachable("\(error)")
        }
        guard reply.status == 200 else { throw RefreshError(reply) }
        guard let bytes = reply.body.wrappedBase64Decoded, let key = install.attestKey else {
            throw .badReply("the reply is not base64")
        }
        let receipt: VerifiedReceipt
        do {
            receipt = try setup.attestations.receipts.verify(bytes, appID: install.appID ?? "", publicKey: key, at: now)
        } catch {
            dependencies.unknownEvidence.note(error)
            throw .badReply("\(error)")
        }
        guard receipt.kind == "RECEIPT" else { throw .badReply("the reply is not a refreshed receipt") }
        return receipt
    }

    private func send(
        _ receipt: Bytes, isProduction: Bool, _ credentials: AppleCredentials, _ vendors: any VendorClient
    )
        async throws -> VendorReply
    {
        let usual = "https://\(isProduction ? "data" : "data-development").appattest.apple.com"
        let url = (dependencies.policy.vendors.appleFraudURL?.origin ?? usual) + "/v1/attestationData"
        let headers = [("Authorization", try credentials.token(at: now)), ("Content-Type", "application/octet-stream")]
        let reply = try await vendors.send(
            VendorRequest(url: url, headers: headers, body: receipt.base64.bytes, timeout: .seconds(10)))
        credentials.forgetToken(ifRefusedIn: reply)
        return reply
    }

    private func postpone(_ stored: StoredReceipt, of install: Install, after error: RefreshError) async throws {
        dependencies.counters.count(.vendorCalls, "apple", error.description.label)
        switch error {
        case .tooEarly: break
        case .noData where now - install.enrolledAt > Self.metricWindow: try await clearMetric(of: install.id)
        default: dependencies.log?.warn("receipt_refresh", "install \(install.id): \(error.description.detail)")
        }
        let firstPause: TimeSpan = error.isGeneral ? .minutes(1) : .hours(1)
        var next = stored
        next.failures += 1
        let due = now + firstPause.backedOff(failures: stored.failures, limit: .days(1))
        try await next.keep(for: install.id, due: due, in: store, at: now)
    }

    /// Apple has nothing on a device that attested no key in its window. An old, high count must not last for ever.
    private func clearMetric(of id: String) async throws {
        let name = Fact.fraudMetric.rawValue
        try await store.modifyInstall(id) { if $0.facts[name] != nil { $0.facts[name] = ["0"] } }
    }

    private func adopt(_ receipt: VerifiedReceipt, for install: Install) async throws {
        dependencies.counters.count(.vendorCalls, "apple", "ok")
        if let metric = receipt.riskMetric, metric >= 0 {
            let changed = try await store.modifyInstall(install.id) {
                $0.facts[Fact.fraudMetric.rawValue] = [String(metric)]
            }
            if let changed { dependencies.abuse?.noteFacts(of: changed.install, at: now) }
            if case let limit = dependencies.policy.alerts.fraudMetric, metric > limit {
                dependencies.alerts?.raise(
                    .fraudMetric, app: install.app, install: install.id,
                    "expected at most \(limit) keys on a device, saw \(metric)")
            }
        }
        // Soon after the window opens, and spread out, but never past its middle.
        let stored = StoredReceipt(receipt)
        let opens = max(receipt.notBefore ?? now + .days(1), now + .minutes(1))
        let spread = min(TimeSpan.hours(1).milliseconds, max(0, (stored.expires - opens).milliseconds / 2))
        try await stored.keep(for: install.id, due: opens + .milliseconds(.random(in: 0...spread)), in: store, at: now)
    }
}
