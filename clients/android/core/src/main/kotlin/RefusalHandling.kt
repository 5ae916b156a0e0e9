package attestgate

import java.io.IOException

/** Obeys one refusal of a request. */
internal class RefusalHandling(private val gate: AttestGate, private val refusal: RefusedException, private val prepared: PreparedRequest) {
    private val configuration = gate.configuration
    private val request = prepared.request
    private val history = prepared.history

    /** The route is enforced, or it would not have objected to the credentials. */
    private val enforced = history.copy(mustSign = true)
    private val wait = Wait(gate, request.httpUrl, enforced)

    val isForTheApp: Boolean = !configuration.covers(request.httpUrl) || configuration.returnsUpstreamErrors && refusal.code.startsWith("upstream_")

    suspend fun resolve(): Resolution {
        configuration.report(AttestGateEvent.Kind.REQUEST_REFUSED, refusal.code)
        if (isForTheApp) return Resolution.Deliver
        return try {
            cure().let { it.copy(waited = it.waited + wait.spent) }
        } catch (error: IOException) {
            Resolution.Fail(Failure.of(error).error)
        }
    }

    /** Throws when the request should not be sent again. */
    private suspend fun cure(): Resend {
        if (prepared.failure != null && refusal.code in setOf("credentials_missing", "evidence_required")) {
            // The route wants what could not be had. That is now worth the long wait, and is the error to report.
            gate.noteReachable()
            if (!request.canBeResent) throw prepared.failure
            wait.session()
            return enforced
        }
        val next = applyCure().copy(sendings = history.sendings + 1)
        if (!request.canBeResent || next.sendings >= MAXIMUM_SENDINGS) throw refusal
        if (refusal.asksForRetry || refusal.retryAfterMillis != null) backOff()
        return next
    }

    private suspend fun applyCure(): Resend {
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
            refusal.action == "attest_request" && prepared.hash != null -> return enforced.copy(needsEvidence = true)
            refusal.code in setOf("tier_insufficient", "step_up_required") && session.token.isDegraded -> improve(session)
            else -> throw refusal
        }
        return enforced
    }

    /** The tier may be the work of a fault that has passed. If it stays, the app learns what Play said. */
    private suspend fun improve(degraded: Session) {
        val latest = gate.betterSession(degraded, wait.left) ?: degraded
        if (latest.token.tier != degraded.token.tier) return
        if (refusal is StepUpRequiredException) throw refusal
        throw refusal.run { RefusedException(code, action, requestId, retryAfterMillis, remedy ?: remedyFor(latest.playErrorCode), latest.playErrorCode) }
    }

    private suspend fun backOff() {
        // The app is told of a long wait, not kept in it.
        if ((refusal.retryAfterMillis ?: 0) > wait.left) throw refusal
        if (refusal.code !in FREE_RETRIES && !gate.budget.spend(gate.platform.time.elapsed())) throw refusal
        gate.platform.time.sleep(gate.scheduler.backOff(history.sendings, refusal.retryAfterMillis))
    }

    private companion object {
        const val MAXIMUM_SENDINGS = 4

        /** Refusals of one signature, which say nothing of how busy a server is. */
        val FREE_RETRIES = setOf("challenge_invalid", "proof_replayed")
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
