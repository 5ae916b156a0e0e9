import AttestGateKit

import struct TestSupport.Seeded

/// What outlasts a launch: the device, its gateway, and the faults of both.
final class FaultyPhone: @unchecked Sendable {
    enum Fault: CaseIterable {
        case enclaveFails, appAttestFails, appleDown, appleHangs, readFails, writeFails
        case offline, replyLost, networkHangs, portal, enrolmentFails, storeDown, paced, paused, apiDown
        case keysLost, storageDamaged, epochChanged, installDeleted, clockJumped
    }

    let gateway = ModelGateway()
    var random: Seeded
    var hasAppAttest = true
    var sessionKeys: Set<Data> = []
    /// Whether each has been attested.
    var attestKeys: [String: Bool] = [:]
    var stored: [String: Data] = [:]
    var clockError: TimeInterval = 0
    var faults: Set<Fault> = []
    var faultsEnd: TimeInterval = 0
    var likelihood = 1.0
    var retryAfterEnd: TimeInterval = 0
    var injected: [Fault] = []
    var violation: (any Error)?
    /// Paths of the app's requests that were handed to the network, with the time; and those that a fault then hit.
    var firstSent: [String: TimeInterval] = [:]
    var disturbed: Set<String> = []

    private var time: SimulatedTime { .shared }

    init(seed: UInt64) { random = Seeded(seed) }

    func any<Item>(_ items: [Item]) -> Item { items.randomElement(using: &random)! }
    func number(_ range: ClosedRange<Double>) -> Double { .random(in: range, using: &random) }

    func has(_ fault: Fault) -> Bool {
        guard faults.contains(fault), time.now < faultsEnd, number(0...1) < likelihood else { return false }
        injected.append(fault)
        return true
    }

    /// Faults that happen at one moment, between the app's requests.
    func strike() {
        if has(.keysLost) {
            if any([true, false]) { sessionKeys = [] }
            if any([true, false]) { attestKeys = [:] }
        }
        if has(.storageDamaged), !stored.isEmpty { stored[any(stored.keys.sorted())] = Data("damaged".utf8) }
        if has(.epochChanged) { gateway.changeEpoch() }
        if has(.installDeleted) { gateway.forgetInstalls() }
        if has(.clockJumped) { clockError += any([60, 86400, 1e8]) * any([-1, 1]) }
    }

    func answer(_ request: URLRequest) async throws -> ModelGateway.Reply {
        let path = request.url!.path
        let isOwn = path.hasPrefix("/attest/v1")
        func hit(_ fault: Fault) -> Bool {
            guard has(fault) else { return false }
            disturbed.insert(path)
            return true
        }
        func later(_ code: String, _ action: String, _ seconds: Double) -> ModelGateway.Reply {
            retryAfterEnd = max(retryAfterEnd, time.now + seconds.rounded(.down))
            return .refusal(code, action, retryAfter: Int(seconds))
        }
        if firstSent[path] == nil { firstSent[path] = time.now }
        if hit(.offline) { throw URLError(.notConnectedToInternet) }
        try await time.sleep(number(0.02...0.2))
        if hit(.networkHangs) {
            try await time.sleep(isOwn ? 1e6 : 10)
            throw URLError(.timedOut)
        }
        if isOwn, hit(.portal) { return .init(status: any([200, 404]), body: "<html>") }
        if path.hasSuffix("enroll"), hit(.enrolmentFails) { return .init(status: 502) }
        if !path.hasPrefix("/observed"), hit(.storeDown) { return later("store_unavailable", "retry", 1) }
        if path.hasSuffix("challenge"), hit(.paced) { return later("rate_limited", "retry", number(1...90)) }
        if path.hasSuffix("challenge"), hit(.paused) { return later("attestation_paused", "pause", number(30...300)) }
        let reply: ModelGateway.Reply
        do { reply = try gateway.answer(request, path: path) } catch {
            violation = error
            throw error
        }
        if hit(.replyLost) { throw URLError(.networkConnectionLost) }
        return !isOwn && reply.status == 200 && hit(.apiDown) ? .refusal("upstream_timeout", "retry_if_safe") : reply
    }
}

