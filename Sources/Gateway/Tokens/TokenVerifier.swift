import Policy
import Primitives
import Store

/// The tokens whose signatures one loop has checked. It outlasts a reload that keeps the session keys.
package final class TokenCache {
    private static let capacity: Int = 200_000

    fileprivate var tokens: BoundedCache<Fingerprint, Token> = BoundedCache(capacity: TokenCache.capacity)
    fileprivate var endedEpochs: BoundedCache<String, Bool> = BoundedCache(capacity: 64)

    package let upstreamTokens: UpstreamTokenCache = UpstreamTokenCache()

    package init() {}

    /// The install behind a token that has been verified before and is still good, unless anyone could have made it.
    func installID(of compact: ByteSlice, at now: Timestamp) -> String? {
        tokens.value(for: Fingerprint(of: compact)).flatMap { now < $0.expires ? $0.claims.holder : nil }
    }
}

/// Checks tokens: their signature, their expiry, their install's revocation and their epoch.
package final class TokenVerifier {
    private let keys: TokenKeys
    private let judge: Judge
    private let cache: TokenCache
    private let revocations: RevocationCache
    private let store: any Store
    private let review: (InstallClaims) async throws(Failure) -> InstallClaims

    /// `review` gives a token's claims as the store would have them after a change of exceptions.
    package init(
        keys: TokenKeys, judge: Judge, cache: TokenCache, revocations: RevocationCache, store: any Store,
        review: @escaping (InstallClaims) async throws(Failure) -> InstallClaims
    ) {
        self.review = review
        self.keys = keys
        self.judge = judge
        self.cache = cache
        self.revocations = revocations
        self.store = store
    }

    /// All that can be checked without the store.
    func verify(_ compact: ByteSlice, at now: Timestamp, _ record: inout RequestRecord) throws(Failure) -> Token {
        let key = Fingerprint(of: compact)
        let known = cache.tokens.value(for: key)
        let token = if let known { known } else { try keys.verify(compact) }
        record.claims = token.claims
        guard now < token.expires else {
            throw Failure(
                .tokenExpired, "expired",
                "expected a token that is good at \(now), saw one that ended at \(token.expires)")
        }
        if known == nil { cache.tokens.insert(token, for: key) }
        try judge.checkKnown(token.claims)
        _ = try revocations.check(token)
        return token
    }

    /// For a ban or a revocation that has come while the request waited for a vendor.
    func checkStanding(of token: Token) throws(Failure) { _ = try revocations.check(token) }

    /// Makes sure that the token's epoch lasts, and that no revocation can have gone unnoticed for two seconds.
    /// It asks the store only where that is not known. True if that has changed the token's claims.
    @inline(__always) @discardableResult
    func confirm(_ token: Token) async throws(Failure) -> Bool {
        if !revocations.isFresh || token.epoch != store.knownEpoch?.id { try await catchUp(for: token) }
        let standing = try revocations.check(token)
        guard standing != .clear else { return false }
        try await settle(standing, of: token)
        return standing != .deleted
    }

    /// A change of exceptions costs each token one reading of its install.
    private func settle(_ standing: RevocationCache.Standing, of token: Token)
        async throws(Failure)
    {
        if case .changed(let changes) = standing {
            token.adopt(try await review(token.claims), after: changes)
            return try await settle(revocations.check(token), of: token)
        }
        if standing == .deleted { try await confirmEnrolledAgain(token.claims) }
    }

    private func catchUp(for token: Token) async throws(Failure) {
        do throws(Failure) {
            if !revocations.isFresh { try await fromStore { try await revocations.catchUp(using: store) } }
            if token.epoch != store.knownEpoch?.id { try await confirmEpoch(token.epoch) }
        } catch {
            // An outage must not excuse a deletion that is already known.
            throw revocations.failure(of: token.claims) ?? error
        }
    }

    /// No clock can order a deletion and an enrolment that came close together, so the store is asked.
    private func confirmEnrolledAgain(_ claims: InstallClaims) async throws(Failure) {
        let record: InstallRecord?
        do { record = try await fromStore { try await store.install(claims.id) } } catch {
            throw revocations.failure(of: claims) ?? error
        }
        guard let record, record.install.enrolledAt.seconds <= claims.statedAt.seconds else { throw .unknownInstall }
    }

    /// Another replica may have seen a new epoch first.
    private func confirmEpoch(_ epoch: String) async throws(Failure) {
        guard cache.endedEpochs.value(for: epoch) == nil else { throw .epochEnded }
        guard try await fromStore({ try await store.epoch() }).id != epoch else { return }
        cache.endedEpochs.insert(true, for: epoch)
        throw .epochEnded
    }
}
