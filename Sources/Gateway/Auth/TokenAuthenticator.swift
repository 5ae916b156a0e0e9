import HTTP
import Policy
import Primitives

/// A token and all that comes with it: a proof, the request's hash, evidence. Whatever is presented is checked,
/// whatever the route asks for.
package final class TokenAuthenticator: Authenticator {
    package struct Verified: Claim {
        fileprivate let token: Token
        fileprivate var level: ProofLevel = .token
        fileprivate var isSealed: Bool = false
        fileprivate var proof: CheckedProof?

        package var principal: Principal? { principal(upstreamToken: nil) }

        fileprivate func principal(upstreamToken: Bytes?) -> Principal {
            .app(AppPrincipal(token.claims, level: level, isSealed: isSealed, upstreamToken: upstreamToken))
        }
    }

    /// A class, so that a request with a token alone carries none of it around.
    fileprivate final class CheckedProof {
        let replayName: String
        /// The challenge to consume.
        let nonce: String?
        let attestation: (evidence: RequestEvidence, proof: Proof)?

        init(
            _ replayName: String, nonce: String?, for needs: CredentialNeeds,
            attestation: (evidence: RequestEvidence, proof: Proof)? = nil
        ) {
            self.replayName = replayName
            // Where the answer will be `evidence_required`, the challenge is left for the next attempt.
            self.nonce = needs.proof == .attested ? nil : nonce
            self.attestation = attestation
        }
    }

    private let tokens: TokenVerifier
    private let proofs: ProofVerifier
    private let seals: SealVerifier
    private let replays: ReplayGuard
    private let challenges: Challenges
    private let bodies: BodyReader
    private let issuer: TokenIssuer
    private let attestedRequests: AttestedRequests

    package init(
        tokens: TokenVerifier, proofs: ProofVerifier, seals: SealVerifier, replays: ReplayGuard, challenges: Challenges,
        bodies: BodyReader, issuer: TokenIssuer, attestedRequests: AttestedRequests
    ) {
        self.tokens = tokens
        self.proofs = proofs
        self.seals = seals
        self.replays = replays
        self.challenges = challenges
        self.bodies = bodies
        self.issuer = issuer
        self.attestedRequests = attestedRequests
    }

    package func isPresented(in context: RequestContext) -> Bool {
        let first = context.request.headers["x-attest-token"]
        return first.map { !$0.isEmpty || context.request.headers.count("x-attest-token") > 1 } ?? false
    }

    @inline(__always)
    package func verify(_ context: RequestContext, for needs: CredentialNeeds, _ record: inout RequestRecord)
        async throws(Failure) -> Verified
    {
        guard let header = try context.singleHeader("x-attest-token", else: .tokenInvalid) else {
            throw .noCredentials
        }
        let token = try tokens.verify(header.withoutScheme, at: context.now, &record)
        guard let presented = try PresentedProof(in: context) else {
            try refuseLoneEvidence(of: context, at: .token)
            return Verified(token: token)
        }
        if presented.isSealed(under: token) {
            let proof = try await seals.verify(presented, under: token, for: needs, context)
            let hash = try await checkedHash(claimed: proof.requestHash, under: token, for: needs, context)
            let checked = CheckedProof(proof.replayName, nonce: proof.nonce, for: needs)
            return Verified(token: token, level: hash == nil ? .dpop : .signed, isSealed: true, proof: checked)
        }
        let proof = try proofs.verify(presented, of: context, token: token)
        var level = ProofLevel.dpop
        var evidence: RequestEvidence?
        if let hash = try await checkedHash(claimed: proof.requestHash, under: token, for: needs, context) {
            evidence = try context.singleHeader("x-attest-evidence", else: .evidenceInvalid).map {
                RequestEvidence(text: $0.text, requestHash: hash.bytes)
            }
            level = evidence == nil ? .signed : .attested
        } else {
            try refuseLoneEvidence(of: context, at: level)
        }
        let checked = CheckedProof(
            proof.replayName, nonce: proof.nonce, for: needs, attestation: evidence.map { ($0, proof) })
        return Verified(token: token, level: level, proof: checked)
    }

    @inline(__always)
    package func confirm(_ claim: Verified, _ context: RequestContext, _ record: inout RequestRecord)
        async throws(Failure) -> Principal
    {
        if try await tokens.confirm(claim.token) { record.claims = claim.token.claims }
        if let checked = claim.proof {
            if let (evidence, proof) = checked.attestation {
                let app = try await attestedRequests.confirm(evidence, proof, claim.token, context, &record)
                try tokens.checkStanding(of: claim.token)
                return .app(app)
            }
            let challenge = try checked.nonce.map { nonce throws(Failure) in try Challenge(nonce, for: .request) }
            try await replays.spend(checked.replayName, under: claim.token, consuming: challenge)
            if let challenge { await challenges.giveBack(challenge, context) }
        }
        return claim.principal(upstreamToken: try issuer.upstreamToken(inPlaceOf: claim.token))
    }

    /// The request's hash, if the proof covers it. Behind a proxy that keeps the body, `rh` cannot be checked and so
    /// proves nothing.
    @inline(__always)
    private func checkedHash(
        claimed: String?, under token: Token, for needs: CredentialNeeds, _ context: RequestContext
    ) async throws(Failure) -> Fingerprint? {
        guard let claimed, context.bringsBody || needs.proof >= .signed else { return nil }
        let isEmpty = context.bringsBody && !context.exchange.hasRequestBody
        let body = isEmpty ? [] : try await bodies.piecesOfWholeBody(of: context, identity: token.claims.holder)
        let hash = Proof.requestHash(of: context.request, body: body)
        guard hash.isSpelled(inBase64: claimed) else {
            throw Failure(
                .requestMismatch, "rh",
                "expected rh \(hash.bytes.base64URL) over the method, target, Authorization and \(context.body.heldCount) body bytes, saw \(claimed.clipped())"
            )
        }
        return hash
    }

    private func refuseLoneEvidence(of context: RequestContext, at level: ProofLevel) throws(Failure) {
        guard context.bringsBody, context.request.headers["x-attest-evidence"] != nil else { return }
        throw Failure(.proofMissing, "proof_level", "expected a proof with rh beside the evidence, saw proof \(level)")
    }
}
