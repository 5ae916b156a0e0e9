/// Signs one attempt at a request, and recovers from keys that fail on the way.
struct RequestSigning: Sendable {
    let wait: Wait
    private let gate: AttestGate
    private let request: AttestGateRequest
    private let wantsEvidence: Bool
    private let keepsOrder: Bool
    private let maySeal: Bool
    /// The protocol's `rh`; nil if the body is left out.
    private let hash: String?

    private var platform: AttestGatePlatform { gate.platform }

    init(_ gate: AttestGate, _ request: AttestGateRequest, _ history: AttestGateResend, keepsOrder: Bool) throws {
        let covered = "\(request.method)\n\(request.url.target)\n\(request.authorization ?? "")\n".data
        let limit = gate.configuration.maximumSignedBody
        switch request.body {
        case .data(let body) where body.count <= limit: hash = gate.platform.keys.sha256(covered + body).base64URL
        case .file(let file):
            hash = try file.fileSize <= limit ? gate.platform.keys.sha256(covered, thenFile: file).base64URL : nil
        case .requestHash(let given): hash = given
        case .data, .unsigned: hash = nil
        }
        self.gate = gate
        self.request = request
        self.keepsOrder = keepsOrder && gate.configuration.sendsAssertionsInOrder
        wantsEvidence = request.isAttested || history.needsEvidence
        // If a seal is refused, the request must be sent again with a signature.
        maySeal = history.maySeal && request.canBeResent && hash != nil && !wantsEvidence
        wait = Wait(gate, request, history)
    }

    func sign(_ prepared: inout AttestGatePreparedRequest) async throws {
        var session = try await wait.session()
        do { try await sign(&prepared, with: &session) } catch is Signer.DeadKey {
            await gate.discard(session, for: .evidence)
            session = try await wait.session()
            try await sign(&prepared, with: &session)
        }
    }

    private func sign(_ prepared: inout AttestGatePreparedRequest, with session: inout Session) async throws {
        var evidence: Evidence?
        prepared.failure = nil
        if session.token == nil || wantsEvidence && hash != nil {
            do { evidence = try await self.evidence(by: &session) } catch {
                let failure = Failure(error)
                if failure.isPause { await gate.pause(failure) }
                // The token and the proof are still worth sending: the route may need no more.
                let mayGo = !wait.mustSign || session.isUnattested
                guard session.token != nil, !failure.isPause, mayGo, !(error is CancellationError) else {
                    throw error
                }
                prepared.failure = failure
            }
        }
        let seal = maySeal && session.seal?.methods.contains(request.method) == true ? session.seal : nil
        do { prepared.headers = try headers(session, evidence, seal) } catch {
            if evidence != nil, keepsOrder { await gate.assertions.unlock() }
            throw error
        }
        prepared.session = session
        prepared.isBodySigned = hash != nil
        prepared.isSealed = seal != nil
        prepared.holdsLock = evidence != nil && keepsOrder
    }

    private func headers(_ session: Session, _ evidence: Evidence?, _ seal: Seal?) throws -> [String: String] {
        var headers = evidence?.headers ?? [:]
        guard let (token, signer) = session.token else { return headers }
        var claims = ["ath": platform.keys.sha256(token.data).base64URL]
        claims["rh"] = hash
        claims["nonce"] = evidence?.challenge
        headers["X-Attest-Token"] = token
        let now = platform.time.date
        headers["X-Attest-DPoP"] =
            try seal?.proof(method: request.method, url: request.url, claims: claims, at: now)
            ?? signer.proof(method: request.method, url: request.url, claims: claims, at: now)
        return headers
    }

    // MARK: Evidence

    private struct Evidence {
        let headers: [String: String]
        var challenge: String?
    }

    /// Replaces the App Attest key once at most, since more failing keys would only use up the daily limit.
    private func evidence(by session: inout Session) async throws -> Evidence {
        var hasReplaced = false
        var retries = 0
        while true {
            do { return try await orderedEvidence(by: session) } catch let error as AppAttestError
                where error.mayMeanDeadKey && !hasReplaced
            {
                hasReplaced = true
                session = try await gate.replacement(
                    for: session, within: wait.secondsLeft, waitsForRetries: wait.mustSign)
            } catch {
                let refusal = error as? AttestGateRefusal
                let isTransient = refusal?.asksForRetry ?? (error as? AppAttestError == .serverUnavailable)
                let seconds = platform.time.backOff(failures: retries, retryAfter: refusal?.retryAfter)
                guard isTransient, wait.mustSign, retries < 3, seconds < wait.secondsLeft else { throw error }
                retries += 1
                try await platform.time.sleep(seconds)
            }
        }
    }

    /// With `keepsOrder` the lock is still held when this returns.
    private func orderedEvidence(by session: Session) async throws -> Evidence {
        guard !session.isUnattested else { throw Failure.unavailable("unsupported") }
        guard wait.secondsLeft > 0 else { throw AttestGateError.timedOut }
        if keepsOrder { try await gate.assertions.lock(within: wait.secondsLeft, on: platform.time) }
        do {
            try Task.checkCancellation()
            return try await platform.time.withTimeout(wait.secondsLeft) {
                guard let signer = session.token?.signer else { return try await appAttestSignature(by: session) }
                return try await requestEvidence(by: session, thumbprint: signer.thumbprint)
            }
        } catch {
            if keepsOrder { await gate.assertions.unlock() }
            throw error
        }
    }

    private func requestEvidence(by session: Session, thumbprint: String) async throws -> Evidence {
        guard !gate.configuration.isExtension else { throw AttestGateError.needsApp }
        let api = GatewayAPI(configuration: gate.configuration, platform: platform, bucket: session.bucket)
        let challenge = try await api.challenge(for: "request")
        var evidence = gate.configuration.credential ?? ""
        if let keyID = session.install.attestKeyID {
            let binding = "request.\(challenge).\(thumbprint).\(hash ?? "")"
            evidence = try await platform.assertion(by: keyID, hash: platform.keys.sha256(binding.data))
        }
        return Evidence(headers: ["X-Attest-Evidence": evidence], challenge: challenge)
    }

    /// The scheme that signs every request with App Attest, which needs the body itself.
    private func appAttestSignature(by session: Session) async throws -> Evidence {
        let time = await (platform.time.date + gate.clockError).rfc3339
        let includesQuery = gate.configuration.scheme == .signEveryRequest(includingQuery: true)
        let covered = "\(request.method)|\(includesQuery ? request.url.target : request.url.encodedPath)|\(time)|".data
        let digest: Data
        switch request.body {
        case .data(let body): digest = platform.keys.sha256(covered + body)
        case .file(let file): digest = try platform.keys.sha256(covered, thenFile: file)
        case .requestHash, .unsigned:
            throw Failure(reason: "body", error: AttestGateError.failed("a streamed body cannot be signed"))
        }
        let keyID = session.install.attestKeyID ?? ""
        let signature = try await platform.assertion(by: keyID, hash: digest)
        return Evidence(headers: ["X-Key-ID": keyID, "X-Timestamp": time, "X-Signature": signature])
    }
}
