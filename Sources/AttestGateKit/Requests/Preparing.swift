/// Making the headers for one attempt at a request, for any HTTP stack.
extension AttestGate {
    /// The headers for one attempt: credentials, or else `X-Attest-Unavailable`, or none for an origin that is not
    /// configured. Throws only if the request must not or cannot usefully go unsigned, or its file cannot be read.
    public nonisolated func prepare(_ request: AttestGateRequest, after resend: AttestGateResend? = nil) async throws
        -> AttestGatePreparedRequest
    {
        try await prepare(request, after: resend, keepingOrder: false)
    }

    /// With `keepingOrder`, a result that has an assertion holds the lock on them.
    @concurrent nonisolated func prepare(
        _ request: AttestGateRequest, after resend: AttestGateResend?, keepingOrder: Bool
    ) async throws -> AttestGatePreparedRequest {
        var prepared = AttestGatePreparedRequest(request: request, history: resend ?? AttestGateResend())
        guard configuration.covers(request.url), !request.isForCacheOnly else { return prepared }
        let startedAt = platform.time.elapsed
        let signing = try RequestSigning(self, request, prepared.history, keepsOrder: keepingOrder)
        do { try await signing.sign(&prepared) } catch {
            prepared.failure = try signing.wait.tolerate(error)
            prepared.session = nil
            prepared.headers = [:]
        }
        prepared.headers["X-Attest-Unavailable"] = prepared.failure?.reason
        let duration = platform.time.elapsed - startedAt
        prepared.history.waited += duration
        configuration.onEvent?(
            AttestGateEvent(
                kind: prepared.failure == nil ? .requestSigned : .requestUnsigned, detail: prepared.failure?.reason,
                duration: duration))
        return prepared
    }

    /// Waits as `prepare` would, and throws what it would, but signs nothing.
    nonisolated func waitForToken(before request: AttestGateRequest) async throws {
        guard configuration.covers(request.url), !request.isForCacheOnly else { return }
        let wait = Wait(self, request, AttestGateResend())
        do { _ = try await wait.session() } catch { _ = try wait.tolerate(error) }
    }
}

/// How long one attempt may wait, and whether it may then go without what it waited for.
struct Wait: Sendable {
    let mustSign: Bool
    private let gate: AttestGate
    private let deadline: TimeInterval

    init(_ gate: AttestGate, _ request: AttestGateRequest, _ history: AttestGateResend) {
        let configuration = gate.configuration
        self.gate = gate
        mustSign = history.mustSign || configuration.requiresToken
        var limit = configuration.timeout - history.waited
        if !mustSign {
            let neverWaits = configuration.pathsThatNeverWait.contains { request.url.encodedPath.hasPrefix($0) }
            limit = neverWaits ? 0 : min(limit, configuration.tokenWait)
        }
        deadline = gate.platform.time.elapsed + limit
    }

    var secondsLeft: TimeInterval { deadline - gate.platform.time.elapsed }

    func session() async throws -> Session { try await gate.session(within: secondsLeft, waitsForRetries: mustSign) }

    /// The failure, if the request may go in spite of it. Otherwise throws the app's error.
    func tolerate(_ error: any Error) throws -> Failure {
        if mustSign || error is CancellationError { throw gate.configuration.publicError(error) }
        return Failure(error)
    }
}
