import HTTP
import Policy
import Primitives
import Store

/// Renews a token, by the session key alone or with fresh evidence.
package struct SessionEndpoint: PathEndpoint {
    /// A renewal whose signatures hold, and of which nothing has been spent.
    private struct Verified {
        let proof: Proof
        let challenge: Challenge
        let stored: InstallRecord
        let adapter: any PlatformAdapter
        let evidence: Pending<FreshFacts>?
    }

    package let path: String = "/attest/v1/session"
    private let bodies: BodyReader
    private let limits: EndpointLimits
    private let platforms: PlatformAdapters
    private let installs: InstallRepository
    private let devices: DeviceChecks
    private let steps: SessionSteps

    package init(
        bodies: BodyReader, limits: EndpointLimits, platforms: PlatformAdapters, installs: InstallRepository,
        devices: DeviceChecks, steps: SessionSteps
    ) {
        self.devices = devices
        self.bodies = bodies
        self.limits = limits
        self.platforms = platforms
        self.installs = installs
        self.steps = steps
    }

    package func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        let fields = try await RequestFields(of: context, using: bodies)
        let request: Verified
        do { request = try await verify(fields, context, &record) } catch {
            // Only a renewal that proves no install counts against its address.
            if error.kind == .rejected || error.kind == .denied { try await limits.chargeUnproven(context) }
            throw error
        }
        let install = request.stored.install
        let renewal =
            request.evidence == nil
            ? try request.adapter.renewalWithoutEvidence(of: install, context, note: &record.note) : .asStored
        let user = await steps.beginReadingUser(of: install)
        try await spend(request, context)
        try steps.screen(renewalOf: install, at: context.now)

        var fresh: FreshFacts?
        do throws(Failure) { fresh = try await request.evidence?.confirm() } catch {
            guard error.kind == .outage, request.adapter.isInGrace(install, at: context.now) else { throw error }
            record.note = "the last verdict stands: \(error.detail)"
        }
        record.note = fresh?.note ?? record.note
        let key = fresh == nil ? nil : request.proof.key.thumbprint
        let stored = try await devices.check(
            renewalOf: request.stored, with: fresh, fields, request.proof, at: context.now, &record)
        let renewed = try await installs.renew(
            stored, with: fresh, sessionKey: key, statedVersion: request.proof.appVersion, device: fields.device,
            at: context.now)
        // Do not ask a phone to enrol again while it cannot get a verdict, since its new install would rank lower.
        let couldEnrol = renewal == .asStored && (fresh?.isUnread == false || request.evidence == nil)
        if couldEnrol { try await steps.checkEvidenceIsCurrent(of: renewed, context) }
        let token = try await steps.issueToken(
            to: renewed, user: user, by: request.proof, withoutVerdict: renewal == .withoutVerdict, context, &record)
        return Response(reply: token.json)
    }

    private func spend(_ request: Verified, _ context: RequestContext) async throws(Failure) {
        let id = request.stored.install.id
        let rates = limits.rates(ofRenewalBy: id, on: request.adapter.platform)
        do { try await steps.spend(request.proof, and: request.challenge, charging: rates) } catch {
            if error.code == .proofReplayed {
                await limits.refundRenewal(of: id)
                try await limits.chargeUnproven(context)
            }
            throw error
        }
        await limits.refundChallenge(for: .session, context)
    }

    private func verify(_ fields: RequestFields, _ context: RequestContext, _ record: inout RequestRecord)
        async throws(Failure) -> Verified
    {
        let givenID = try fields.text("install_id")
        let (proof, binding) = try steps.verifyProof(of: context, for: .session)
        guard let id = Install.canonicalID(givenID), let stored = try await installs.install(id) else {
            throw .unknownInstall
        }
        let install = stored.install
        if install.sessionKey == proof.key.thumbprint {
            record.provedInstallID = id
            record.claimedApp = install.app
            record.claimedDevice = DeviceLabel(Facts(install.facts), on: Platform(rawValue: install.platform))
        }
        if let time = stored.revokedAt {
            // A pending device mark may need this request's device token. The refusal does not depend on storing it.
            if install.sessionKey == proof.key.thumbprint {
                _ = try? await devices.keepToken(of: install, fields, proof, at: context.now)
            }
            throw Judge.refusal(for: .revoked(at: time))
        }
        let adapter = try platforms.adapter(for: install)
        record.claimedPlatform = adapter.platform

        var evidence: String?
        if let member = adapter.evidenceMember { evidence = try fields.optionalText(member) }
        guard install.sessionKey == proof.key.thumbprint || evidence != nil && adapter.evidenceVouchesForKey else {
            throw Failure(
                .proofInvalid, "wrong_key",
                "expected a proof by key \(install.sessionKey ?? "none"), saw \(proof.key.thumbprint)")
        }
        let pending = try evidence.map { text throws(Failure) in
            try adapter.verify(evidence: text, of: install, binding: binding, context, note: &record.note)
        }
        return Verified(proof: proof, challenge: binding.challenge, stored: stored, adapter: adapter, evidence: pending)
    }
}
