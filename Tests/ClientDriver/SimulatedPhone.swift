import AttestGateKit
import Primitives
import Simulator

/// An iPhone whose every call is logged, and fails as the scenario says. Sleeping only moves its clock.
final class SimulatedPhone: AppAttesting, AttestGateKeys, AttestGateStorage, AttestGateClock, @unchecked Sendable {
    struct Fault {
        let error: String
        var times: Int
    }

    struct Inside {
        var kind = "usual"
        var attestKeys: [String: SimulatedIPhone] = [:]
        var attested: Set<String> = []
        var sessionKeys: [Data: PrivateKey] = [:]
        var softwareKeys: [Data: PrivateKey] = [:]
        var stored: [String: Data] = [:]
        var faults: [String: Fault] = [:]
        var skipped: TimeInterval = 0
        var clockError: TimeInterval = 0
        var calls: [String] = []
        var callsOnMain: [String] = []
        var events: [String] = []
    }

    static let mainQueueKey = DispatchSpecificKey<Bool>()

    private let simulation: Simulation
    private let system = AttestGateSystemClock()
    private let lock = NSLock()
    private var inside = Inside()

    init(_ simulation: Simulation) { self.simulation = simulation }

    @discardableResult func with<Value>(_ body: (inout Inside) throws -> Value) rethrows -> Value {
        try lock.withLock { try body(&inside) }
    }

    /// Logs the call, and gives the error that it is to have.
    @discardableResult func note(_ call: String) -> String? {
        let isOnMain = DispatchQueue.getSpecific(key: Self.mainQueueKey) == true
        return with { inside in
            inside.calls.append(call)
            if isOnMain { inside.callsOnMain.append(call) }
            guard let fault = inside.faults[call], fault.times > 0 else { return nil }
            inside.faults[call]?.times -= 1
            return fault.error
        }
    }

    /// The same, but a call that is to stall waits until its fault is healed.
    func enter(_ call: String) async throws -> String? {
        let error = note(call)
        guard error == "stall" else { return error }
        while with({ $0.faults[call] != nil }) { try await Task.sleep(for: .milliseconds(5)) }
        return nil
    }

    private func askApple(_ call: String) async throws {
        guard let error = try await enter(call) else { return }
        throw error == "outage" ? AppAttestError.serverUnavailable : AppAttestError.unknownSystemFailure
    }

    private func useDevice(_ call: String) throws { if let error = note(call) { throw Malformed(error) } }

    var isSupported: Bool { with { $0.kind != "unsupported" } }

    func generateKey() async throws -> String {
        try await askApple("key")
        return try with { inside in
            let phone = try SimulatedIPhone(simulation)
            phone.category = inside.kind == "weak" ? 3 : 4
            if inside.kind == "untrusted" { phone.defect = .untrustedRoot }
            // As before iOS 27, so that the app's own word on its version counts.
            phone.bundleVersion = nil
            inside.attestKeys[phone.keyID.base64] = phone
            return phone.keyID.base64
        }
    }

    func attestKey(_ keyID: String, clientDataHash: Data) async throws -> Data {
        try await askApple("attest")
        return try with { inside in
            guard let phone = inside.attestKeys[keyID], inside.attested.insert(keyID).inserted else {
                throw AppAttestError.invalidKey
            }
            return Data(try phone.attest(clientDataHash: Bytes(clientDataHash)))
        }
    }

    func generateAssertion(_ keyID: String, clientDataHash: Data) async throws -> Data {
        try await askApple("evidence")
        return try with { inside in
            guard let phone = inside.attestKeys[keyID] else { throw AppAttestError.invalidKey }
            return Data(try phone.assert(clientDataHash: Bytes(clientDataHash)))
        }
    }

    func deviceToken() async throws -> Data? {
        try await askApple("device_token")
        return Data("simulated".utf8)
    }

    func makeKey() throws -> Data {
        try useDevice("session_key")
        guard with({ $0.kind != "broken" }) else { throw Malformed("broken") }
        let handle = Data(Bytes.random(8))
        try with { $0.sessionKeys[handle] = try PrivateKey(generating: .p256) }
        return handle
    }

