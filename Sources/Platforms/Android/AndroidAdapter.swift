import Gateway
import KeyAttestation
import PlayIntegrity
import Policy
import Store

/// A key attestation, a Play Integrity verdict, or both.
final class AndroidAdapter: PlatformAdapter, PlatformService, PlatformRecords {
    private struct EnrolmentRequest {
        let package: String
        let integrityToken: String?
        let chain: [Bytes]

        init(_ fields: RequestFields) throws(Failure) {
            package = try fields.text("package")
            integrityToken = try fields.optionalText("integrity_token")
            chain = try fields.optionalTexts("key_attestation").map { $0.wrappedBase64Decoded ?? [] }
        }
    }

    private enum ChainResult {
        case trusted(FreshFacts, serials: [String])
        /// It counts as absent.
        case untrusted(KeyAttestationRejection)
    }

    /// How often a phone whose patch is too old is asked whether it has been updated.
    private static let patchRecheck: TimeSpan = .days(14)

    /// How long a verdict counts as pending after Google last failed to give it, and how soon the phone is asked again.
    private static let pendingLifetime: TimeSpan = .hours(24)
    private static let pendingRecheck: TimeSpan = .minutes(1)

    let platform: Platform = .android
    let evidenceMember: String? = "integrity_token"
    private let chains: ChainVerifier
    private let policy: Policy
    private let clock: WallClock
    private let revocations: KeyRevocations
    private let verdicts: Verdicts
    private let recall: DeviceRecall
    private let unknown: UnknownEvidence

    init(_ setup: AndroidSetup, _ dependencies: PlatformDependencies) {
        chains = setup.chains
        policy = dependencies.policy
        clock = dependencies.clock
        revocations = KeyRevocations(url: setup.revocationListURL, dependencies)
        verdicts = Verdicts(setup.play, dependencies)
        recall = DeviceRecall(setup.play, dependencies)
        unknown = dependencies.unknownEvidence
    }

    // MARK: Evidence

    func verify(enrolment fields: RequestFields, binding: Binding, _ context: RequestContext, note: inout String?)
        async throws(Failure) -> Pending<Enrolment>
    {
        let request = try EnrolmentRequest(fields)
        guard let app = policy.apps.first(where: { $0.android?.package == request.package }), let android = app.android
        else {
            let known = policy.apps.compactMap(\.android?.package).joined(separator: " or ")
            throw Failure(.appMismatch, "wrong_package", "expected package \(known), saw \(request.package.clipped())")
        }
        var install = Install(id: binding.key.thumbprint, app: app.name, platform: platform.rawValue, at: context.now)
        var fresh = FreshFacts()
        var absence = Failure(
            .evidenceInvalid, "no_evidence", "expected a key attestation or a device label from Play, saw neither")
        if !request.chain.isEmpty {
            switch try await verify(chain: request.chain, android, binding: binding, at: context.now) {
            case .trusted(let facts, let serials):
                fresh = facts
                install.serials = serials
            case .untrusted(let why):
                absence = Failure(.evidenceInvalid, why.reason, "\(why), and Play gave no device label")
                note = "the key attestation does not count: \(why)"
                fresh.facts.chainFault = why.reason
            }
        }
        var verdict: Pending<FreshFacts>?
        if let token = request.integrityToken, android.readsVerdicts {
            let spender: DecodeBudget.Spender = install.serials.isEmpty ? .unproven : .attestedKey
            verdict = try verdicts.verify(
                token, app: app.name, android, from: spender, under: .init(in: fresh.facts), binding: binding, context)
        } else if request.integrityToken != nil {
            note = "the integrity token does not count: the app has no key to decode it"
        } else if context.unavailability ?? "unsupported" != "unsupported", verdicts.hasJustFailed(for: android) {
            // When Google is down, phones get no token from it either.
            fresh.facts.noteVerdictPending(at: context.now, reason: "no_token")
        }
        if !install.serials.isEmpty { verdict = verdict?.orPending(at: context.now) }
        guard verdict != nil || !install.serials.isEmpty else { throw absence }
        return Pending(soFar: Enrolment(install, fresh: fresh)) {
            [install, fresh, absence, verdict] () async throws(Failure) in
            var all = fresh
            if let play = try await verdict?.confirm() {
                all.facts.values.merge(play.facts.values) { $1 }
                all.replaced += play.replaced
                all.isDeviceMarked = play.isDeviceMarked
                all.unreadBecause = play.unreadBecause
            }
            guard !install.serials.isEmpty || all.facts.hasDeviceLabel else { throw absence }
            return Enrolment(install, fresh: all)
        }
    }

