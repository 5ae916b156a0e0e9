import Primitives

/// What each platform has learnt from its vendor. All loops share it, and it outlasts reloads.
package final class PlatformState: Sendable {
    struct Apple: Sendable {
        let receipts: CircuitBreakers
        let deviceCheck: VendorGuard.State
    }

    struct Android: Sendable {
        let decodes: VendorGuard.State
        let deviceRecall: VendorGuard.State
        let revocationList: KeyRevocations.Copy
        /// By the identity of their source.
        let credentials: Registry<GoogleCredentials> = Registry()
    }

    struct Web: Sendable {
        let turnstile: VendorGuard.State
    }

    let apple: Apple
    let android: Android
    let web: Web

    package init(clock: @escaping WallClock) {
        apple = Apple(
            receipts: CircuitBreakers(longestPause: .minutes(30), clock: clock), deviceCheck: .init(clock: clock))
        android = Android(
            decodes: .init(clock: clock), deviceRecall: .init(clock: clock), revocationList: .init(at: clock()))
        web = Web(turnstile: .init(clock: clock))
    }
}
