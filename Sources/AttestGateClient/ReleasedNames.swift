// The names and defaults of the first release. Some of the names clash with SwiftUI's and Alamofire's, so new code
// imports AttestGateKit. They are not marked as deprecated, which would break a build that treats warnings as errors.
@_exported import AttestGateKit

/// The earlier name of `AttestGateConfiguration`.
public typealias Configuration = AttestGateConfiguration
/// The earlier name of `AttestGateState`.
public typealias State = AttestGateState
/// The earlier name of `AttestGateRefusal`.
public typealias Refusal = AttestGateRefusal
/// The earlier name of `AttestGateNext`.
public typealias Next = AttestGateNext
/// The earlier name of `AttestGateInterceptor`.
public typealias RequestInterceptor = AttestGateInterceptor
/// The earlier name of `AttestGateGatingInterceptor`.
public typealias GatingInterceptor = AttestGateGatingInterceptor
/// The earlier name of `AttestGateSigningInterceptor`.
public typealias SigningInterceptor = AttestGateSigningInterceptor
/// The earlier name of `AttestGatePlatform`.
public typealias Platform = AttestGatePlatform
/// The earlier name of `AttestGateKeys`.
public typealias SessionKeys = AttestGateKeys
/// The earlier name of `AttestGateStorage`.
public typealias InstallStorage = AttestGateStorage
/// The earlier name of `AttestGateTransport`.
public typealias HTTPTransport = AttestGateTransport
/// The earlier name of `AttestGateURLSessionTransport`.
public typealias URLSessionTransport = AttestGateURLSessionTransport
/// The earlier name of `AttestGateClock`.
public typealias Timekeeper = AttestGateClock
/// The earlier name of `AttestGateSystemClock`.
public typealias SystemTime = AttestGateSystemClock

extension AttestGateConfiguration {
    /// The defaults of the first release: nothing is sent unsigned, no token is stored, and `rollout` is ignored.
    public init(gateway: URL) {
        self.init(gatewayURL: gateway)
        isLegacy = true
        requiresToken = true
        storesToken = false
        sendsDeviceToken = false
        retryBudget = nil
    }

    /// With `requiresToken`, still sends requests from a device that cannot attest, with `X-Attest-Unavailable`.
    public var sendsUnavailable: Bool {
        get { exemptsUnavailableDevices }
        set { exemptsUnavailableDevices = newValue }
    }
}
