@_exported import Foundation

#if canImport(FoundationNetworking)
    @_exported import FoundationNetworking
#endif

/// App Attest. Failures are thrown as `AppAttestError`.
public protocol AppAttesting: Sendable {
    var isSupported: Bool { get }
    func generateKey() async throws -> String
    func attestKey(_ keyID: String, clientDataHash: Data) async throws -> Data
    func generateAssertion(_ keyID: String, clientDataHash: Data) async throws -> Data
}

/// DeviceCheck's error codes.
public enum AppAttestError: Int, Error, Sendable {
    case unknownSystemFailure, featureUnsupported, invalidInput, invalidKey, serverUnavailable
}

/// P-256 keys that stay in hardware. A key is named by an opaque handle that is safe to store.
public protocol SessionKeys: Sendable {
    func makeKey() throws -> Data
    /// The 65-byte uncompressed point.
    func publicKey(of handle: Data) throws -> Data
    /// ECDSA with SHA-256, as 64 raw bytes.
    func sign(_ message: Data, with handle: Data) throws -> Data
    func sha256(_ message: Data) -> Data
}

/// Small secrets that outlast the process. A store that is locked must throw, not answer nil.
public protocol InstallStorage: Sendable {
    func read(_ name: String) throws -> Data?
    /// Nil deletes.
    func write(_ value: Data?, to name: String) throws
}

/// Sends one request once, and follows no redirect.
public protocol HTTPTransport: Sendable {
    func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse)
}

public protocol Timekeeper: Sendable {
    /// Seconds on a clock that the user cannot set, and that counts sleep.
    var elapsed: TimeInterval { get }
    /// The user's clock, which may be wrong.
    var date: Date { get }
    func sleep(_ seconds: TimeInterval) async throws
}

/// Everything that the client needs from the device.
public struct Platform: Sendable {
    public var appAttest: any AppAttesting
    public var keys: any SessionKeys
    public var storage: any InstallStorage
    public var http: any HTTPTransport
    public var time: any Timekeeper

    public init(
        appAttest: any AppAttesting, keys: any SessionKeys, storage: any InstallStorage,
        http: any HTTPTransport = URLSessionTransport(), time: any Timekeeper = SystemTime()
    ) {
        (self.appAttest, self.keys, self.storage, self.http, self.time) = (appAttest, keys, storage, http, time)
    }
}

public struct SystemTime: Timekeeper {
    private let start: ContinuousClock.Instant = .now

    public init() {}

    public var elapsed: TimeInterval { start.duration(to: .now) / .seconds(1) }
    public var date: Date { Date() }
    public func sleep(_ seconds: TimeInterval) async throws { try await Task.sleep(for: .seconds(seconds)) }
}
