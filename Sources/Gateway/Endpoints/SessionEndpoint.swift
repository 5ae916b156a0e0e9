import HTTP
import Policy
import Primitives
import Store

/// Renews a token, by the session key alone or with fresh evidence.
package struct SessionEndpoint: PathEndpoint {
    package let path: String = "/attest/v1/session"
    private let bodies: BodyReader
    private let limits: EndpointLimits
    private let platforms: Platforms
    private let installs: InstallRepository
    private let steps: SessionSteps

    package init(
        bodies: BodyReader, limits: EndpointLimits, platforms: Platforms, installs: InstallRepository,
        steps: SessionSteps
    ) {
        self.bodies = bodies
        self.limits = limits
        self.platforms = platforms
        self.installs = installs
        self.steps = steps
    }

    package func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        let fields = try await RequestFields(of: context, using: bodies)
        let givenID = try fields.text("install_id")
        try await limits.chargeVerification(context)
        let (proof, binding) = try steps.verifyProof(of: context, for: .session)
        guard let id = Install.canonicalID(givenID) else { throw .unknownInstall }
        let stored = try await installs.activeInstall(id)
        let install = stored.install
        let adapter = try platforms.adapter(for: install)
        record.claimedPlatform = adapter.platform

        var evidence: String?
        if let member = adapter.evidenceMember { evidence = try fields.optionalText(member) }
        guard install.sessionKey == proof.key.thumbprint || evidence != nil && adapter.evidenceVouchesForKey else {
            throw Failure(
                .proofInvalid, "wrong_key",
                "expected a proof by key \(install.sessionKey ?? "none"), saw \(proof.key.thumbprint)")
        }
        var pending: Pending<FreshFacts>?
        var renewal = Renewal.asStored
        if let evidence {
            pending = try adapter.verify(evidence: evidence, of: install, binding: binding, context, note: &record.note)
        } else {
            renewal = try adapter.renewalWithoutEvidence(of: install, context, note: &record.note)
        }
        try await steps.spend(proof, and: binding.challenge)

        var fresh: FreshFacts?
        do throws(Failure) { fresh = try await pending?.confirm() } catch {
            guard error.kind == .outage, adapter.isInGrace(install, at: context.now) else { throw error }
            record.note = "the last verdict stands: \(error.detail)"
        }
        let renewed = try await installs.renew(
            stored, with: fresh, sessionKey: fresh == nil ? nil : proof.key.thumbprint, at: context.now)
        let token = try await steps.issueToken(
            to: renewed, by: proof, withoutVerdict: renewal == .withoutVerdict, context, &record)
        return reply(token.json)
    }
}