    /// Until a chain is trusted, what it says is only the phone's word.
    func statedDevice(inEnrolment fields: RequestFields) -> StatedDevice {
        let leaf = (try? fields.optionalTexts("key_attestation"))?.first?.wrappedBase64Decoded
        let named = leaf.flatMap { try? KeyDescription(of: Certificate(der: $0)) }.map { StatedDevice($0) }
        let stated = fields.device
        return StatedDevice { stated[$0] ?? named?[$0] }
    }

    /// A chain that is not trusted counts as absent. One that is trusted must be for this key, challenge and app.
    private func verify(chain: [Bytes], _ android: App.Android, binding: Binding, at now: Timestamp)
        async throws(Failure) -> ChainResult
    {
        let revoked = try await revocations.current()
        // A key is attested as it is made, so its challenge cannot name it.
        let challenge = "enroll.\(binding.challenge.text)".sha256
        do {
            let key = try chains.verifyKey(
                chain, publicKey: binding.key.publicKey, challenge: challenge, package: android.package,
                certificates: android.certificates, revoked: revoked, at: now)
            var facts = Facts(key.chain, level: key.securityLevel)
            facts.patchSeenAt = now
            return .trusted(FreshFacts(facts: facts, replaced: Facts.keyAttestationNames), serials: key.chain.serials)
        } catch {
            unknown.note(error, in: chain, package: android.package)
            switch error {
            case .untrusted(let why): return .untrusted(why)
            case .unreadable(let why), .mismatch(let why): throw Failure(why)
            case .keyMismatch:
                throw Failure(
                    .bindingMismatch, error.reason, "expected the attested key to be the session key, saw another")
            }
        }
    }

    func verify(evidence: String, of install: Install, binding: Binding, _ context: RequestContext, note: inout String?)
        throws(Failure) -> Pending<FreshFacts>
    {
        let android = try settings(\.android, of: install, in: policy)
        // A chain alone costs no decode, so only an install that has had a verdict draws on the reserve.
        let facts = Facts(install.facts)
        let spender: DecodeBudget.Spender = facts.hasVerdict ? .install(install.id) : .attestedKey
        let verdict = try verdicts.verify(
            evidence, app: install.app, android, from: spender, under: .init(in: facts), binding: binding, context)
        return facts.hasVerdict ? verdict : verdict.orPending(at: context.now)
    }

    func renewalWithoutEvidence(of install: Install, _ context: RequestContext, note: inout String?) throws(Failure)
        -> Renewal
    {
        let android = try settings(\.android, of: install, in: policy)
        guard Facts(install.facts).hasVerdict else {
            // A client that takes its token for accepted would not send another for a day.
            if let asked = storedFacts(of: install, at: context.now).verdictPendingAt, context.unavailability == nil,
                context.now - asked >= Self.pendingRecheck, !verdicts.hasJustFailed(for: android)
            {
                throw Failure(
                    .attestationStale, "verdict_pending", "expected an integrity token, as none has been read")
            }
            return .asStored
        }
        // When Google is down, phones get no token from it either.
        if verdicts.hasJustFailed(for: android), isInGrace(install, at: context.now) { return .asStored }
        // With no chain the verdict is all that it has ever shown, so it cannot do without one for ever.
        let hasEvidenceLeft = !install.serials.isEmpty || isInGrace(install, at: context.now)
        if context.unavailability != nil, hasEvidenceLeft { return .withoutVerdict }
        try requireEvidence(of: install, within: android.reattestAfter, at: context.now)
        return .asStored
    }

