import Policy
import Primitives
import Store

/// What an enrolment or a renewal is answered with.
struct TokenReply {
    let claims: InstallClaims
    let token: String
    let lifetime: TimeSpan
    var seal: JSON?

    var json: JSON {
        .of([
            "install_id": claims.id, "access_token": token, "token_type": "DPoP", "expires_in": lifetime.seconds,
            "tier": claims.tier, "seal": seal,
        ])
    }
}

/// Makes tokens, for clients and for the upstream.
package final class TokenIssuer {
    private let keys: TokenKeys
    private let issuer: String
    private let lifetime: TimeSpan
    private let store: any Store
    private let revocations: RevocationCache
    private var upstreamTokens: BoundedCache<String, (token: Bytes, renewAt: Timestamp)> = BoundedCache(capacity: 20000)

    package init(_ policy: Policy, keys: TokenKeys, store: any Store, revocations: RevocationCache) {
        self.keys = keys
        issuer = policy.publicURLs.first?.origin ?? "attestgate"
        lifetime = policy.session.ttl
        self.store = store
        self.revocations = revocations
    }

    /// Asked before evidence is spent, so that none is wasted while no token can be signed.
    func requireSigner() throws(Failure) { if let outage = keys.signers[0].outage { throw outage } }

    /// A token that is good only with proofs by `key`, and only in the present epoch.
    func token(for claims: InstallClaims, key: ProofKey, sealSecretID: String?, at now: Timestamp) async throws(Failure)
        -> TokenReply
    {
        guard let epoch = store.knownEpoch?.id else { throw Failure(StoreUnavailable("the epoch is unknown")) }
        // Tokens that were all made at one moment should not all end at one moment too.
        var span = revocations.hasEpochChanged(within: lifetime, of: now) ? lifetime.jittered : lifetime
        if let exception = claims.facts?.exception { span = min(span, exception.until - now) }
        let token = try await keys.mint(
            claims, issuer: issuer, expires: now + .seconds(span.seconds), binding: (key.thumbprint, epoch),
            sealSecretID: sealSecretID)
        return TokenReply(claims: claims, token: token, lifetime: span)
    }

    /// A token for the upstream alone, where the request brought none that fits. One serves for half its life.
    /// Empty when only a device could sign it.
    package func upstreamToken(for claims: InstallClaims, at now: Timestamp) throws(Failure) -> Bytes {
        let name = "\(claims.id) \(claims.tier) \(claims.version ?? "")"
        if let known = upstreamTokens.value(for: name), now < known.renewAt { return known.token }
        guard let token = try keys.mintForUpstream(claims, issuer: issuer, expires: now + lifetime)?.bytes else {
            return []
        }
        upstreamTokens.insert((token, now + .milliseconds(lifetime.milliseconds / 2)), for: name)
        return token
    }
}
