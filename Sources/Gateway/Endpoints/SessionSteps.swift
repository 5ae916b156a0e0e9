import Policy
import Primitives
import Store

/// The steps that enrolment and renewal share. Both check every signature, then spend the proof and the challenge,
/// and only then ask a vendor.
package final class SessionSteps {
    private let proofs: ProofVerifier
    private let replays: ReplayGuard
    private let challenges: Challenges
    private let classifier: Classifier
    private let issuer: TokenIssuer
    private let seals: SealIssuer
    private let observations: TierObservations
    private let abuse: any AbuseWatch

    package init(
        proofs: ProofVerifier, replays: ReplayGuard, challenges: Challenges, classifier: Classifier,
        issuer: TokenIssuer, seals: SealIssuer, observations: TierObservations, abuse: any AbuseWatch
    ) {
        self.proofs = proofs
        self.replays = replays
        self.challenges = challenges
        self.classifier = classifier
        self.issuer = issuer
        self.seals = seals
        self.observations = observations
        self.abuse = abuse
    }

    /// The request's proof, and what evidence must cover to go with it. The body has been read.
    func verifyProof(of context: RequestContext, for purpose: Challenge.Purpose) throws(Failure) -> (Proof, Binding) {
        guard let presented = try PresentedProof(in: context) else {
            throw Failure(.proofMissing, "no_proof", "expected a DPoP header, saw none")
        }
        let proof = try proofs.verify(presented, of: context, token: nil)
        try seals.checkRequest(in: proof)
        if let claimed = proof.requestHash,
            !Proof.requestHash(of: context.request, body: context.body.heldPieces).isSpelled(inBase64: claimed)
        {
            throw Failure(.requestMismatch, "rh", "expected rh over this request, saw \(claimed.clipped())")
        }
        return (proof, Binding(try Challenge(proof.nonce, for: purpose), key: proof.key))
    }

    func spend(_ proof: Proof, and challenge: Challenge, charging rates: [FleetRate] = []) async throws(Failure) {
        try issuer.requireSigner()
        try await replays.spend(
            proof.replayName, in: nil, for: challenges.lifetime, consuming: challenge, charging: rates)
    }

    func beginReadingUser(of install: Install) async -> UserReading { await classifier.beginReadingUser(of: install) }

    /// Throws if a block covers it, before a vendor's quota is spent on it.
    func screen(enrolmentOf install: Install?, _ context: RequestContext) throws(Failure) {
        try Judge.screen(abuse.block(onEnrolmentOf: install, context))
    }

    /// Likewise.
    func screen(renewalOf install: Install, at now: Timestamp) throws(Failure) {
        try Judge.screen(abuse.block(on: install.provenance, at: now))
    }

    func count(_ enrolment: inout Enrolment, _ context: RequestContext) async throws(Failure) {
        try await abuse.count(enrolmentOf: &enrolment.install, context)
    }

    /// The challenge alone keeps the proof from passing twice, so a flood that is refused leaves nothing in the store.
    func spend(withoutEvidence challenge: Challenge, _ context: RequestContext) async throws(Failure) {
        try issuer.requireSigner()
        try await challenges.consume(withoutEvidence: challenge, context)
    }

    /// Throws when enrolling again could give the install a better tier than renewing can.
    func checkEvidenceIsCurrent(of install: Install, _ context: RequestContext) async throws(Failure) {
        // A block that spares it now would refuse its new install.
        guard abuse.block(onEnrolmentOf: install, context) == nil else { return }
        try await classifier.checkEvidenceIsCurrent(of: install, at: context.now)
    }

    func issueToken(
        to install: Install, user: UserReading? = nil, by proof: Proof, withoutVerdict: Bool, _ context: RequestContext,
        _ record: inout RequestRecord
    ) async throws(Failure) -> TokenReply {
        let claims = try await classifier.classify(
            install, user: user, withoutVerdict: withoutVerdict, at: context.now, &record)
        abuse.noteFacts(of: install, at: context.now)
        abuse.review(claims, at: context.now)

        try await classifier.publishBan(of: claims)
        observations.note(claims, context)
        let offer = await seals.offer(for: proof, at: claims.statedAt, note: &record.note)
        var reply = try await issuer.token(for: claims, key: proof.key, sealSecretID: offer?.secretID, at: context.now)
        reply.seal = try offer?.json(for: reply.token)
        return reply
    }
}
