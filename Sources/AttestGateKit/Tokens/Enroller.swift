/// One attempt to get a session: from storage, by renewing an install, or by enrolling, and recovering on the way.
struct Enroller: Sendable {
    /// What the steps so far have shown.
    struct Plan {
        var needsEvidence: Bool = false
        var offersEvidence: Bool = true
        var replacesInstall: Bool = false
        /// The gateway has just ended a pause.
        var wasPaused: Bool = false
        /// Whether the gateway takes an install without evidence. Nil until it has given a challenge to enrol.
        var isOffered: Bool?
    }

    private static let steps: Int = 6

    let configuration: AttestGateConfiguration
    let platform: AttestGatePlatform
    let store: InstallStore
    let assertions: AsyncMutex
    /// Whether to wait and try again after a transient fault. Later attempts do not, to spare a gateway that is down.
    var retries: Bool
    /// Told each state, and the failure behind a wait.
    let report: @Sendable (AttestGateState, Failure?) async -> Void

    /// `lastToken` is the one that this process last had. A stored token is used only if it differs.
    @concurrent func obtainSession(for need: Need, lastToken: String?) async throws -> Session {
        let pause = store.pauseLeft
        if let pause, pause > 0 { throw Failure.unavailable("paused", retryAfter: pause) }
        let api = GatewayAPI(configuration: configuration, platform: platform, bucket: try store.bucket())
        var plan = Plan(wasPaused: pause != nil)
        switch need {
        case .token: if let stored = try storedSession(otherThan: lastToken, api) { return stored }
        case .renewal: store.forgetToken()
        case .evidence: plan.needsEvidence = true
        case .betterTier: break
        case .enrolment(let id): if try store.load().install?.installID == id { try forgetInstall() }
        case .replacement(let id): plan.replacesInstall = try store.load().install?.installID == id
        }
        do {
            let session = try await bestSession(for: need, &plan, api)
            if pause != nil { store.endPause() }
            return session
        } catch let refusal as AttestGateRefusal where refusal.action == "pause" {
            store.recordPause(Failure(refusal).retryAfter ?? 0)
            throw refusal
        }
    }

    func attestedSession(_ plan: inout Plan, _ api: GatewayAPI) async throws -> Session {
        try await retrying {
            let record = try store.load()
            if let install = record.install, !plan.replacesInstall {
                await report(.renewing, nil)
                return try await renew(install, evidenceAt: record.evidenceAt, &plan, api)
            }
            guard !configuration.isExtension else { throw AttestGateError.needsApp }
            await report(.enrolling, nil)
            return try await enroll(record, &plan, api)
        }
    }

    func retrying<Value>(_ work: () async throws -> Value) async throws -> Value {
        // If the steps run out, a failure that caused a back-off is reported before one that was retried at once.
        var failure: (any Error)?
        for step in 0..<Self.steps {
            try Task.checkCancellation()
            do { return try await work() } catch let retry as RetryAtOnce {
                failure = failure ?? retry.cause
            } catch {
                guard step < Self.steps - 1, let seconds = wait(after: error, step: step) else { throw error }
                failure = error
                try await pause(seconds, after: error)
            }
        }
        throw failure ?? AttestGateError.timedOut
    }

    /// Nil when this attempt should end.
    private func wait(after error: any Error, step: Int) -> TimeInterval? {
        let failure = Failure(error)
        let isTransient =
            (error as? AttestGateRefusal)?.asksForRetry == true || error as? AppAttestError == .serverUnavailable
            || error is URLError && !failure.isOffline
        guard retries, isTransient, failure.retryAfter ?? 0 <= configuration.timeout else { return nil }
        return platform.time.backOff(failures: step, retryAfter: failure.retryAfter)
    }

    func pause(_ seconds: TimeInterval, after error: any Error) async throws {
        await report(.waiting(seconds: seconds), Failure(error))
        try await platform.time.sleep(seconds)
    }

    func forgetInstall() throws {
        guard !configuration.isExtension else { throw AttestGateError.needsApp }
        // That scheme cannot tell a failed enrolment from a deleted install, so only the key limit ends a loop.
        if configuration.scheme != .session { try store.recordKeyFailure() }
        store.forgetToken()
        try store.update { $0.install = nil }
    }

    // MARK: Sessions

    /// A token is of no use after an update, since the gateway must hear of the new version.
    private func storedSession(otherThan lastToken: String?, _ api: GatewayAPI) throws -> Session? {
        guard configuration.scheme == .session, let token = store.token, token.text != lastToken,
            token.appVersion == configuration.appVersion,
            case let age = platform.time.age(of: token.askedAt), age < token.life * 0.97
        else { return nil }
        let askedAt = platform.time.elapsed - age
        if let install = try store.load().install,
            let signer = try? Signer(install.sessionKey ?? Data(), keys: platform.keys),
            signer.thumbprint == token.keyThumbprint
        {
            return session(with: token, askedAt: askedAt, .attested(install), signer, api)
        }
        guard let install = try store.unattested(), let signer = try? install.signer(on: platform),
            signer.thumbprint == token.keyThumbprint
        else { return nil }
        return session(with: token, askedAt: askedAt, .unattested(install), signer, api)
    }

    /// Asks `endpoint` for a token, and stores the install as the one to use from now on.
    func session(
        from endpoint: String, _ body: [String: String], challenge: String, _ install: AnyInstall, _ signer: Signer,
        _ api: GatewayAPI
    ) async throws -> Session {
        let (token, seal) = try await api.token(from: endpoint, body, challenge: challenge, signer: signer)
        // The token is valid even if this write fails, and the next attempt repeats it.
        try? store.confirm(install, by: token)
        store.keep(token)
        var session = session(with: token, askedAt: token.askedAt.elapsed, install, signer, api)
        session.seal = seal
        return session
    }

    private func session(
        with token: Token, askedAt: TimeInterval, _ stored: AnyInstall, _ signer: Signer, _ api: GatewayAPI
    ) -> Session {
        let (install, moveUp): (Install, Session.MoveUp?) =
            switch stored {
            case .attested(let install): (install, nil)
            case .unattested(let install):
                (Install(installID: signer.thumbprint, sessionKey: signer.handle), times(toMoveUp: install))
            }
        return Session(
            install: install, token: (token.text, signer), tier: token.tier,
            renewAt: askedAt + token.life * platform.time.jitter(in: 0.7...0.85),
            expiresAt: askedAt + token.life * 0.97, bucket: api.bucket, moveUp: moveUp)
    }

    func sessionWithoutToken(_ install: Install) -> Session {
        Session(install: install, token: nil, tier: nil, renewAt: .infinity, expiresAt: .infinity, bucket: nil)
    }
}

/// A step failed and changed the plan, so the next step needs no back-off.
struct RetryAtOnce: Error {
    let cause: any Error
}
