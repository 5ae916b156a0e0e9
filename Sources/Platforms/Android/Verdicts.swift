import Gateway
import PlayIntegrity
import Policy

/// Turns integrity tokens into facts: a classic one here and now, any other by asking Google.
struct Verdicts {
    private let access: [String: AndroidSetup.PlayAccess]
    private let dependencies: PlatformDependencies
    private let service: PlayService

    init(_ access: [String: AndroidSetup.PlayAccess], _ dependencies: PlatformDependencies) {
        self.access = access
        self.dependencies = dependencies
        service = PlayService(dependencies)
    }

    func verify(
        _ token: String, app: String, _ android: App.Android, from spender: DecodeBudget.Spender,
        under key: DecodeBudget.Key?, binding: Binding,
        _ context: RequestContext
    ) throws(Failure) -> Pending<FreshFacts> {
        let now = context.now
        let source = access[app]?.credentials
        if let opener = access[app]?.opener, source == nil || ClassicTokenOpener.looksClassic(token) {
            let verdict: Verdict
            do { verdict = try opener.open(token) } catch {
                dependencies.unknownEvidence.note(error, package: android.package)
                throw Failure(error)
            }
            return Pending(known: try facts(of: verdict, android, binding: binding, at: now))
        }
        guard let source else {
            throw Failure(
                .vendorUnavailable, "not_configured", "\(app) has neither `service_account` nor `decryption_key`")
        }
        guard token.utf8.count <= ClassicTokenOpener.maximumSize else {
            throw Failure(PlayIntegrityRejection.malformed("the token is larger than 32 KiB"))
        }
        return Pending { [address = context.client] () async throws(Failure) in
            let budget = DecodeBudget(app: app, daily: android.dailyDecodes, of: .google, at: now)
            let verdict = try await service.decode(token, package: android.package, source) {
                () async throws(Failure) in
                try await budget.charge(
                    spender, under: key, at: address, in: dependencies.store, alerts: dependencies.alerts)
            }
            let fresh = try facts(of: verdict, android, binding: binding, at: now)
            if spender == .unproven, fresh.facts.hasDeviceLabel {
                await budget.creditGenuineToken(in: dependencies.store)
            }
            return fresh
        }
    }

    private func facts(of verdict: Verdict, _ android: App.Android, binding: Binding, at now: Timestamp) throws(Failure)
        -> FreshFacts
    {
        let verifier = VerdictVerifier(
            package: android.package, certificates: android.certificates, maximumAge: android.verdictMaxAge)
        let verified: VerifiedVerdict
        do { verified = try verifier.verify(verdict, binding: binding.hash, at: now) } catch {
            // Any other verdict is of a build that Play did not sign.
            if verdict.appRecognition == "PLAY_RECOGNIZED" {
                dependencies.unknownEvidence.note(error, package: android.package)
            }
            throw Failure(error)
        }
        let bit = android.recallBit.flatMap(App.Android.RecallBit.allCases.firstIndex)
        return FreshFacts(
            facts: Facts(verified.verdict), replaced: Fact.fromPlay.map(\.rawValue) + [Facts.verdictPendingName],
            isDeviceMarked: bit.flatMap { verified.verdict.deviceRecall?.bits[$0] })
    }

    func hasJustFailed(for android: App.Android) -> Bool { service.vendor.hasJustFailed(for: android.package) }

    func gauges(isStoreUp: Bool) async -> MetricsRegistry {
        var gauges = MetricsRegistry()
        service.vendor.addHealth(to: &gauges)
        for app in dependencies.policy.apps {
            guard let android = app.android, android.credentials != nil else { continue }
            gauges.add(.decodesBudget, [app.name], android.dailyDecodes)
            let budget = DecodeBudget(app: app.name, daily: android.dailyDecodes, of: .google, at: dependencies.clock())
            if isStoreUp, let spent = try? await budget.spent(in: dependencies.store) {
                gauges.add(.decodesSpent, [app.name], spent)
            }
        }
        return gauges
    }

    var probes: [Probe] {
        dependencies.policy.apps.compactMap { app in
            guard let source = access[app.name]?.credentials, let package = app.android?.package else { return nil }
            return Probe("Google credentials of \(app.name)") { try await service.probe(package: package, source) }
        }
    }
}

extension Pending<FreshFacts> {
    /// For the first verdict of a phone with a trusted chain, which could have sent no token and got as far. Where Google
    /// or the quota stands in the way, it is noted as pending.
    func orPending(at now: Timestamp) -> Pending<FreshFacts> {
        Pending { () async throws(Failure) in
            do throws(Failure) { return try await confirm() } catch {
                guard error.code == .vendorUnavailable || error.code == .rateLimited else { throw error }
                var fresh = FreshFacts()
                fresh.facts.noteVerdictPending(at: now, reason: error.reason)
                fresh.unreadBecause = error.detail
                return fresh
            }
        }
    }
}
