import AppAttest
import Gateway
import Policy
import Primitives
import Store

/// App Attest: an attestation to enrol, and an assertion with a rising counter ever after.
final class AppleAdapter: PlatformAdapter, PlatformService, PlatformRecords, PlatformEndpoints {
    let platform: Platform = .apple
    let evidenceMember: String? = "assertion"
    let evidenceVouchesForKey: Bool = true
    private let attestations: AttestationVerifier
    private let policy: Policy
    private let store: any Store
    private let alerts: Alerts?
    private let receipts: ReceiptRefresher
    private let deviceCheck: DeviceCheck
    private let unknown: UnknownEvidence

    init(_ setup: AppleSetup, _ dependencies: PlatformDependencies) {
        attestations = setup.attestations
        policy = dependencies.policy
        store = dependencies.store
        alerts = dependencies.alerts
        receipts = ReceiptRefresher(setup, dependencies)
        deviceCheck = DeviceCheck(setup, dependencies)
        unknown = dependencies.unknownEvidence
    }

    // MARK: Evidence

    func verify(enrolment fields: RequestFields, binding: Binding, _ context: RequestContext, note: inout String?)
        async throws(Failure) -> Pending<Enrolment>
    {
        let attestation = try fields.text("attestation")
        return Pending(
            known: try verify(attestation: attestation, over: binding.hash, apps: policy.apps, at: context.now))
    }

    func verify(attestation: String, over clientDataHash: Bytes, apps: [App], at now: Timestamp) throws(Failure)
        -> Enrolment
    {
        let verified: VerifiedAttestation
        do throws(AppAttestRejection) {
            guard let bytes = attestation.wrappedBase64Decoded else {
                throw .malformed("the attestation is not base64")
            }
            verified = try attestations.verify(
                bytes, clientDataHash: clientDataHash, appIDs: apps.flatMap { $0.apple?.appIDs ?? [] }, at: now)
        } catch {
            unknown.note(error)
            throw Failure(error)
        }
        guard let app = apps.first(where: { $0.apple?.appIDs.contains(verified.appID) == true }), let apple = app.apple,
            now - verified.receipt.created <= apple.receiptMaxAge
        else { throw Failure(.receiptStale(created: verified.receipt.created, now: now)) }

        var install = Install(id: verified.keyID.base64URL, app: app.name, platform: platform.rawValue, at: now)
        install.attestKey = verified.publicKey
        install.appID = verified.appID
        var enrolment = Enrolment(install, fresh: FreshFacts(facts: Facts(verified)))
        guard apple.fraudMetric != nil else { return enrolment }
        enrolment.afterStoring = { [store, id = install.id] () async throws(Failure) in
            try await fromStore {
                try await StoredReceipt(verified.receipt).keep(for: id, due: now, in: store, at: now)
            }
        }
        return enrolment
    }

    func verify(evidence: String, of install: Install, binding: Binding, _ context: RequestContext, note: inout String?)
        throws(Failure) -> Pending<FreshFacts>
    {
        try verify(assertion: evidence, of: install, over: binding.hash)
    }

    func verify(assertion: String, of install: Install, over clientDataHash: Bytes) throws(Failure)
        -> Pending<FreshFacts>
    {
        let apple = try settings(\.apple, of: install, in: policy)
        let verified: VerifiedAssertion
        do throws(AppAttestRejection) {
            guard let bytes = assertion.wrappedBase64Decoded, let key = install.attestKey else {
                throw .malformed("the assertion is not base64")
            }
            // An imported key does not say which of the app's IDs it was made under.
            let appIDs = apple.appIDs.filter { $0 == install.appID ?? $0 }
            verified = try AssertionVerifier.verify(
                bytes, clientDataHash: clientDataHash, publicKey: key, appIDs: appIDs, storedCounter: nil)
        } catch { throw Failure(error) }
        return Pending { [self] () async throws(Failure) in
            try await advanceCounter(of: install, to: verified.counter, window: apple.counterWindow)
            return FreshFacts(facts: Facts(verified.launch))
        }
    }

    private func advanceCounter(of install: Install, to counter: UInt32, window: Int) async throws(Failure) {
        let outcome = try await fromStore {
            try await store.advanceCounter(of: install.id, to: counter, window: window, ttl: policy.retention.installs)
        }
        switch outcome {
        case .advanced: return
        case .unknownInstall: throw .unknownInstall
        case .stale(let highest):
            let failure = Failure(.counterNotIncreasing(stored: highest, seen: counter))
            alerts?.raise(.counterWentBack, app: install.app, install: install.id, failure.detail)
            throw failure
        }
    }

    func renewalWithoutEvidence(of install: Install, _ context: RequestContext, note: inout String?) throws(Failure)
        -> Renewal
    {
        let apple = try settings(\.apple, of: install, in: policy)
        try requireEvidence(of: install, within: apple.reattestAfter, at: context.now)
        return .asStored
    }

    // MARK: Stored installs

    func factsChanged(of install: Install) {
        let facts = Facts(install.facts)
        // Development builds are not expected to look like released ones.
        guard facts[.environment] == ["production"], let apple = policy.app(named: install.app)?.apple else { return }
        let causes: [Fact: AlertCause] = [.launch: .unexpectedLaunch, .bundleVersion: .unexpectedBundleVersion]
        for unmet in apple.expected.compactMap({ $0.unmet(in: facts) }) {
            let cause = causes[unmet.condition.fact] ?? .unexpectedFact
            alerts?.raise(cause, app: install.app, install: install.id, unmet.description)
        }
    }

    func details(of record: InstallRecord, facts: Facts) -> [JSON.Member] {
        [JSON.Member("counter", Int(record.counter).json), JSON.Member("counter_faults", record.counterFaults.json)]
    }

    func forget(install id: String) async throws { try await StoredReceipt.forget(id, in: store) }

    // MARK: Beyond the common protocol

    var deviceMemory: (any DeviceMemory)? { deviceCheck }

    private var signedRequestApps: [App] { policy.apps.filter { $0.apple?.signedRequests ?? .off != .off } }

    func authenticators(_ parts: InstallParts) -> [any Authenticator] {
        signedRequestApps.isEmpty ? [] : [SignedRequestAuthenticator(adapter: self, store: store, parts: parts)]
    }

    func endpoints(_ parts: InstallParts) -> [any PathEndpoint] {
        guard !signedRequestApps.isEmpty else { return [] }
        return [
            SignedRequestsInitEndpoint(challenges: parts.challenges),
            SignedRequestsEnrollEndpoint(adapter: self, apps: signedRequestApps, parts: parts),
        ]
    }

    func runBackgroundWork() async throws { try await receipts.run() }

    func gauges(isStoreUp: Bool) async -> MetricsRegistry {
        var gauges = MetricsRegistry()
        gauges.add(.vendorUp, ["apple"], receipts.breakers.areAllClosed ? 1 : 0)
        if policy.apps.contains(where: { deviceCheck.isOn(for: $0.name) }) { deviceCheck.vendor.addHealth(to: &gauges) }
        return gauges
    }

    var overviewMembers: [JSON.Member] { [JSON.Member("fraud_threshold", policy.alerts.fraudMetric.json)] }
    var probes: [Probe] { receipts.probes + deviceCheck.probes }
}
