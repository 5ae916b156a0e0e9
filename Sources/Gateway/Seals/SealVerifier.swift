import HTTP
import Policy
import Primitives

/// A sealed proof whose code, method and URL hold. Its `jti` has not been spent. Unlike a `Proof` it has no session
/// key, so no evidence can be bound to it and no token issued for it.
struct SealedProof {
    let nonce: String?
    let requestHash: String?
    let replayName: String

    fileprivate init(_ claims: ProofClaims, under token: Token) {
        nonce = claims.nonce
        requestHash = claims.requestHash
        replayName = Proof.replayName(of: claims.id, byKey: token.keyThumbprint)
    }
}

/// Checks proofs that were made with a token's seal key in place of the session key.
package final class SealVerifier {
    private let methods: [String]
    private let secrets: SealSecrets
    private let tokens: TokenVerifier
    private lazy var hmac: HMACVerifier = HMACVerifier()

    package init(methods: [String], secrets: SealSecrets, tokens: TokenVerifier) {
        self.methods = methods
        self.secrets = secrets
        self.tokens = tokens
    }

    @inline(__always)
    func verify(_ presented: PresentedProof, under token: Token, for needs: CredentialNeeds, _ context: RequestContext)
        async throws(Failure) -> SealedProof
    {
        guard needs.route != nil else {
            throw Failure(
                .proofInvalid, "sealed_endpoint", "expected a signed proof at this endpoint, saw a sealed one")
        }
        try checkMethods(of: context.request, inBody: context.methodsInBody)
        guard context.request.headers["x-attest-evidence"] == nil else {
            throw Failure(.proofInvalid, "sealed_evidence", "expected a signed proof beside evidence, saw a sealed one")
        }
        let claims = try presented.claims(for: context, token: token)
        let key = if let known = token.sealKey { known } else { try await deriveKey(of: token) }
        guard hmac.verifies(presented.jws.signature, over: presented.jws.signingInput, key: key) else {
            throw Failure(.proofInvalid, "bad_seal", "expected a seal by this token's key, saw another")
        }
        return SealedProof(claims, under: token)
    }

    /// Every method that the API might run must be one that may be sealed.
    private func checkMethods(of request: borrowing RequestHead, inBody: BodyMethods) throws(Failure) {
        guard !methods.isEmpty else {
            throw Failure(
                .proofInvalid, "sealing_off", "expected a signed proof, as the policy has no `sealed_methods`")
        }
        func refusal(_ reason: String, _ seen: String) -> Failure {
            Failure(.proofInvalid, reason, "expected a seal only on \(methods.joined(separator: " or ")), saw \(seen)")
        }
        guard methods.contains(request.method) else { throw refusal("sealed_method", request.method.clipped()) }
        guard let overrides = try? request.methodOverrides(inAnyQuery: true), !inBody.isUnknown,
            (overrides + inBody.named).allSatisfy({ $0.isEmpty || methods.contains($0.trimmed.uppercased()) })
        else { throw refusal("sealed_override", "an override that names another method") }
    }

    /// Once for each token on each loop. The store is asked only if the prefetch has not run yet.
    private func deriveKey(of token: Token) async throws(Failure) -> Bytes {
        guard let secretID = token.sealSecretID else {
            throw Failure(.proofInvalid, "no_seal", "expected a token that came with a seal key, saw one that did not")
        }
        let issued = token.claims.statedAt
        // A token of an earlier epoch has ended, and its client must hear that.
        if !secrets.isKnown(in: token.epoch, at: issued) { try await tokens.confirm(token) }
        let secret = try await secrets.secret(in: token.epoch, at: issued, keyIndex: token.keyIndex)
        guard secret.id == secretID else {
            throw Failure(
                .proofInvalid, "seal_secret",
                "the token's seal comes from another secret; `session.seal_secret` has changed, or differs by replica")
        }
        let key = secret.key(forTokenWithHash: token.hash.bytes.base64URL)
        token.sealKey = key
        return key
    }
}
