@_exported import Foundation

#if canImport(FoundationNetworking)
    @_exported import FoundationNetworking
#endif

/// App Attest. Failures are thrown as `AppAttestError`.
public protocol AppAttesting: Sendable {
    /// Whether this device has App Attest.
    var isSupported: Bool { get }
    /// Makes a key, and gives its ID.
    func generateKey() async throws -> String
    /// Has Apple certify the key, which works once.
    func attestKey(_ keyID: String, clientDataHash: Data) async throws -> Data
    /// Signs the hash with an attested key.
    func generateAssertion(_ keyID: String, clientDataHash: Data) async throws -> Data
}

/// DeviceCheck's error codes.
public enum AppAttestError: Int, Error, Sendable {
    case unknownSystemFailure, featureUnsupported, invalidInput, invalidKey, serverUnavailable
}

/// P-256 keys that stay in hardware. A key is named by an opaque handle that is safe to store.
public protocol SessionKeys: Sendable {
    /// Makes a key, and gives its handle.
    func makeKey() throws -> Data
    /// The 65-byte uncompressed point.
    func publicKey(of handle: Data) throws -> Data
    /// ECDSA with SHA-256, as 64 raw bytes.
    func sign(_ message: Data, with handle: Data) throws -> Data
    /// The SHA-256 digest.
    func sha256(_ message: Data) -> Data
}

/// Small secrets that outlast the process. A store that is locked must throw, not answer nil.
public protocol InstallStorage: Sendable {
    /// The stored value, or nil if there is none.
    func read(_ name: String) throws -> Data?
    /// Nil deletes.
    func write(_ value: Data?, to name: String) throws
}

/// Sends one request once, and follows no redirect.
public protocol HTTPTransport: Sendable {
    /// Gives the whole reply, whatever its status.
    func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse)
}

/// The clocks, which a test can replace.
public protocol Timekeeper: Sendable {
    /// Seconds on a clock that the user cannot set, and that counts sleep.
    var elapsed: TimeInterval { get }
    /// The user's clock, which may be wrong.
    var date: Date { get }
    /// Waits, unless the task is cancelled.
    func sleep(_ seconds: TimeInterval) async throws
}

/// Everything that the client needs from the device.
public struct Platform: Sendable {
    /// The source of evidence.
    public var appAttest: any AppAttesting
    /// Where session keys live.
    public var keys: any SessionKeys
    /// Where the install is kept.
    public var storage: any InstallStorage
    /// What requests are sent through.
    public var http: any HTTPTransport
    /// The clocks.
    public var time: any Timekeeper

    /// A platform of these parts.
    public init(
        appAttest: any AppAttesting, keys: any SessionKeys, storage: any InstallStorage,
        http: any HTTPTransport = URLSessionTransport(), time: any Timekeeper = SystemTime()
    ) {
        self.appAttest = appAttest
        self.keys = keys
        self.storage = storage
        self.http = http
        self.time = time
    }
}

/// The device's own clocks.
public struct SystemTime: Timekeeper {
    private let start: ContinuousClock.Instant = .now

    /// Starts counting from now.
    public init() {}

    /// Seconds since this value was made.
    public var elapsed: TimeInterval { start.duration(to: .now) / .seconds(1) }
    /// The user's clock.
    public var date: Date { Date() }
    /// Waits, unless the task is cancelled.
    public func sleep(_ seconds: TimeInterval) async throws { try await Task.sleep(for: .seconds(seconds)) }
}
