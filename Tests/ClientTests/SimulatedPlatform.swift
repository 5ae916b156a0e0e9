import AttestGateKit
import TestSupport

/// A working iPhone for the client to run on. Sleeping only moves its clock.
final class SimulatedPlatform: AppAttesting, AttestGateKeys, AttestGateStorage, AttestGateClock, @unchecked Sendable {
    private struct Inside {
        var attestKeys: [String: SimulatedIPhone] = [:]
        var sessionKeys: [Data: PrivateKey] = [:]
        var stored: [String: Data] = [:]
        var elapsed: TimeInterval = 0
    }

    private let launchedAt = Date()
    private let lock = NSLock()
    private var inside = Inside()

    @discardableResult private func with<Value>(_ body: (inout Inside) throws -> Value) rethrows -> Value {
        try lock.withLock { try body(&inside) }
    }

    private var snapshot: Inside { with { $0 } }

    var platform: AttestGatePlatform {
        let network = AttestGateURLSessionTransport(configuration: .ephemeral)
        return AttestGatePlatform(appAttest: self, keys: self, storage: self, http: network, time: self)
    }

    var isSupported: Bool { true }

    func generateKey() async throws -> String {
        try with { inside in
            let phone = try SimulatedIPhone(simulation)
            inside.attestKeys[phone.keyID.base64] = phone
            return phone.keyID.base64
        }
    }

    func attestKey(_ keyID: String, clientDataHash: Data) async throws -> Data {
        try with { inside in
            guard let phone = inside.attestKeys[keyID] else { throw AppAttestError.invalidKey }
            return Data(try phone.attest(clientDataHash: Bytes(clientDataHash)))
        }
    }

    func generateAssertion(_ keyID: String, clientDataHash: Data) async throws -> Data {
        try with { inside in
            guard let phone = inside.attestKeys[keyID] else { throw AppAttestError.invalidKey }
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

    var elapsed: TimeInterval { snapshot.elapsed }
    var date: Date { launchedAt + snapshot.elapsed }

    func sleep(_ seconds: TimeInterval) async throws { with { $0.elapsed += seconds } }
}
