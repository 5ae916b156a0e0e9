import AppAttest
import Policy
import Store

struct AppleAdapter: PlatformAdapter {
    let worker: Worker
    let visit: Visit

    var evidenceMember: String? { "assertion" }
    var evidenceVouchesForKey: Bool { true }

    func check(enrolment body: JSON, binding: Binding) async throws -> () async throws -> Enrolment {
        let enrolment = try verify(body.text("attestation"), clientDataHash: binding.hash, apps: visit.policy.apps)
        return { enrolment }
    }

    func verify(_ attestation: String, clientDataHash: Bytes, apps: [App]) throws -> Enrolment {
        guard let bytes = attestation.base64Decoded else {
            throw AppAttestRejection.malformed("the attestation is not base64")
        }
        let verified = try visit.configuration.attestations.verify(
            bytes, clientDataHash: clientDataHash, appIDs: apps.flatMap { $0.apple?.appIDs ?? [] }, at: visit.now)
        guard let app = apps.first(where: { $0.apple?.appIDs.contains(verified.appID) == true }), let apple = app.apple,
            visit.now - verified.receipt.created <= apple.receiptMaxAge
        else { throw AppAttestRejection.receiptStale(created: verified.receipt.created, now: visit.now) }
        var install = Install(
            id: verified.keyID.base64URL, app: app.name, platform: Platform.apple.rawValue, at: visit.now)
        install.attestKey = verified.publicKey
        install.appID = verified.appID
        return Enrolment(
            install, fresh: FreshFacts(facts: Facts(verified)),
            receipt: apple.fraudMetric == nil ? nil : verified.receipt)
    }

    func check(_ evidence: String, of install: Install, binding: Binding) throws -> () async throws -> FreshFacts {
        try check(evidence, of: install, clientDataHash: binding.hash)
    }

    func check(_ assertion: String, of install: Install, clientDataHash: Bytes) throws -> () async throws -> FreshFacts
    {
        let apple = try settings(\.apple, of: install, in: visit.policy)
        guard let bytes = assertion.base64Decoded, let key = install.attestKey else {
            throw AppAttestRejection.malformed("the assertion is not base64")
        }
        // An imported key does not say which of the app's IDs it was made under.
        let appIDs = apple.appIDs.filter { $0 == install.appID ?? $0 }
        let verified = try AssertionVerifier.verify(
            bytes, clientDataHash: clientDataHash, publicKey: key, appIDs: appIDs, storedCounter: nil)
        return {
            switch try await worker.store.advanceCounter(
                of: install.id, to: verified.counter, window: apple.counterWindow, ttl: visit.policy.retention.installs)
            {
            case .advanced: return FreshFacts(facts: Facts(verified.launch))
            case .unknownInstall: throw Refusal.unknownInstall
            case .stale(let highest):
                let rejection = AppAttestRejection.counterNotIncreasing(stored: highest, seen: verified.counter)
                worker.raise(.counterWentBack, app: install.app, install: install.id, rejection.description)
                throw rejection
            }
        }
    }

    func renewalWithoutEvidence(of install: Install) throws -> Renewal {
        try requireEvidence(
            of: install, within: settings(\.apple, of: install, in: visit.policy).reattestAfter, at: visit.now)
        return .asStored
    }
}