/// The phone as one launch sees it. Once that is killed, nothing that it does has any effect.
final class FaultyProcess: AppAttesting, AttestGateKeys, AttestGateStorage, AttestGateTransport, AttestGateClock,
    @unchecked Sendable
{
    private struct Broken: Error {}

    private let phone: FaultyPhone
    var isKilled = false

    init(_ phone: FaultyPhone) { self.phone = phone }

    private func fail(on fault: FaultyPhone.Fault) throws { if isKilled || phone.has(fault) { throw Broken() } }

    private func askApple() async throws {
        try await sleep(phone.has(.appleHangs) ? 1e6 : phone.number(0.02...1))
        if phone.has(.appleDown) { throw AppAttestError.serverUnavailable }
        if phone.has(.appAttestFails) {
            throw phone.any([AppAttestError.unknownSystemFailure, AppAttestError.invalidKey, Broken()] as [any Error])
        }
        if isKilled { throw Broken() }
    }

    var isSupported: Bool { phone.hasAppAttest }

    func generateKey() async throws -> String {
        try await askApple()
        let id = String(phone.random.next())
        phone.attestKeys[id] = false
        return id
    }

    func attestKey(_ keyID: String, clientDataHash: Data) async throws -> Data {
        try await askApple()
        guard phone.attestKeys[keyID] == false else { throw AppAttestError.invalidKey }
        phone.attestKeys[keyID] = true
        return Data("\(keyID) ".utf8) + clientDataHash
    }

    func generateAssertion(_ keyID: String, clientDataHash: Data) async throws -> Data {
        try await askApple()
        guard phone.attestKeys[keyID] == true else { throw AppAttestError.invalidKey }
        return Data("\(keyID) ".utf8) + clientDataHash
    }

    func makeKey() throws -> Data {
        try fail(on: .enclaveFails)
        return phone.sessionKeys.insert(
            Data("\(phone.random.next())\(String(repeating: ".", count: 32))".utf8.prefix(32))
        ).memberAfterInsert
    }

    func publicKey(of handle: Data) throws -> Data { try Data([4]) + sign(handle, with: handle) + handle }

    func sign(_ message: Data, with handle: Data) throws -> Data {
        try fail(on: .enclaveFails)
        guard phone.sessionKeys.contains(handle) else { throw Broken() }
        return handle
    }

    func sha256(_ message: Data) -> Data { modelDigest(message) }

    func read(_ name: String) throws -> Data? {
        try fail(on: .readFails)
        return phone.stored[name]
    }

    func write(_ value: Data?, to name: String) throws {
        try fail(on: .writeFails)
        phone.stored[name] = value
    }

    func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse) {
        if isKilled { throw Broken() }
        let reply = try await phone.answer(request)
        return (
            Data(reply.body.utf8),
            HTTPURLResponse(url: request.url!, statusCode: reply.status, httpVersion: nil, headerFields: reply.headers)!
        )
    }

    var elapsed: TimeInterval { SimulatedTime.shared.now }
    var date: Date { Date(timeIntervalSince1970: 1.8e9 + elapsed + phone.clockError) }

    func sleep(_ seconds: TimeInterval) async throws { try await SimulatedTime.shared.sleep(seconds) }
    func waitOutLimit(_ seconds: TimeInterval) async throws { try await sleep(seconds) }
    func jitter(in range: ClosedRange<Double>) -> Double { phone.number(range) }
}

/// Keys that never fail.
struct SoundKeys: AttestGateKeys, @unchecked Sendable {
    let phone: FaultyPhone

    func makeKey() -> Data { Data("\(phone.random.next())\(String(repeating: "-", count: 32))".utf8.prefix(32)) }
    func publicKey(of handle: Data) -> Data { Data([4]) + handle + handle }
    func sign(_ message: Data, with handle: Data) -> Data { handle }
    func sha256(_ message: Data) -> Data { modelDigest(message) }
}
