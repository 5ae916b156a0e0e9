import Policy
import Primitives

/// A platform's evidence over one request.
struct RequestEvidence {
    let text: String
    let requestHash: Bytes
}

/// Confirms requests that bring fresh evidence, by which their install's tier is judged anew.
package final class AttestedRequests {
    private let platforms: PlatformAdapters
    private let installs: InstallRepository
    private let classifier: Classifier
    private let replays: ReplayGuard
    private let challenges: Challenges
    private let issuer: TokenIssuer
    private let devices: DeviceChecks
    private let abuse: any AbuseWatch

    package init(
        platforms: PlatformAdapters, installs: InstallRepository, classifier: Classifier, replays: ReplayGuard,
        challenges: Challenges, issuer: TokenIssuer, devices: DeviceChecks, abuse: any AbuseWatch
    ) {
        self.devices = devices
        self.abuse = abuse
        self.platforms = platforms
        self.installs = installs
        self.classifier = classifier
        self.replays = replays
        self.challenges = challenges
        self.issuer = issuer
    }

    func confirm(
        _ evidence: RequestEvidence, _ proof: Proof, _ token: Token, _ context: RequestContext,
        _ record: inout RequestRecord
    ) async throws(Failure) -> AppPrincipal {
        let challenge = try Challenge(proof.nonce, for: .request)
        let stored = try await installs.activeInstall(token.claims.id)
        let binding = Binding(challenge, key: proof.key, requestHash: evidence.requestHash)
        let pending = try platforms.adapter(for: stored.install)
            .verify(evidence: evidence.text, of: stored.install, binding: binding, context, note: &record.note)
        let user = await classifier.beginReadingUser(of: stored.install)
        try await replays.spend(proof.replayName, under: token, consuming: challenge)
        await challenges.giveBack(challenge, context)
        try Judge.screen(abuse.block(on: token.claims.provenance, at: context.now))
        let fresh = try await pending.confirm()
        record.note = fresh.note ?? record.note
        if fresh.isDeviceMarked == true {
            try await devices.refuseUnlessLifted(stored.install, at: context.now, &record)
        }
        let install = try await installs.renew(stored, with: fresh, at: context.now)
        context.install = install
        let claims = try await classifier.classify(install, user: user, at: context.now, &record)
        // The upstream's copy of the token must agree with the headers beside it.
        let replacement =
            try claims.tier == token.claims.tier
            ? issuer.upstreamToken(inPlaceOf: token) : issuer.upstreamToken(for: claims, at: context.now)
        return AppPrincipal(
            claims, level: fresh.isUnread ? .signed : .attested, hasUnreadEvidence: fresh.isUnread,
            upstreamToken: replacement)
    }
}
