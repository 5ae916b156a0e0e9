package attestgate

import java.io.IOException

internal const val MAXIMUM_ATTEMPTS: Int = 4

/** Obeys one refusal of a request. */
internal class RefusalHandling(
    private val gate: AttestGate,
    private val refusal: RefusedException,
    private val prepared: PreparedRequest,
) {
    private val configuration = gate.configuration
    private val request = prepared.request
    private val history = prepared.history
    private var latest = prepared.session

    /** Only an enforced route refuses credentials, so an unsigned resend would fail too. */
    private val enforced = history.copy(mustSign = true)
    private val wait = Wait(gate, request.httpUrl, enforced)

    val isDeliveredAsIs: Boolean =
        !configuration.covers(request.httpUrl) ||
            configuration.returnsUpstreamErrors && refusal.code.startsWith("upstream_")

    suspend fun resolve(): Resolution {
        configuration.report(AttestGateEvent.Kind.REQUEST_REFUSED, refusal.code)
        if (isDeliveredAsIs) return Resolution.Deliver
        return try {
            recover().let { it.copy(waited = it.waited + wait.spent) }
        } catch (error: IOException) {
            Resolution.Fail(Failure.of(error).error)
        }
    }

    /** Throws when the request should not be sent again. */
    private suspend fun recover(): Resend {
        val isRaised = isTierRaised()
        if (
            !isRaised && prepared.failure != null && refusal.code in setOf("credentials_missing", "evidence_required")
        ) {
            // The route requires what is missing, so wait the full timeout for it, and report why if it fails.
            gate.retryIfOffline()
            if (!request.canBeResent) throw prepared.failure
            wait.session()
            // A request that had its token lacked only evidence.
            return enforced.copy(needsEvidence = history.needsEvidence || prepared.session != null)
        }
        val next = (if (isRaised) enforced else applyAction()).copy(attempts = history.attempts + 1)
        if (!request.canBeResent || next.attempts >= MAXIMUM_ATTEMPTS) throw refusal
        if (!isRaised && (refusal.asksForRetry || refusal.retryAfterMillis != null)) backOff()
        return next
    }

    private fun applyAction(): Resend {
        if (refusal.action == "retry" || refusal.action == "retry_if_safe" && request.isSafeToRepeat) return history
        val session = prepared.session ?: throw refusal
        val isSealRefused = prepared.isSealed && refusal.code == "proof_invalid"
        if (isSealRefused) session.token.seal?.drop()
        if (refusal.action == "step_up") gate.isSealing = false
        when {
            isSealRefused -> return enforced.copy(maySeal = false)
            refusal.action == "refresh" -> gate.discard(session, Need.Renewal)
            refusal.action == "reattest" -> gate.discard(session, Need.Evidence)
            refusal.action == "enroll" -> gate.discard(session, Need.Enrolment(session.signer.alias))
            // A step-up can stand in for evidence, but only beside a signature.
            refusal.action == "attest_request" && prepared.isSealed && session.lacksEvidence ->
                return enforced.copy(maySeal = false)
            refusal.action == "attest_request" && prepared.hash != null -> return enforced.copy(needsEvidence = true)
            refusal.code == "tier_insufficient" && session.lacksEvidence -> throw withPlayError()
            else -> throw refusal
        }
        return enforced
    }

    /** A transient fault may have lowered the tier, so what failed is tried again. True if that has helped. */
    private suspend fun isTierRaised(): Boolean {
        val refused = prepared.session?.takeIf { it.lacksEvidence } ?: return false
        val mayHelp = refusal.code in CURED_BY_EVIDENCE || refused.isUnattested && refusal.code == "evidence_required"
        if (!mayHelp) return false
        val better =
            gate.betterSession(refused, if (refused.isUnattested) minOf(wait.left, MOVE_UP_WAIT) else wait.left)
                ?: return false
        latest = better
        return better.token.tier != refused.token.tier ||
            refused.isUnattested && !better.isUnattested ||
            !better.lacksEvidence
    }

    private fun withPlayError(): RefusedException {
        val error = latest?.playErrorCode
        return refusal.run {
            RefusedException(code, action, requestId, retryAfterMillis, remedy ?: remedyFor(error), error)
        }
    }

    private suspend fun backOff() {
        // A `Retry-After` beyond the timeout goes to the app as the refusal.
        if ((refusal.retryAfterMillis ?: 0) > wait.left) throw refusal
        if (refusal.code !in UNBUDGETED_RETRIES && !gate.budget.spend(gate.platform.time.elapsed())) throw refusal
        gate.platform.time.sleep(gate.scheduler.backOff(history.attempts, refusal.retryAfterMillis))
    }

    private companion object {

        /** How long a refusal is held back, while an install without evidence tries to move up. */
        const val MOVE_UP_WAIT = 10_000L
        val CURED_BY_EVIDENCE = setOf("tier_insufficient", "step_up_required", "vendor_unavailable")

        /** These refusals are not caused by load, so their retries do not use the budget. */
        val UNBUDGETED_RETRIES = setOf("challenge_invalid", "proof_replayed")
    }
}

/** A token bucket for resends, so that an overloaded API is not sent each request four times. */
internal class RetryBudget(private val capacity: Int) {
    private var spent = 0.0
    private var updatedAt = 0L

    @Synchronized
    fun spend(now: Long): Boolean {
        spent = maxOf(spent - (now - updatedAt) / MILLISECONDS_TO_REGAIN_ONE, 0.0)
        updatedAt = now
        return (spent + 1 <= capacity).also { if (it) spent++ }
    }

    private companion object {
        const val MILLISECONDS_TO_REGAIN_ONE = 10_000.0
    }
}
