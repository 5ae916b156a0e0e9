// Every public name of the first release, but for those that need Apple's SDK. It must compile unchanged.
import AttestGateClient
import Store
import Transport

struct Device: AppAttesting, SessionKeys, InstallStorage, HTTPTransport, Timekeeper, RequestInterceptor {
    var isSupported: Bool { false }
    var elapsed: TimeInterval { SystemTime().elapsed }
    var date: Date { SystemTime().date }

    func generateKey() async throws -> String { throw AppAttestError.featureUnsupported }
    func attestKey(_ keyID: String, clientDataHash: Data) async throws -> Data { throw AppAttestError.invalidKey }
    func generateAssertion(_ keyID: String, clientDataHash: Data) async throws -> Data { clientDataHash }
    func makeKey() throws -> Data { Data() }
    func publicKey(of handle: Data) throws -> Data { handle }
    func sign(_ message: Data, with handle: Data) throws -> Data { message }
    func sha256(_ message: Data) -> Data { message }
    func read(_ name: String) throws -> Data? { nil }
    func write(_ value: Data?, to name: String) throws {}
    func sleep(_ seconds: TimeInterval) async throws { try await SystemTime().sleep(seconds) }
    func send(_ request: URLRequest) async throws -> (Data, HTTPURLResponse) {
        try await URLSessionTransport(configuration: .ephemeral).send(request)
    }
    func intercept(_ request: URLRequest, next: Next) async throws -> (Data, HTTPURLResponse) {
        try await next(request)
    }
}

extension Configuration {
    static func usual(_ url: URL) -> AttestGateClient.Configuration {
        var configuration = Configuration(gateway: url)
        configuration.gateway = url
        configuration.otherOrigins = [url]
        configuration.scheme = Configuration.Scheme.session
        configuration.scheme = .signEveryRequest(includingQuery: true)
        configuration.user = "user"
        configuration.isExtension = false
        configuration.sendsUnavailable = true
        configuration.timeout = 10
        configuration.newKeysPerDay = 3
        configuration.maximumSignedBody = 1024
        configuration.debugCredential = "credential"
        return configuration
    }
}

func use(_ url: URL, _ request: URLRequest, next: Next) async throws -> [[String: String]] {
    var platform = Platform(appAttest: Device(), keys: Device(), storage: Device())
    platform = Platform(
        appAttest: platform.appAttest, keys: platform.keys, storage: platform.storage, http: platform.http,
        time: platform.time)
    platform.http = URLSessionTransport()
    let gate: AttestGateClient.AttestGate = AttestGate(.usual(url), platform: platform)
    await gate.start()
    await gate.setUser(nil)
    try await gate.reset()
    try await gate.waitUntilReady()
    for await state in await gate.states() where await state != gate.state { print(describe(state)) }
    _ = try await gate.data(for: request)
    _ = try await gate.data(for: request, attested: true)
    _ = try await gate.send(request, through: next)
    _ = try await gate.send(request, attested: true, through: next)
    _ = try await GatingInterceptor(gate).intercept(request, next: next)
    _ = try await SigningInterceptor(gate).intercept(request, next: next)
    _ = gate.data(for:attested:)
    _ = gate.headers(for:reusable:)
    _ = gate.grant(for:bodySHA256:lifetime:uses:)
    return try await [gate.headers(for: request), gate.grant(for: request)]
}

// These switches have no default, so a new case would break them.
func describe(_ state: State) -> String {
    switch state {
    case .idle, .enrolling, .renewing: "\(state)"
    case .waiting(let seconds): "\(seconds)"
    case .ready(let tier): tier ?? ""
    case .failed(let error): describe(error)
    }
}

func describe(_ error: AttestGateError) -> String {
    switch error {
    case .stepUpRequired(let refusal), .refused(let refusal): describe(refusal)
    case .unavailable(let reason), .failed(let reason): reason
    case .needsApp, .timedOut: "\(error)"
    }
}

func describe(_ refusal: Refusal) -> String {
    "\(refusal.code) \(refusal.action) \(refusal.requestID ?? "") \(refusal.retryAfter ?? 0) \(refusal.mayHaveBeenCarriedOut)"
}

func describe(_ error: AppAttestError) -> Int {
    switch error {
    case .unknownSystemFailure, .featureUnsupported, .invalidInput, .invalidKey, .serverUnavailable: error.rawValue
    }
}
