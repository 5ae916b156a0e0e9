package attestgate

import java.io.IOException
import kotlinx.coroutines.async
import kotlinx.coroutines.withTimeoutOrNull
import okhttp3.HttpUrl

/** How long one attempt may wait, and whether it may then go without what it waited for. */
internal class Wait(private val gate: AttestGate, url: HttpUrl, history: Resend) {
    private val configuration = gate.configuration
    private val startedAt = gate.platform.time.elapsed()
    val mustSign: Boolean = history.mustSign || configuration.requiresToken
    private val limit: Long =
        when {
            mustSign -> configuration.timeoutMillis - history.waited
            configuration.pathsThatNeverWait.any { url.encodedPath.startsWith(it) } -> 0
            else -> minOf(configuration.timeoutMillis - history.waited, configuration.tokenWaitMillis)
        }

    val spent: Long
        get() = gate.platform.time.elapsed() - startedAt

    val left: Long
        get() = limit - spent

    suspend fun session(): Session = gate.session(left, mustSign)

    /** The failure, if the request may go in spite of it. Otherwise throws it. */
    fun tolerate(error: IOException): Failure {
        val failure = Failure.of(error)
        return if (mustSign) throw failure else failure
    }
}

/** Signs one attempt at a request, and recovers from a key that fails on the way. */
internal class RequestSigning(
    private val gate: AttestGate,
    private val request: OutgoingRequest,
    private val history: Resend,
) {
    private val configuration = gate.configuration
    private val wait = Wait(gate, request.httpUrl, history)

    private class Evidence(val challenge: String, val token: String)

    suspend fun prepare(): PreparedRequest {
        if (!configuration.covers(request.httpUrl)) return PreparedRequest(emptyMap(), request, history)
        val hash = request.hash(configuration.maximumSignedBody)
        val prepared =
            try {
                val session = wait.session()
                try {
                    sign(session, hash)
                } catch (_: DeadKeyException) {
                    gate.discard(session, Need.Renewal)
                    sign(wait.session(), hash)
                }
            } catch (error: IOException) {
                result(emptyMap(), null, hash, wait.tolerate(error))
            }
        val kind =
            if (prepared.failure == null) AttestGateEvent.Kind.REQUEST_SIGNED else AttestGateEvent.Kind.REQUEST_UNSIGNED
        configuration.report(kind, prepared.failure?.reason, wait.spent)
        return prepared
    }

    private fun result(
        credentials: Map<String, String>,
        session: Session?,
        hash: String?,
        failure: Failure?,
        isSealed: Boolean = false,
    ): PreparedRequest {
        val headers = if (failure == null) credentials else credentials + ("X-Attest-Unavailable" to failure.reason)
        return PreparedRequest(
            headers,
            request,
            history.copy(waited = history.waited + wait.spent),
            session,
            hash,
            failure,
            isSealed,
        )
    }

    private suspend fun sign(session: Session, hash: String?): PreparedRequest {
        var evidence: Evidence? = null
        var failure: Failure? = null
        try {
            if ((request.isAttested || history.needsEvidence) && hash != null) {
                evidence = withTimeoutOrNull(wait.left) { evidence(session, hash) } ?: throw Failure.timedOut()
            }
        } catch (error: IOException) {
            failure = Failure.of(error)
            if (failure.isPause) gate.pause(failure)
            // The token and the proof are still worth sending: the route may need no more, or take a step-up.
            val mayGo = !wait.mustSign || session.lacksEvidence && !history.needsEvidence
            if (failure.isPause || !mayGo) throw failure
        }
        val claims =
            mapOf("ath" to session.token.text.sha256().base64Url(), "rh" to hash, "nonce" to evidence?.challenge)
        val sealed = if (hash == null) null else sealedProof(session, claims)
        val headers =
            mutableMapOf(
                "X-Attest-Token" to session.token.text,
                "X-Attest-DPoP" to (sealed ?: proof(session.signer, claims)),
            )
        if (evidence != null) headers["X-Attest-Evidence"] = evidence.token
        return result(headers, session, hash, failure, isSealed = sealed != null)
    }

    /**
     * Null if the request is to be signed. Only a request that can be resent is sealed, since a seal may be refused.
     */
    private fun sealedProof(session: Session, claims: Map<String, String?>): String? {
        if (!gate.isSealing || !history.maySeal || !request.canBeResent || request.isAttested || history.needsEvidence)
            return null
        return session.token.seal
            ?.takeIf { it.covers(request.method) }
            ?.proof(session.signer.payload(request.method, request.httpUrl, claims))
    }

    /** A call to the Keystore cannot be interrupted, so one that hangs is left behind. */
    private suspend fun proof(signer: Signer, claims: Map<String, String?>): String {
        val signing =
            gate.scope.async(gate.scheduler.signing) {
                runCatching { signer.proof(request.method, request.httpUrl, claims) }
            }
        try {
            return withTimeoutOrNull(maxOf(wait.left, 3_000)) { signing.await() }?.getOrThrow()
                ?: throw Failure("keystore", Failure.timedOut().error)
        } finally {
            signing.cancel()
        }
    }

    private suspend fun evidence(session: Session, hash: String): Evidence {
        if (session.isUnattested) throw UnavailableException("unsupported", session.playErrorCode)
        val challenge = challenge(session)
        configuration.debugCredential?.let { if (gate.platform.isDebuggable) return Evidence(challenge, it) }
        // A user is waiting, so the waits are shorter than those that Google advises for work in the background.
        val waits = if (wait.mustSign) listOf(500L, 1_000L, 2_000L) else emptyList()
        return Evidence(
            challenge,
            gate.verdicts.token("request.$challenge.${session.signer.thumbprint}.$hash", Long.MAX_VALUE, waits),
        )
    }

    private suspend fun challenge(session: Session): String {
        var retries = 0
        while (true) {
            try {
                return gate.api.challenge("request", session.bucket)
            } catch (refusal: RefusedException) {
                val pause = gate.scheduler.backOff(retries, refusal.retryAfterMillis)
                if (!refusal.asksForRetry || !wait.mustSign || ++retries > 3 || pause >= wait.left) throw refusal
                gate.platform.time.sleep(pause)
            }
        }
    }
}
