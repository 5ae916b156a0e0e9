/// What lets requests be signed.
struct Session: Sendable {
    let attestKeyID: String?
    /// Nil when every request is signed with App Attest.
    let token: (text: String, signer: Signer)?
    let tier: String?
    let renewAt: TimeInterval
    let expiresAt: TimeInterval
    let id: UUID = UUID()
}

/// What is kept between launches. Tokens are not, so processes that share it have nothing to race for.
struct StoredInstall: Codable {
    var attestKeyID: String?
    var sessionKey: Data?
    /// Set before the enrolment is sent, since it may succeed without our hearing of it.
    var installID: String?
}

/// One attempt to get a session: renewing if there is an install, enrolling if not, and recovering on the way.
struct Enroller: Sendable {
    private static let steps: Int = 6

    let configuration: Configuration
    let platform: Platform
    let user: String?
    let assertions: AsyncMutex
    let report: @Sendable (State) async -> Void

    private var slot: String {
        "install."
            + platform.keys.sha256("\(configuration.gateway) \(configuration.credential != nil) \(user ?? "")".data)
            .base64URL
    }

    func forget() throws { if !configuration.isExtension { try platform.storage.write(nil, to: slot) } }

    private func load() throws -> StoredInstall {
        try platform.storage.read(slot).flatMap { try? JSONDecoder().decode(StoredInstall.self, from: $0) }
            ?? StoredInstall()
    }

    private func save(_ install: StoredInstall) throws {
        try Task.checkCancellation()
        try platform.storage.write(JSONEncoder().encode(install), to: slot)
    }

    func obtainSession(withEvidence: Bool) async throws -> Session {
        var withEvidence = withEvidence
        var failure: any Error = AttestGateError.timedOut
        for step in 0..<Self.steps {
            try Task.checkCancellation()
            let install = try load()
            guard install.installID != nil || !configuration.isExtension else { throw AttestGateError.needsApp }
            await report(install.installID == nil ? .enrolling : .renewing)
            do {
                return install.installID == nil
                    ? try await enroll(install) : try await renew(install, withEvidence: withEvidence)
            } catch {
                failure = error
                switch try remedy(for: error, hadEvidence: withEvidence, wasRenewal: install.installID != nil) {
                case .assert: withEvidence = true
                case .startOver:
                    guard !configuration.isExtension else { throw AttestGateError.needsApp }
                    try forget()
                    withEvidence = false
                case .wait where step < Self.steps - 1:
                    try await pause(backOff(failures: step, retryAfter: (error as? Refusal)?.retryAfter))
                case .wait: break
                }
            }
        }
        throw failure
    }

    private enum Remedy { case assert, startOver, wait }

    /// Throws when nothing will help.
    private func remedy(for error: any Error, hadEvidence: Bool, wasRenewal: Bool) throws -> Remedy {
        switch error {
        case let refusal as Refusal:
            // The gateway may hold a newer session key than we do, if its answer to a change of key was lost.
            if wasRenewal, !hadEvidence, refusal.action == "reattest" || refusal.code == "proof_invalid" {
                return .assert
            }
            if refusal.action == "enroll" { return .startOver }
            if refusal.action.hasPrefix("retry") { return .wait }
            if !wasRenewal { try forget() }
        case is Signer.DeadKey:
            return wasRenewal && !hadEvidence && configuration.credential == nil ? .assert : .startOver
        case AppAttestError.serverUnavailable, is URLError: return .wait
        // A dead key shows as any of three errors. From an attestation, another turn would only make another key.
        case let failure as AppAttestError where failure != .featureUnsupported:
            if wasRenewal { return .startOver }
            try forget()
        default: break
        }
        throw error
    }

    private func pause(_ seconds: TimeInterval) async throws {
        await report(.waiting(seconds: seconds))
        try await platform.time.sleep(seconds)
    }

    // MARK: Enrolling

    private func enroll(_ stored: StoredInstall) async throws -> Session {
        var install = stored
        guard configuration.credential != nil || platform.appAttest.isSupported else {
            throw AppAttestError.featureUnsupported
        }
        guard configuration.scheme == .session else { return try await enrollForSigning(&install) }
        // The challenge comes first, so that a paced gateway costs no key.
        let challenge = try await challenge(for: "enroll")
        let handle = try install.sessionKey ?? platform.keys.makeKey()
        let signer = try Signer(handle, keys: platform.keys)
        install.sessionKey = handle
        var body = ["platform": "debug", "credential": configuration.credential ?? ""]
        if configuration.credential == nil {
            let attestation = try await attest(&install, over: "enroll.\(challenge).\(signer.thumbprint)")
            body = ["platform": "apple", "attestation": attestation]
        }
        install.installID = install.attestKeyID ?? signer.thumbprint
        try save(install)
        return try await session(from: "enroll", body, challenge: challenge, signer: signer, install)
    }

    private func enrollForSigning(_ install: inout StoredInstall) async throws -> Session {
        let opening = try await post("apple/attest-init", [:])
        let attestation = try await attest(&install, over: opening["nonce"] as? String ?? "")
        install.installID = install.attestKeyID
        try save(install)
        _ = try await post(
            "apple/attest", ["sessionId": opening["sessionId"] as? String ?? "", "attestation": attestation])
        return try await renew(install, withEvidence: false)
    }

    /// While Apple is unavailable it asks for the same key and the same hash again.
    private func attest(_ install: inout StoredInstall, over binding: String) async throws -> String {
        if install.attestKeyID == nil {
            try countNewKey()
            install.attestKeyID = try await askApple { try await $0.generateKey() }
            try save(install)
        }
        let keyID = install.attestKeyID ?? ""
        let hash = platform.keys.sha256(binding.data)
        var failures = 0
        while true {
            do {
                return try await askApple { try await $0.attestKey(keyID, clientDataHash: hash) }
                    .base64EncodedString()
            } catch AppAttestError.serverUnavailable where failures < 2 {
                failures += 1
                try await pause(backOff(failures: failures + 1))
            }
        }
    }

