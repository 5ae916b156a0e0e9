import KeyAttestation
import PlayIntegrity
import Policy
import Store

struct AndroidAdapter: PlatformAdapter {
    let worker: Worker
    let visit: Visit

    var evidenceMember: String? { "integrity_token" }

    func check(enrolment body: JSON, binding: Binding) async throws -> () async throws -> Enrolment {
        let package = try body.text("package")
        let token = try body.optionalText("integrity_token")
        let chain = try body.optionalTexts("key_attestation")
        guard let app = visit.policy.apps.first(where: { $0.android?.package == package }), let android = app.android
        else {
            let known = visit.policy.apps.compactMap(\.android?.package).joined(separator: " or ")
            throw Refusal(.appMismatch, "wrong_package", "expected package \(known), saw \(package.clipped())")
        }
        var install = Install(
            id: binding.key.thumbprint, app: app.name, platform: Platform.android.rawValue, at: visit.now)
        var fresh = FreshFacts()
        var absence = Refusal(
            .evidenceInvalid, "no_evidence", "expected a key attestation or a device label from Play, saw neither")
        if !chain.isEmpty {
            switch try await check(chain: chain, android, binding: binding) {
            case .success(let counted):
                fresh = FreshFacts(facts: counted.facts, replaced: Facts.keyAttestationNames)
                install.serials = counted.serials
            case .failure(let why):
                absence = Refusal(.evidenceInvalid, why.reason, "\(why), and Play gave no device label")
                visit.note = "the key attestation does not count: \(why)"
            }
        }
        let isDecodable = android.credentials != nil || android.classicKeys != nil
        if token != nil, !isDecodable {
            visit.note = "the integrity token does not count: the app has no key to decode it"
        }
        let pending = try (isDecodable ? token : nil).map {
            try verdict(of: $0, app: app.name, android, installID: nil, binding: binding)
        }
        guard pending != nil || !install.serials.isEmpty else { throw absence }
        return { [install, fresh, absence] in
            var all = fresh
            if let play = try await pending?() {
                all.facts.values.merge(play.facts.values) { $1 }
                all.replaced += play.replaced
            }
            guard !install.serials.isEmpty || all.facts.hasDeviceLabel else { throw absence }
            return Enrolment(install, fresh: all)
        }
    }

    /// A chain that is not trusted counts as absent. One that is trusted must be for this key, challenge and app.
    private func check(
        chain: [String], _ android: App.Android, binding: Binding
    ) async throws -> Result<(facts: Facts, serials: [String]), KeyAttestationRejection> {
        let revoked = try await worker.keyRevocations()
        let (verified, level): (VerifiedChain, SecurityLevel)
        do throws(KeyAttestationRejection) {
            verified = try visit.configuration.chains.verify(
                chain.map { $0.base64Decoded ?? [] }, revoked: revoked, at: visit.now)
            level = try verified.hardware()
        } catch {
            if case .unreadable = error { throw error }
            return .failure(error)
        }
        guard verified.publicKey == binding.key.publicKey else {
            throw Refusal(
                .bindingMismatch, "key_mismatch", "expected the attested key to be the session key, saw another")
        }
        try verified.check(
            challenge: binding.keyAttestationChallenge, package: android.package, certificates: android.certificates)
        return .success((Facts(verified, level: level), verified.serials))
    }

    func check(_ evidence: String, of install: Install, binding: Binding) throws -> () async throws -> FreshFacts {
        let android = try settings(\.android, of: install, in: visit.policy)
        // A chain alone costs no decode, so only an install that has had a verdict draws on the reserve.
        let id = Facts(install.facts).hasVerdict ? install.id : nil
        return try verdict(of: evidence, app: install.app, android, installID: id, binding: binding)
    }

    /// A classic token is opened here and now; any other waits for Google.
    private func verdict(
        of token: String, app: String, _ android: App.Android, installID: String?, binding: Binding
    ) throws -> () async throws -> FreshFacts {
        func facts(_ verdict: Verdict) throws -> FreshFacts {
            try verdict.check(
                package: android.package, certificates: android.certificates, binding: binding.hash, at: visit.now,
                maximumAge: android.verdictMaxAge)
            return FreshFacts(facts: Facts(verdict), replaced: Fact.fromPlay.map(\.rawValue))
        }
        let access = visit.configuration.play[app]
        if let opener = access?.opener, access?.credentials == nil || ClassicTokenOpener.looksClassic(token) {
            let found = try facts(opener.open(token))
            return { found }
        }
        guard let credentials = access?.credentials else {
            throw Refusal(
                .vendorUnavailable, "not_configured", "\(app) has neither `service_account` nor `decryption_key`")
        }
        guard token.utf8.count <= ClassicTokenOpener.maximumSize else {
            throw PlayIntegrityRejection.malformed("the token is larger than 32 KiB")
        }
        return {
            let budget = DecodeBudget(app: app, daily: android.dailyDecodes, at: visit.now)
            let verdict = try await worker.services.play.decode(
                token, package: android.package, credentials, visit.policy.vendors
            ) {
                try await worker.spend(budget, address: visit.client, installID: installID)
            }
            return try facts(verdict)
        }
    }

    func renewalWithoutEvidence(of install: Install) throws -> Renewal {
        let android = try settings(\.android, of: install, in: visit.policy)
        guard Facts(install.facts).hasVerdict else { return .asStored }
        // When Google is down, phones get no token from it either.
        if worker.services.play.breakers[android.package].hasJustFailed, isInGrace(install) { return .asStored }
        if visit.unavailability != nil { return .withoutPlayFacts }
        try requireEvidence(of: install, within: android.reattestAfter, at: visit.now)
        return .asStored
    }

    func isInGrace(_ install: Install) -> Bool {
        guard let android = visit.policy.app(named: install.app)?.android else { return false }
        return Facts(install.facts).hasVerdict
            && visit.now - install.attestedAt < android.reattestAfter + android.outageGrace
    }
}
