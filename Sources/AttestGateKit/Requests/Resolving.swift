/// Handling a refusal, for any HTTP stack.
extension AttestGate {
    private static let maximumAttempts: Int = 4
    /// These refusals are not caused by load, so their retries do not use the budget.
    private static let unbudgetedRetries: Set<String> = [
        "challenge_invalid", "counter_stale", "proof_replayed", "timestamp_stale",
    ]

    private static let curedByEvidence: Set<String> = ["tier_insufficient", "step_up_required", "evidence_required"]
    /// How long such a refusal is held back, while an install without evidence tries to move up.
    private static let moveUpWait: TimeInterval = 10

    /// Recovers from the refusal, as by renewing the token or backing off, and says what to do with the request.
    @concurrent public nonisolated func resolve(_ refusal: AttestGateRefusal, for prepared: AttestGatePreparedRequest)
        async -> AttestGateResolution
    {
        guard configuration.covers(prepared.request.url) else { return .deliver }
        configuration.onEvent?(AttestGateEvent(kind: .requestRefused, detail: refusal.code))
        if configuration.returnsUpstreamErrors, refusal.code.hasPrefix("upstream_") { return .deliver }
        let startedAt = platform.time.elapsed
        do {
            var next = try await recover(from: refusal, of: prepared)
            next.waited += platform.time.elapsed - startedAt
            return .resend(next)
        } catch { return .fail(configuration.publicError(error)) }
    }

    /// Throws when the request should not be sent again.
    private nonisolated func recover(from refusal: AttestGateRefusal, of prepared: AttestGatePreparedRequest)
        async throws
        -> AttestGateResend
    {
        let request = prepared.request
        var next = prepared.history
        let isUnattested = prepared.session?.isUnattested == true
        if let failure = prepared.failure, !isUnattested,
            ["credentials_missing", "evidence_required"].contains(refusal.code)
        {
            // The route requires what is missing, so wait the full timeout for it, and report why if it fails.
            await retryIfOffline()
            guard request.canBeResent else { throw failure }
            next.mustSign = true
            _ = try await Wait(self, request, next).session()
            return next
        }
        if let time = refusal.gatewayTime { await syncClock(time) }
        let hasMovedUp = await movesUp(after: refusal, of: prepared)
        switch (refusal.action, prepared.session) {
        case _ where hasMovedUp: break
        case ("attest_request", _) where isUnattested:
            // A step-up can stand in for evidence, but only beside a signature.
            guard prepared.isSealed else { throw Failure.unavailable("unsupported") }
            next.maySeal = false
        case ("refresh", let session?): await discard(session, for: .renewal)
        case ("reattest", let session?): await discard(session, for: .evidence)
        case ("enroll", let session?): await discard(session, for: .enrolment(forgetting: session.install.installID))
        case ("attest_request", let session?) where session.token != nil && prepared.isBodySigned:
            next.needsEvidence = true
        case (_, let session?) where prepared.isSealed && refusal.code == "proof_invalid":
            await dropSeal(of: session)
            next.maySeal = false
        case ("step_up", _):
            await stopSealing()
            throw refusal
        case ("retry", _): break
        case ("retry_if_safe", _) where request.isSafeToRepeat: break
        default: throw refusal
        }
        next.attempts += 1
        guard request.canBeResent, next.attempts < Self.maximumAttempts else { throw refusal }
        if refusal.asksForRetry || refusal.retryAfter != nil { try await backOff(after: refusal, next) }
        // Only an enforced route refuses credentials, so an unsigned resend would fail too.
        if !refusal.asksForRetry { next.mustSign = true }
        return next
    }

    private nonisolated func movesUp(after refusal: AttestGateRefusal, of prepared: AttestGatePreparedRequest) async
        -> Bool
    {
        guard let session = prepared.session, session.isUnattested, Self.curedByEvidence.contains(refusal.code) else {
            return false
        }
        return await movesUp(
            from: session, within: min(configuration.timeout - prepared.history.waited, Self.moveUpWait))
    }

    private nonisolated func backOff(after refusal: AttestGateRefusal, _ history: AttestGateResend) async throws {
        // A `Retry-After` beyond the timeout goes to the app as the refusal.
        guard refusal.retryAfter ?? 0 <= configuration.timeout - history.waited else { throw refusal }
        if !Self.unbudgetedRetries.contains(refusal.code), await !spendRetry() { throw refusal }
        try await platform.time.sleep(
            platform.time.backOff(failures: history.attempts - 1, retryAfter: refusal.retryAfter))
    }
}
