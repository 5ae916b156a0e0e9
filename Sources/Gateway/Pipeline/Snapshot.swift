import Policy

/// A policy with the keys that it names. A reload swaps one whole snapshot for another, and a request keeps its own.
package final class Snapshot: Sendable {
    package let policy: Policy
    package let judge: Judge
    package let tokenKeys: TokenKeys
    package let platforms: [any PlatformSetup]
    package let callerKeys: CallerKeys
    package let persistedOperations: PersistedOperations
    let webCORS: Route.CORS?
    let publicURLs: PublicURLs

    package init(
        _ policy: Policy, tokenKeys: TokenKeys, platforms: [any PlatformSetup], callerKeys: CallerKeys,
        persistedOperations: PersistedOperations
    ) {
        self.callerKeys = callerKeys
        self.persistedOperations = persistedOperations
        self.policy = policy
        self.tokenKeys = tokenKeys
        self.platforms = platforms
        judge = Judge(policy)
        webCORS = policy.webCORS
        publicURLs = PublicURLs(policy.publicURLs)
    }
}
