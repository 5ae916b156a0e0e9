import HTTP
import Policy
import Primitives

/// A token and all that comes with it: a proof, the request's hash, evidence. Whatever is presented is checked,
/// whatever the route asks for.
package final class TokenAuthenticator: Authenticator {
    package struct Verified: Claim {
        fileprivate let token: Token
        fileprivate var level: ProofLevel = .token
        fileprivate var proof: CheckedProof?

        package var principal: Principal? { .app(AppPrincipal(token.claims, level: level)) }
    }

    /// A class, so that a request with a token alone carries none of it around.
    fileprivate final class CheckedProof {
        let proof: Proof
        let evidence: RequestEvidence?
        /// Where the answer will be `evidence_required`, the challenge is left for the next attempt.
        let keepsChallenge: Bool

        init(_ proof: Proof, evidence: RequestEvidence?, keepsChallenge: Bool) {
            self.proof = proof
            self.evidence = evidence
            self.keepsChallenge = keepsChallenge
        }
    }

    private let tokens: TokenVerifier
    private let proofs: ProofVerifier
    private let replays: ReplayGuard
    private let challenges: Challenges
    private let bodies: BodyReader
    private let attestedRequests: AttestedRequests

    package init(
        tokens: TokenVerifier, proofs: ProofVerifier, replays: ReplayGuard, challenges: Challenges, bodies: BodyReader,
        attestedRequests: AttestedRequests
    ) {
        self.tokens = tokens
        self.proofs = proofs
        self.replays = replays
        self.challenges = challenges
        self.bodies = bodies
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
        guard let proof = try proofs.proof(of: context, token: token) else {
            try refuseLoneEvidence(of: context, at: .token)
            return Verified(token: token)
        }
        var level = ProofLevel.dpop
        var evidence: RequestEvidence?
        // Behind a proxy that keeps the body, `rh` cannot be checked and so proves nothing.
        if let claimed = proof.requestHash, context.bringsBody || needs.proof >= .signed {
            let body = try await bodies.wholeBody(of: context, identity: token.claims.id)
            let hash = try check(requestHash: claimed, of: context, body: body)
            evidence = try context.singleHeader("x-attest-evidence", else: .evidenceInvalid).map {
                RequestEvidence(text: $0.text, requestHash: hash)
            }
            level = evidence == nil ? .signed : .attested
        } else {
            try refuseLoneEvidence(of: context, at: level)
        }
        let checked = CheckedProof(proof, evidence: evidence, keepsChallenge: needs.proof == .attested)
        return Verified(token: token, level: level, proof: checked)
    }

    @inline(__always)
    package func confirm(_ claim: Verified, _ context: RequestContext, _ record: inout RequestRecord)
        async throws(Failure) -> Principal
    {
        try await tokens.confirm(claim.token)
        if let checked = claim.proof {
            if let evidence = checked.evidence {
                return .app(
                    try await attestedRequests.confirm(evidence, checked.proof, claim.token, context, &record))
            }
            try await replays.spend(checked.proof, under: claim.token)
            if checked.proof.nonce != nil, !checked.keepsChallenge {
                try await challenges.consume(Challenge(checked.proof.nonce, for: .request), byInstallAt: context)
            }
        }
        return .app(AppPrincipal(claim.token.claims, level: claim.level))
    }

    private func check(requestHash claimed: String, of context: RequestContext, body: Bytes) throws(Failure) -> Bytes {
        let hash = Proof.requestHash(of: context.request, body: body)
        guard claimed.base64Decoded == hash else {
            throw Failure(
                .requestMismatch, "rh",
                "expected rh \(hash.base64URL) over the method, target, Authorization and \(body.count) body bytes, saw \(claimed.clipped())"
            )
        }
        return hash
    }

    private func refuseLoneEvidence(of context: RequestContext, at level: ProofLevel) throws(Failure) {
        guard context.bringsBody, context.request.headers["x-attest-evidence"] != nil else { return }
        throw Failure(.proofMissing, "proof_level", "expected a proof with rh beside the evidence, saw proof \(level)")
    }
}

extension ArraySlice where Element == UInt8 {
    /// The token in an `X-Attest-Token` header, which may name the scheme `DPoP` first.
    var withoutScheme: ByteSlice { startsIgnoringCase(with: "dpop ") ? dropFirst(5).trimmed : self }
}