    /// Each key raises the device's fraud metric for 30 days.
    private func countNewKey() throws {
        let now = platform.time.date.timeIntervalSince1970
        let made =
            try platform.storage.read("new-keys").flatMap { try? JSONDecoder().decode([TimeInterval].self, from: $0) }
            ?? []
        let recent = made.filter { abs(now - $0) < 86400 }
        guard recent.count < configuration.newKeysPerDay else { throw AttestGateError.unavailable(reason: "key_limit") }
        try platform.storage.write(JSONEncoder().encode(recent + [now]), to: "new-keys")
    }

    // MARK: Renewing

    private func renew(_ stored: StoredInstall, withEvidence: Bool) async throws -> Session {
        guard configuration.scheme == .session else {
            guard !configuration.isExtension else { throw AttestGateError.needsApp }
            return Session(
                attestKeyID: stored.attestKeyID, token: nil, tier: nil, renewAt: .infinity, expiresAt: .infinity)
        }
        var install = stored
        var body = ["install_id": stored.installID ?? ""]
        guard withEvidence, let keyID = install.attestKeyID else {
            let signer = try Signer(install.sessionKey ?? Data(), keys: platform.keys)
            return try await session(
                from: "session", body, challenge: challenge(for: "session"), signer: signer, install)
        }
        guard !configuration.isExtension else { throw AttestGateError.needsApp }
        // An assertion can vouch for a new session key, which costs nothing at Apple.
        if (try? platform.keys.sign(Data(), with: install.sessionKey ?? Data())) == nil {
            install.sessionKey = try platform.keys.makeKey()
            try save(install)
        }
        let signer = try Signer(install.sessionKey ?? Data(), keys: platform.keys)
        let challenge = try await challenge(for: "session")
        return try await assertions.withLock(within: configuration.timeout) {
            body["assertion"] = try await assertion(by: keyID, over: "session.\(challenge).\(signer.thumbprint)".data)
            return try await session(from: "session", body, challenge: challenge, signer: signer, install)
        }
    }

    func assertion(by keyID: String, over binding: Data) async throws -> String {
        let hash = platform.keys.sha256(binding)
        return try await askApple { try await $0.generateAssertion(keyID, clientDataHash: hash) }.base64EncodedString()
    }

    /// Apple's calls cannot be cancelled, so one that never answers is left behind after a minute.
    private func askApple<Value: Sendable>(_ call: @escaping @Sendable (any AppAttesting) async throws -> Value)
        async throws -> Value
    {
        let service = platform.appAttest
        let (answers, sink) = AsyncThrowingStream.makeStream(of: Value.self)
        Task { do { sink.yield(try await call(service)) } catch { sink.finish(throwing: error) } }
        let timer = Task {
            try await Task.sleep(for: .seconds(60))
            sink.finish(throwing: AttestGateError.timedOut)
        }
        defer { timer.cancel() }
        for try await answer in answers { return answer }
        throw CancellationError()
    }

    // MARK: Talking to the gateway

    func challenge(for purpose: String) async throws -> String {
        try await post("attest/v1/challenge", ["purpose": purpose])["challenge"] as? String ?? ""
    }

    private func session(
        from endpoint: String, _ body: [String: String], challenge: String, signer: Signer, _ install: StoredInstall
    ) async throws -> Session {
        let asked = platform.time.elapsed
        let answer = try await post("attest/v1/" + endpoint, body) {
            $0.adding(["X-Attest-DPoP": try signer.proof(for: $0, claims: ["nonce": challenge], at: platform.time.date)]
            )
        }
        guard let token = answer["access_token"] as? String, let seconds = answer["expires_in"] as? Int else {
            throw URLError(.badServerResponse)
        }
        let life = TimeInterval(seconds)
        return Session(
            attestKeyID: install.attestKeyID, token: (token, signer), tier: answer["tier"] as? String,
            renewAt: asked + life * .random(in: 0.7...0.85), expiresAt: asked + life * 0.97)
    }

    /// Anything but an answer or a refusal, such as a captive portal's page, counts as a network failure.
    private func post(_ path: String, _ body: [String: String], sign: (URLRequest) throws -> URLRequest = { $0 })
        async throws -> [String: Any]
    {
        let (data, response) = try await platform.http.send(sign(configuration.post(path, body)))
        if let refusal = Refusal(data, response) { throw refusal }
        guard response.statusCode == 200, case let answer = data.jsonObject, !answer.isEmpty else {
            throw URLError(.badServerResponse)
        }
        return answer
    }
}

extension Configuration {
    func post(_ path: String, _ body: [String: Any]) throws -> URLRequest {
        var request = URLRequest(url: gateway.appendingPathComponent(path), timeoutInterval: 20)
        request.httpMethod = "POST"
        request.httpBody = try Data(json: body)
        return request.adding(["Content-Type": "application/json"])
    }
}

extension AttestGateError {
    init(_ error: any Error) {
        switch error {
        case let known as AttestGateError: self = known
        case let refusal as Refusal: self = refusal.action == "step_up" ? .stepUpRequired(refusal) : .refused(refusal)
        case let failure as AppAttestError:
            self = .unavailable(
                reason: failure == .featureUnsupported ? "unsupported" : "devicecheck_\(failure.rawValue)")
        default: self = .failed("\(error)")
        }
    }
}
