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
            "tier": claims.tier, "seal": seal, "verdict_pending": claims.isVerdictPending ? true : nil,
        ])
    }
}

/// Bounds how many of one loop's tokens hold their upstream's token whole. The others keep only its signature.
package final class UpstreamTokenCache {
    private static let capacity: Int = 5000

    private var holders: [Token] = []
    private var oldest: Int = 0

    package init() {}

    fileprivate func keep(_ upstreamToken: Bytes, on token: Token) {
        token.upstreamToken = upstreamToken
        guard holders.count == Self.capacity else { return holders.append(token) }
        holders[oldest].upstreamToken = nil
        holders[oldest] = token
        oldest = (oldest + 1) % Self.capacity
    }
}

/// Makes tokens, for clients and for the upstream.
package final class TokenIssuer {
    /// Each renewal is a chance for a pending verdict to be read.
    private static let pendingLifetime: TimeSpan = .minutes(2)

    private let keys: TokenKeys
    private let issuer: String
    private let lifetime: TimeSpan
    /// When each debug credential ends, by its terms.
    private let credentialEnds: [String: Timestamp]
    private let store: any Store
    private let revocations: RevocationCache
    private let cache: UpstreamTokenCache
    private var upstreamTokens: BoundedCache<String, (token: Bytes, renewAt: Timestamp)> = BoundedCache(capacity: 20000)

    package init(
        _ policy: Policy, keys: TokenKeys, cache: UpstreamTokenCache, store: any Store, revocations: RevocationCache
    ) {
        self.keys = keys
        self.cache = cache
        issuer = policy.publicURLs.first?.origin ?? "attestgate"
        lifetime = policy.session.ttl
        credentialEnds = Dictionary(policy.apps.flatMap(\.debug).map { ($0.terms, $0.expires) }, uniquingKeysWith: min)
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
        var span =
            revocations.hasEpochChanged(within: lifetime, of: now, seeing: store.knownEpoch)
            ? lifetime.jittered : lifetime
        if let exception = claims.facts?.exception { span = min(span, exception.until - now) }
        if let end = claims.credentialTerms.flatMap({ credentialEnds[$0] }) { span = min(span, end - now) }
        if claims.isVerdictPending { span = min(span, Self.pendingLifetime) }
        let token = try await keys.mint(
            claims, issuer: issuer, expires: now + .seconds(span.seconds), binding: (key.thumbprint, epoch),
            sealSecretID: sealSecretID)
        return TokenReply(claims: claims, token: token, lifetime: span)
    }

    /// What the upstream gets in place of a client's token, which would let it call as that client. It is signed once.
    func upstreamToken(inPlaceOf token: Token) throws(Failure) -> Bytes {
        if let known = token.upstreamToken { return known }
        let made = try keys.mintForUpstream(
            token.claims, issuer: issuer, expires: token.expires, signature: &token.upstreamSignature)
        cache.keep(made, on: token)
        return made
    }

    /// The same where the request brought no token that fits. One serves for half its life.
    package func upstreamToken(for claims: InstallClaims, at now: Timestamp) throws(Failure) -> Bytes {
        let name = "\(claims.id) \(claims.tier) \(claims.version ?? "")"
        if let known = upstreamTokens.value(for: name), now < known.renewAt { return known.token }
        var signature: Bytes?
        let token = try keys.mintForUpstream(claims, issuer: issuer, expires: now + lifetime, signature: &signature)
        upstreamTokens.insert((token, now + .milliseconds(lifetime.milliseconds / 2)), for: name)
        return token
    }
}
