import Policy
import Primitives

/// Checks proofs by session keys, for one loop.
package final class ProofVerifier {
    /// An imported key takes about 3 KiB.
    private static let cacheSize: Int = 2000
    /// Importing a key costs about five times what one use of it saves. So only one miss in this many imports its
    /// key: busy keys soon get in, and more installs than the cache holds do not churn it.
    private static let missesPerImport: Int = 16

    /// By the header of the proof that carries the key.
    private var imported: BoundedCache<Fingerprint, P256Verifier> = BoundedCache(capacity: ProofVerifier.cacheSize)
    private let anyKey: AnyP256Verifier = AnyP256Verifier()
    private var misses: Int = 0

    package init() {}

    /// With `token`, the proof must be by its key and name it.
    func verify(_ presented: PresentedProof, of context: RequestContext, token: Token?) throws(Failure) -> Proof {
        let known = token?.proofKey?.header == presented.header ? token?.proofKey : nil
        let key = try PresentedProof.reading { try known ?? ProofKey(of: presented) }
        if let token, token.keyThumbprint != key.thumbprint {
            throw Failure(
                .proofInvalid, "wrong_key", "expected a proof by key \(token.keyThumbprint), saw \(key.thumbprint)")
        }
        let claims = try presented.claims(for: context, token: token)
        guard isSigned(presented.jws, by: key, holdsToken: token != nil) else {
            throw Failure(.proofInvalid, "bad_signature", "expected a signature by the proof's own key, saw another")
        }
        if known == nil, let token { key.attach(to: token) }
        return Proof(key: key, claims: claims)
    }

    /// Only keys that hold a token are worth importing.
    private func isSigned(_ jws: JWS, by key: ProofKey, holdsToken: Bool) -> Bool {
        if let verifier = imported.value(for: key.header) { return jws.isSigned(by: verifier) }
        guard anyKey.verifies(raw: jws.signature, over: jws.signingInput, by: key.publicKey) else { return false }
        guard holdsToken else { return true }
        misses = (misses + 1) % Self.missesPerImport
        if misses == 0, let verifier = P256Verifier(key.publicKey) { imported.insert(verifier, for: key.header) }
        return true
    }
}
