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
    /// DeviceCheck's token, or nil where there is none.
    func deviceToken() async throws -> Data?
}

extension AppAttesting {
    /// None.
    public func deviceToken() async throws -> Data? { nil }
}

/// DeviceCheck's error codes.
public enum AppAttestError: Int, Error, Sendable {
    case unknownSystemFailure, featureUnsupported, invalidInput, invalidKey, serverUnavailable

    /// A dead key shows as any of three errors, though a transient fault can too.
    var mayMeanDeadKey: Bool { self != .featureUnsupported && self != .serverUnavailable }
}

/// P-256 keys, as a rule in hardware. A key is named by an opaque handle that is safe to store.
public protocol AttestGateKeys: Sendable {
    /// Makes a key, and gives its handle.
    func makeKey() throws -> Data
    /// The 65-byte uncompressed point.
    func publicKey(of handle: Data) throws -> Data
    /// ECDSA with SHA-256, as 64 raw bytes.
    func sign(_ message: Data, with handle: Data) throws -> Data
    /// The SHA-256 digest.
    func sha256(_ message: Data) -> Data
    /// The SHA-256 digest of all that `next` gives before nil.
    func sha256(parts next: () throws -> Data?) throws -> Data
}

extension AttestGateKeys {
    /// Joins the parts in memory. The device's own keys hash them one by one.
    public func sha256(parts next: () throws -> Data?) throws -> Data {
        var message = Data()
        while let part = try next() { message += part }
        return sha256(message)
    }
}

/// Small secrets that outlast the process. A store that is locked must throw, not answer nil.
public protocol AttestGateStorage: Sendable {
    /// The stored value, or nil if there is none.
    func read(_ name: String) throws -> Data?
    /// Nil deletes.
    func write(_ value: Data?, to name: String) throws
}

/// Sends one request once, and follows no redirect.
public protocol AttestGateTransport: Sendable {
    /// The `Authorization` that it adds to a request that has none, which the signature has to cover.
    var defaultAuthorization: String? { get }
    /// Gives the whole reply, whatever its status.
    func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse)
    /// The same, with the file as the request's body.
    func upload(_ request: URLRequest, fromFile file: URL) async throws -> (Data, HTTPURLResponse)
}

extension AttestGateTransport {
    /// None.
    public var defaultAuthorization: String? { nil }

    /// Sends the file as a body stream.
    public func upload(_ request: URLRequest, fromFile file: URL) async throws -> (Data, HTTPURLResponse) {
        var request = request.adding(["Content-Length": String(try file.fileSize)])
        guard let stream = InputStream(url: file) else { throw URLError(.cannotOpenFile) }
        request.httpBodyStream = stream
        return try await send(request)
    }
}

/// The clocks, which a test can replace.
public protocol AttestGateClock: Sendable {
    /// Seconds on a clock that the user cannot set, and that counts sleep.
    var elapsed: TimeInterval { get }
    /// The user's clock, which may be wrong.
    var date: Date { get }
    /// Waits, unless the task is cancelled.
    func sleep(_ seconds: TimeInterval) async throws
    /// Waits out a time limit on other work. It is apart from `sleep`, which a test's clock may skip.
    func waitOutLimit(_ seconds: TimeInterval) async throws
    /// A random number in the range, which keeps devices from acting in step.
    func jitter(in range: ClosedRange<Double>) -> Double
}

extension AttestGateClock {
    /// Waits in real time.
    public func waitOutLimit(_ seconds: TimeInterval) async throws { try await Task.sleep(seconds: seconds) }

    /// From the system's generator.
    public func jitter(in range: ClosedRange<Double>) -> Double { .random(in: range) }
}

/// What kind of device this is, for the gateway's figures. It counts for no tier, and must not single out a device.
public struct AttestGateDevice: Sendable {
    /// Such as `Apple`.
    public var manufacturer: String
    /// Such as `iPhone15,2`.
    public var model: String
    /// Such as `18.2`.
    public var osVersion: String

    /// A device of this kind.
    public init(manufacturer: String, model: String, osVersion: String) {
        self.manufacturer = manufacturer
        self.model = model
        self.osVersion = osVersion
    }
}

/// Everything that the client needs from the device.
public struct AttestGatePlatform: Sendable {
    /// The source of evidence.
    public var appAttest: any AppAttesting
    /// Where session keys live.
    public var keys: any AttestGateKeys
    /// Where the install is kept.
    public var storage: any AttestGateStorage
    /// What requests are sent through.
    public var http: any AttestGateTransport
    /// The clocks.
    public var time: any AttestGateClock
    /// What sealed proofs are made with. Without it, every request is signed.
    public var sealing: (any AttestGateSealing)?
    /// Used only by an install without evidence, when `keys` fail.
    public var softwareKeys: (any AttestGateKeys)?
    /// What the gateway is told of the device.
    public var statedDevice: AttestGateDevice?

    /// A platform of these parts.
    public init(
        appAttest: any AppAttesting, keys: any AttestGateKeys, storage: any AttestGateStorage,
        http: any AttestGateTransport = AttestGateURLSessionTransport(),
        time: any AttestGateClock = AttestGateSystemClock()
    ) {
        self.appAttest = appAttest
        self.keys = keys
        self.storage = storage
        self.http = http
        self.time = time
    }
}

/// The device's own clocks.
public struct AttestGateSystemClock: AttestGateClock {
    /// The one set of clocks that the device has.
    public init() {}

    /// Seconds since the device started.
    public var elapsed: TimeInterval { continuousTime() }
    /// The user's clock.
    public var date: Date { Date() }
    /// Waits, unless the task is cancelled.
    public func sleep(_ seconds: TimeInterval) async throws { try await Task.sleep(seconds: seconds) }
}
