import AttestGateKit

/// The steps of "The first device" in docs/clients.md.
enum Check: String, CaseIterable {
    case enrol = "1. Enrol and send a request"
    case identify = "2. Show the install's ID"
    case relaunch = "3. Relaunch, then tap"
    case attested = "4. Send an attested request"
    case locked = "5. Tap, then lock the phone for 25 seconds"
    case deleted = "6. Delete the install, then tap"
    case reinstalled = "7. Reinstall the app, then tap"
    case offline = "8. Relaunch in flight mode, then tap"
}

/// Reports what the phone saw. An observed route answers any request, so the gateway's log has the verdict.
@MainActor final class Checks {
    private let request: URLRequest
    private let configuration: AttestGateConfiguration
    private let isLocked: @MainActor () -> Bool
    private let transport: RecordingTransport = RecordingTransport()
    private lazy var gate: AttestGate = AttestGate.start(configuration, transport: transport)

    init?(address: String, isLocked: @escaping @MainActor () -> Bool) {
        guard let url = URL(string: address.trimmingCharacters(in: .whitespaces)), url.scheme == "https",
            let origin = URL(string: "/", relativeTo: url)
        else { return nil }
        var configuration = AttestGateConfiguration(gatewayURL: origin.absoluteURL)
        // A request that cannot be signed must fail its check.
        configuration.requiresToken = true
        self.configuration = configuration
        self.isLocked = isLocked
        request = URLRequest(url: url, cachePolicy: .reloadIgnoringLocalCacheData)
    }

    func run(_ check: Check) async -> String {
        do {
            switch check {
            case .enrol, .relaunch, .reinstalled:
                return "\(try await send(through: gate)) Calls in this launch: \(await transport.endpoints)."
            case .identify:
                return await gate.installID.map { "attestgate installs show \($0)" } ?? "Failed: no install."
            case .attested: return try await send(through: gate, attested: true) + " The install's counter should rise."
            case .locked: return try await sendWhileLocked()
            case .deleted: return try await sendAfterDeletion()
            case .offline: return try await sendOffline()
            }
        } catch { return "Failed: \(error)" }
    }

    private func send(through gate: AttestGate, attested: Bool = false) async throws -> String {
        let status = try await gate.data(for: request, attested: attested).1.statusCode
        return "Signed, and answered with \(status). The client is \(await gate.state)."
    }

    private func sendWhileLocked() async throws -> String {
        try await Task.sleep(nanoseconds: 20_000_000_000)
        guard isLocked() else { return "Not checked: the phone was not locked with a passcode." }
        // A new client has to read the Keychain.
        return try await send(through: AttestGate.start(configuration, transport: transport))
    }

    private func sendAfterDeletion() async throws -> String {
        guard let before = await gate.installID else { return "Not checked: there was no install." }
        let answer = try await send(through: gate)
        guard let after = await gate.installID, after != before else {
            return "The install is the same. An observed route shows a deletion only at the next renewal."
        }
        return "Enrolled again as \(after). \(answer)"
    }

    private func sendOffline() async throws -> String {
        let start = Date()
        do { return "Not checked: the phone is online. \(try await send(through: gate))" } catch let error as URLError {
            let verdict = error.code == .notConnectedToInternet ? "The usual offline error" : "Failed: \(error.code)"
            return "\(verdict), after \(Int(Date().timeIntervalSince(start) * 1000)) ms."
        }
    }
}

/// Notes which of the gateway's own endpoints are called.
private actor RecordingTransport: AttestGateTransport {
    private let network: AttestGateURLSessionTransport = AttestGateURLSessionTransport()
    private(set) var endpoints: [String] = []

    func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse) {
        if let url = request.url, url.path.hasPrefix("/attest/v1/") { endpoints.append(url.lastPathComponent) }
        return try await network.send(request)
    }
}
