import Policy
import Primitives
import Store

/// A seal that waits for its token, from which its key is derived.
struct SealOffer {
    fileprivate let secret: SealSecret
    fileprivate let recipient: P256PublicKey
    fileprivate let methods: [String]

    /// The token's `seal` claim.
    var secretID: String { secret.id }

    /// The `seal` member of the token reply.
    func json(for token: String) throws(Failure) -> JSON {
        let key = secret.key(forTokenWithHash: token.sha256.base64URL)
        do { return .of(["key": try JWE.encrypt(key, to: recipient), "methods": methods]) } catch {
            throw .unexpected(error)
        }
    }
}

/// Gives a seal key with each token whose proof asks for one. The key is encrypted to the proof's `epk`, which the
/// session key has signed, so nobody on the way can read it or ask for it in another's name.
package final class SealIssuer {
    private let methods: [String]
    private let secrets: SealSecrets
    private let store: any Store

    package init(methods: [String], secrets: SealSecrets, store: any Store) {
        self.methods = methods
        self.secrets = secrets
        self.store = store
    }

    /// Refuses an `epk` that cannot be used, while nothing has been spent yet.
    func checkRequest(in proof: Proof) throws(Failure) {
        guard !methods.isEmpty, proof.ephemeralKey != .null, P256PublicKey(jwk: proof.ephemeralKey)?.isOnCurve != true
        else { return }
        throw Failure(.proofInvalid, "epk", "expected a public P-256 JWK in epk")
    }

    /// Nil if there is to be no seal. A client can always sign instead, so a missing secret costs it no token.
    func offer(for proof: Proof, at issued: Timestamp, note: inout String?) async -> SealOffer? {
        guard !methods.isEmpty, let recipient = P256PublicKey(jwk: proof.ephemeralKey),
            let epoch = store.knownEpoch?.id
        else { return nil }
        do {
            let secret = try await secrets.secret(in: epoch, at: issued)
            return store.knownEpoch?.id == epoch
                ? SealOffer(secret: secret, recipient: recipient, methods: methods) : nil
        } catch {
            note = note ?? "the token has no seal: \(error.detail)"
            return nil
        }
    }
}