    private func key(_ handle: Data) throws -> PrivateKey {
        guard let key = with({ $0.kind == "broken" ? nil : $0.sessionKeys[handle] }) else {
            throw Malformed("no such key")
        }
        return key
    }

    func publicKey(of handle: Data) throws -> Data { Data(try key(handle).p256!.point) }

    func sign(_ message: Data, with handle: Data) throws -> Data {
        try useDevice("sign")
        return Data(try ECDSASignature.raw(fromDER: key(handle).sign(Bytes(message))))
    }

    func sha256(_ message: Data) -> Data { Data(Bytes(message).sha256) }

    func read(_ name: String) throws -> Data? {
        try useDevice("read")
        return with { $0.stored[name] }
    }

    func write(_ value: Data?, to name: String) throws {
        try useDevice("write")
        with { $0.stored[name] = value }
    }

    var elapsed: TimeInterval { system.elapsed + with { $0.skipped } }
    var date: Date { Date() + with { $0.skipped + $0.clockError } }

    func sleep(_ seconds: TimeInterval) async throws {
        with { $0.skipped += seconds }
        try await Task.sleep(for: .milliseconds(1))
    }
}

/// Keys that work whatever becomes of the Secure Enclave.
struct SimulatedSoftwareKeys: AttestGateKeys {
    let phone: SimulatedPhone

    func makeKey() throws -> Data {
        let handle = Data(Bytes.random(8))
        try phone.with { $0.softwareKeys[handle] = try PrivateKey(generating: .p256) }
        return handle
    }

    private func key(_ handle: Data) -> PrivateKey { phone.with { $0.softwareKeys[handle]! } }

    func publicKey(of handle: Data) -> Data { Data(key(handle).p256!.point) }
    func sign(_ message: Data, with handle: Data) throws -> Data {
        Data(try ECDSASignature.raw(fromDER: key(handle).sign(Bytes(message))))
    }
    func sha256(_ message: Data) -> Data { phone.sha256(message) }
}

/// The real network through the app's own session, with the phone's faults in front of it.
struct FaultyNetwork: AttestGateTransport {
    private static let shared: URLSession = makeSession(authorization: nil)

    let phone: SimulatedPhone
    let session: URLSession
    private let real: AttestGateURLSessionTransport

    var defaultAuthorization: String? { real.defaultAuthorization }

    init(phone: SimulatedPhone, authorization: String? = nil) {
        self.phone = phone
        session = authorization.map(Self.makeSession) ?? Self.shared
        real = AttestGateURLSessionTransport(session: session)
    }

    private static func makeSession(authorization: String?) -> URLSession {
        let configuration = URLSessionConfiguration.ephemeral
        configuration.httpAdditionalHeaders = ["X-App-Client": "own"]
        configuration.httpAdditionalHeaders?["authorization"] = authorization
        configuration.httpMaximumConnectionsPerHost = 32
        return URLSession(configuration: configuration)
    }

    func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse) {
        try await disturbing(request) { try await real.send(request) }
    }

    func upload(_ request: URLRequest, fromFile file: URL) async throws -> (Data, HTTPURLResponse) {
        try await disturbing(request) { try await real.upload(request, fromFile: file) }
    }

    private func disturbing(_ request: URLRequest, _ send: () async throws -> (Data, HTTPURLResponse)) async throws -> (
        Data, HTTPURLResponse
    ) {
        let url = request.url!
        if let proof = request.value(forHTTPHeaderField: "X-Attest-DPoP") {
            phone.with { $0.events.append("proof:\(url.path):\(proof)") }
        }
        switch try await phone.enter(url.path) {
        case nil: return try await send()
        case "offline": throw URLError(.notConnectedToInternet)
        case "lost":
            _ = try await send()
            throw URLError(.networkConnectionLost)
        case let status?:
            return (Data(), HTTPURLResponse(url: url, statusCode: Int(status)!, httpVersion: nil, headerFields: nil)!)
        }
    }
}
