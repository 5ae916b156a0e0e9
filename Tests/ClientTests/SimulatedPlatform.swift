import AttestGateClient
import Synchronization
import TestSupport

/// An iPhone for the client to run on. Sleeping only moves its clock.
final class SimulatedPlatform: AppAttesting, SessionKeys, InstallStorage, HTTPTransport, Timekeeper, @unchecked Sendable
{
    struct Inside {
        var isSupported = true
        var category: UInt32 = 4
        var attestKeys: [String: SimulatedIPhone] = [:]
        var sessionKeys: [Data: PrivateKey] = [:]
        var stored: [String: Data] = [:]
        var attestFailures: [AppAttestError] = []
        /// The path whose next reply is lost.
        var losesReply: String?
        var isNetworkStalled = false
        var sleepsForReal = false
        var elapsed: TimeInterval = 0
        var clockError: TimeInterval = 0
        var calls: [String] = []
        var attested: [Data] = []
        var sleeps: [TimeInterval] = []
    }

    private let launchedAt = Date()
    private let lock = NSLock()
    private var inside = Inside()
    private let network = URLSessionTransport(configuration: .ephemeral)

    @discardableResult func with<Value>(_ body: (inout Inside) throws -> Value) rethrows -> Value {
        try lock.withLock { try body(&inside) }
    }

    var snapshot: Inside { with { $0 } }
    var platform: AttestGateClient.Platform {
        .init(appAttest: self, keys: self, storage: self, http: self, time: self)
    }

    func count(_ call: String) -> Int { snapshot.calls.count { $0 == call } }

    var isSupported: Bool { snapshot.isSupported }

    func generateKey() async throws -> String {
        try with { inside in
            let phone = try SimulatedIPhone(simulation)
            phone.category = inside.category
            inside.calls.append("generateKey")
            inside.attestKeys[phone.keyID.base64] = phone
            return phone.keyID.base64
        }
    }

    func attestKey(_ keyID: String, clientDataHash: Data) async throws -> Data {
        try with { inside in
            inside.attested.append(clientDataHash)
            if !inside.attestFailures.isEmpty { throw inside.attestFailures.removeFirst() }
            guard let phone = inside.attestKeys[keyID], !inside.calls.contains(keyID) else {
                throw AppAttestError.invalidKey
            }
            inside.calls.append(keyID)
            return Data(try phone.attest(clientDataHash: Bytes(clientDataHash)))
        }
    }

    func generateAssertion(_ keyID: String, clientDataHash: Data) async throws -> Data {
        try with { inside in
            inside.calls.append("generateAssertion")
            guard let phone = inside.attestKeys[keyID] else {
                throw [AppAttestError.unknownSystemFailure, .invalidInput, .invalidKey][inside.calls.count % 3]
            }
            return Data(try phone.assert(clientDataHash: Bytes(clientDataHash)))
        }
    }

    func makeKey() throws -> Data {
        let handle = Data(Bytes.random(8))
        let key = try PrivateKey(generating: .p256)
        with { $0.sessionKeys[handle] = key }
        return handle
    }

    private func key(_ handle: Data) throws -> PrivateKey {
        guard let key = snapshot.sessionKeys[handle] else { throw Malformed("no such key") }
        return key
    }

    func publicKey(of handle: Data) throws -> Data { Data(try key(handle).p256!.point) }
    func sign(_ message: Data, with handle: Data) throws -> Data {
        Data(try ECDSASignature.raw(fromDER: key(handle).sign(Bytes(message))))
    }
    func sha256(_ message: Data) -> Data { Data(Bytes(message).sha256) }

    func read(_ name: String) -> Data? { snapshot.stored[name] }
    func write(_ value: Data?, to name: String) { with { $0.stored[name] = value } }

    func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse) {
        try await eventually("the network") { !self.snapshot.isNetworkStalled }
        let path = request.url?.path ?? ""
        with { $0.calls.append(path) }
        let result = try await network.send(request)
        guard snapshot.losesReply == path else { return result }
        with { $0.losesReply = nil }
        throw URLError(.networkConnectionLost)
    }

    var elapsed: TimeInterval { snapshot.elapsed }
    var date: Date { launchedAt + snapshot.elapsed + snapshot.clockError }

    func sleep(_ seconds: TimeInterval) async throws {
        with { $0.elapsed += seconds }
        with { $0.sleeps.append(seconds) }
        if snapshot.sleepsForReal { try await Task.sleep(for: .seconds(1)) }
    }
}