    func isInGrace(_ install: Install, at now: Timestamp) -> Bool {
        guard let android = policy.app(named: install.app)?.android else { return false }
        return Facts(install.facts).hasVerdict && now - install.attestedAt < android.reattestAfter + android.outageGrace
    }

    func lacksVerdict(_ fresh: FreshFacts, of install: Install) -> Bool {
        Facts(install.facts).hasVerdict && !fresh.facts.hasVerdict
    }

    // MARK: Stored installs

    func storedFacts(of install: Install, at now: Timestamp) -> Facts {
        var facts = Facts(install.facts)
        facts.age(at: now)
        if let asked = facts.verdictPendingAt, facts.hasVerdict || now - asked >= Self.pendingLifetime {
            facts.values[Facts.verdictPendingName] = nil
        }
        return facts
    }

    /// Only a new key shows the patch level. A phone is asked as soon as its level ages out of a tier, and from then
    /// on now and then.
    func factsAfterEnrolling(_ install: Install, facts: Facts, at now: Timestamp) -> Facts? {
        guard let age = facts[.patchAge].first.flatMap({ Int($0) }) else { return nil }
        let sinceSeen = now - (Facts(install.facts).patchSeenAt ?? install.enrolledAt)
        guard sinceSeen >= .days(1), facts.verdictPendingAt == nil else { return nil }
        if let android = policy.app(named: install.app)?.android, verdicts.hasJustFailed(for: android) { return nil }
        var expected = facts
        expected.set(.patchAge, sinceSeen >= Self.patchRecheck ? 0 : max(0, age - sinceSeen.milliseconds / 86_400_000))
        return expected
    }

    func currentFacts(of install: Install, withoutVerdict: Bool, at now: Timestamp) async throws(Failure) -> Facts {
        var facts = storedFacts(of: install, at: now)
        let revoked = install.serials.isEmpty ? .empty : try await revocations.current()
        if revoked.firstListed(of: install.serials) != nil {
            for name in Facts.keyAttestationNames { facts.values[name] = nil }
            facts.chainFault = Facts.revokedChain
        }
        if withoutVerdict { for fact in Fact.fromPlay { facts[fact] = [] } }
        return facts
    }

    func checkEvidenceRemains(of install: Install, facts: Facts, note: inout String?) throws(Failure) {
        guard !install.serials.isEmpty, facts[.key].isEmpty else { return }
        note = "the key attestation no longer counts: it is on Google's revocation list"
        guard facts.hasDeviceLabel else {
            throw Failure(.evidenceInvalid, "revoked", "the chain is revoked, and Play gave no device label")
        }
    }

    func details(of record: InstallRecord, facts: Facts) -> [JSON.Member] {
        let isRevoked: Bool? = facts.hasRevokedChain ? true : record.install.serials.isEmpty ? nil : facts[.key].isEmpty
        let fault = record.install.serials.isEmpty ? facts.chainFault : nil
        return JSON.of(["chain_revoked": isRevoked, "chain_fault": fault]).members ?? []
    }

    // MARK: Beyond the common protocol

    var deviceMemory: (any DeviceMemory)? { recall }

    func runBackgroundWork() async throws { await revocations.refreshIfDue() }

    func gauges(isStoreUp: Bool) async -> MetricsRegistry {
        var gauges = await verdicts.gauges(isStoreUp: isStoreUp)
        if policy.apps.contains(where: { recall.isOn(for: $0.name) }) { recall.vendor.addHealth(to: &gauges) }
        if let age = revocations.age { gauges.add(.revocationListAge, [], age.seconds) }
        return gauges
    }

    var overviewMembers: [JSON.Member] {
        [JSON.Member("quota_resets_at", PacificTime.nextMidnight(after: clock()).json)]
    }
    var probes: [Probe] { verdicts.probes + revocations.probes }
}
