package attestgate

import java.io.IOException
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive

/** One attempt to get a session: from storage, by renewing an install, or by enrolling, and recovering on the way. */
internal class Enroller(
    private val gate: AttestGate,
    private val store: InstallStore,
    private val need: Need,
    /** The token that this process last had. A stored token is used only if it differs. */
    private val lastToken: String?,
    /**
     * Whether to wait and try again after a transient fault. Later attempts do not, to spare a gateway that is down.
     */
    private val retries: Boolean,
    /** Told each state, and the failure behind a wait. */
    val report: (State, Failure?) -> Unit,
) {
    private val configuration = gate.configuration
    private val platform = gate.platform
    private val scheduler = gate.scheduler
    private val api = gate.api
    private val verdicts = gate.verdicts

    var bucket: Int = 0
        private set

    /** Whether the gateway takes an install without evidence. Null until it has given a challenge to enrol. */
    var isOffered: Boolean? = null
        private set

    private var needsEvidence = need == Need.Evidence
    private var offersEvidence = true

    /** A key that stays stored until another has enrolled. */
    private var replaced: String? = (need as? Need.Enrolment)?.unknown
    private var isReplacedKeyDead = false

    /** An enrolment that got no answer. If it never arrived it is sent again, which spares Play's quota. */
    private var unanswered: Enrolment? = null

    /** A step failed and changed the plan, so the next step needs no back-off. */
    private class RetryAtOnce(val failure: IOException) : IOException(failure)

    suspend fun obtainSession(): Session {
        store.pauseLeft.let { if (it > 0) throw Failure.unavailable("paused", it) }
        bucket = store.bucket(scheduler.random)
        storedSession()?.let {
            return it
        }
        if (need == Need.Renewal) store.token = null
        return if (store.credential == null) Fallback(gate, store, need, this).bestSession()
        else attestedSession(waits = true)
    }

    /** Another process may have got a token while it held the lock. Only an attempt that [waits] can use it. */
    suspend fun attestedSession(waits: Boolean): Session =
        retrying(waits) { (if (waits) storedSession() else null) ?: step() }

    /** Does [work] under the install's lock, until it succeeds or is not worth repeating. */
    suspend fun <Value> retrying(waits: Boolean = true, work: suspend () -> Value): Value {
        var failures = 0
        // If the steps run out, a failure that caused a back-off is reported before one that was retried at once.
        var waitedFor: Failure? = null
        while (true) {
            try {
                return store.locked(work)
            } catch (retry: RetryAtOnce) {
                if (++failures >= STEPS) throw waitedFor ?: retry.failure
            } catch (error: IOException) {
                val failure = Failure.of(error)
                if (failure.isPause) store.recordPause(failure.retryAfter ?: 0)
                if (++failures >= STEPS || !waits || !isWorthWaiting(failure)) throw failure
                waitedFor = failure
                pause(scheduler.backOff(failures - 1, failure.retryAfter, limit = 8_000), failure)
            }
        }
    }

    suspend fun pause(milliseconds: Long, failure: Failure) {
        report(State.Waiting(milliseconds), failure)
        platform.time.sleep(milliseconds)
    }

    private fun isWorthWaiting(failure: Failure): Boolean {
        val isTransient = (failure.error as? RefusedException)?.asksForRetry ?: (failure.error !is UnavailableException)
        return isTransient && retries && !failure.isOffline && (failure.retryAfter ?: 0) <= configuration.timeoutMillis
    }

    private suspend fun step(): Session {
        currentCoroutineContext().ensureActive()
        val current = store.alias.takeIf { it != replaced }
        val known = current ?: store.candidate.takeIf { it != replaced }
        report(if (known == null) State.Enrolling else State.Renewing, null)
        if (known == null) return enroll()
        val session =
            try {
                renew(known)
            } catch (failure: IOException) {
                if (failure !is DeadKeyException && (failure as? RefusedException)?.action != "enroll") throw failure
                unanswered?.let { if (it.signer.alias == known && failure is RefusedException) return submit(it) }
                if (current == null) {
                    store.dropCandidate()
                } else {
                    replaced = current
                    isReplacedKeyDead = failure is DeadKeyException
                }
                throw RetryAtOnce(failure)
            }
        return orNull { withAttestedKey(session) } ?: session
    }

    private suspend fun renew(alias: String): Session {
        val retry = store.playRetry
        val now = platform.time.date()
        val isDue =
            if (retry != null) need == Need.BetterTier || retry.waitLeft(now, HOUR) <= 0
            else store.evidenceAt?.let { now - it > configuration.reattestAfterMillis * 0.8 } == true
        val asks = store.credential == null && (needsEvidence || isDue && offersEvidence)

        val challenge = api.challenge("session", bucket)
        val signer = Signer(platform, alias)
        val binding = "session.$challenge.${signer.thumbprint}"
        var verdict: String? = null
        var playFailure: UnavailableException? = null
        try {
            if (asks)
                verdict =
                    if (needsEvidence) verdicts.tokenWithRetries(binding) else verdicts.token(binding, limit = 10_000)
        } catch (failure: UnavailableException) {
            playFailure = failure
            // The failure of an optional, early verdict is not recorded.
            if (needsEvidence || retry != null) recordPlayFailure(failure.playErrorCode)
        }
        val unavailable = "play".takeIf { verdict == null && store.playRetry != null }
        try {
            val token =
                api.token(
                    "session",
                    mapOf("install_id" to signer.thumbprint, "integrity_token" to verdict),
                    challenge,
                    signer,
                    unavailable,
                )
            return keep(token, signer, hasVerdict = verdict != null)
        } catch (refusal: RefusedException) {
            val isVerdictUnusable =
                refusal.code in setOf("evidence_invalid", "app_mismatch", "vendor_unavailable", "rate_limited")
            when {
                refusal.action == "reattest" && !needsEvidence -> needsEvidence = true
                // It has no chain to renew by, and Play has left it.
                refusal.action == "reattest" && playFailure != null ->
                    throw Failure.of(refusal).showingNoEvidence(verdicts.patience(playFailure.playErrorCode))
                // This verdict was optional, so renew with the key alone.
                verdict != null && !needsEvidence && isVerdictUnusable -> {
                    offersEvidence = false
                    if (retry != null) recordPlayFailure(null)
                }
                else -> throw refusal
            }
            throw RetryAtOnce(refusal)
        }
    }

    private fun recordPlayFailure(code: Int?) {
        store.playRetry = InstallStore.RetryState(platform.time.date(), (store.playRetry?.count ?: 0) + 1, code)
    }

    /**
     * Replaces a key that the Keystore could not attest when it was made. Null if it still cannot, or there is no need.
     */
    private suspend fun withAttestedKey(session: Session): Session? {
        if (!session.token.isDegraded || isAttested(session.signer.alias)) return null
        val retry = store.keyRetry
        if (need != Need.BetterTier && retry != null && retry.waitLeft(platform.time.date(), DAY) > 0) return null
        store.keyRetry = InstallStore.RetryState(platform.time.date(), (retry?.count ?: 0) + 1, null)
        // A trial key first, so that a phone that can never attest does not use up the gateway's enrolment limit.
        val trial = newAlias()
        val canAttest =
            try {
                guarded("keystore") { platform.keys.generate(trial, ByteArray(32)) }.isNotEmpty()
            } finally {
                store.deleteKey(trial)
            }
        return if (canAttest) enroll() else null
    }

    private suspend fun enroll(): Session {
        // The challenge comes first, so that a paced or paused gateway costs no key.
        val (challenge, offer) = api.challengeAndOffer("enroll", bucket)
        isOffered = offer != null
        store.dropCandidate()
        val alias = newAlias()
        store.candidate = alias
        val enrolment =
            try {
                prepareEnrolment(alias, challenge)
            } catch (failure: IOException) {
                store.dropCandidate()
                throw failure
            }
        return submit(enrolment)
    }

    private suspend fun submit(enrolment: Enrolment): Session {
        unanswered = enrolment
        val token =
            try {
                // If Google is down for the gateway too, it then knows that a verdict is pending.
                val unavailable = enrolment.playFailure?.takeIf { verdicts.isTransient(it.playErrorCode) }?.reason
                api.token("enroll", enrolment.body, enrolment.challenge, enrolment.signer, unavailable)
            } catch (refusal: RefusedException) {
                unanswered = null
                throw enrolmentRefused(refusal, enrolment)
            }
        return keep(token, enrolment.signer, hasVerdict = enrolment.playFailure == null)
    }

    private class Enrolment(
        val signer: Signer,
        val challenge: String,
        val body: Map<String, Any?>,
        val playFailure: UnavailableException? = null,
    )

    private suspend fun prepareEnrolment(alias: String, challenge: String): Enrolment {
        val chain =
            guarded("keystore") {
                try {
                    platform.keys.generate(alias, "enroll.$challenge".sha256())
                } catch (passing: IOException) {
                    throw Failure("keystore", passing, patience = DAY)
                }
            }
        val signer = Signer.working(platform, alias)
        // A busy Keystore looks like a dead key. Now that it works, the old key gets a last chance.
        val former = replaced
        if (isReplacedKeyDead && former != null && orNull { Signer.working(platform, former) } != null) {
            replaced = null
            throw RetryAtOnce(DeadKeyException())
        }
        store.credential?.let {
            return Enrolment(signer, challenge, mapOf("platform" to "debug", "credential" to it))
        }

        val body =
            mapOf(
                "platform" to "android",
                "package" to platform.packageName,
                "key_attestation" to chain.map { it.base64Url() },
            )
        if (chain.isEmpty()) store.keyRetry = InstallStore.RetryState(platform.time.date(), 1, null)
        return try {
            Enrolment(
                signer,
                challenge,
                body + ("integrity_token" to verdicts.tokenWithRetries("enroll.$challenge.${signer.thumbprint}")),
            )
        } catch (failure: UnavailableException) {
            // The Keystore may attest the next key.
            if (chain.isEmpty()) throw unsupported(failure, leastPatience = Failure.DEVICE_PATIENCE)
            recordPlayFailure(failure.playErrorCode)
            Enrolment(signer, challenge, body, failure)
        }
    }

    private fun enrolmentRefused(refusal: RefusedException, enrolment: Enrolment): IOException {
        if (refusal.asksForRetry) return refusal
        store.dropCandidate()
        if (refusal.code != "evidence_invalid") return refusal
        // With no verdict and no valid key attestation, this is a phone that Google does not certify.
        return enrolment.playFailure?.let { unsupported(it, refusal.remedy) }
            ?: Failure.of(refusal).showingNoEvidence(0)
    }

    private fun unsupported(play: UnavailableException, remedy: Remedy? = null, leastPatience: Long = 0): Failure =
        Failure(
            "unsupported",
            UnavailableException("unsupported", play.playErrorCode, remedy ?: play.remedy),
            isPersistent = !verdicts.isTransient(play.playErrorCode),
            patience = maxOf(verdicts.patience(play.playErrorCode), leastPatience),
        )

    /** A token is of no use after an update, since the gateway must hear of the new version. */
    private fun storedSession(): Session? {
        if (need != Need.AnyToken) return null
        val token =
            store.token?.takeIf { it.text != lastToken && it.appVersion == platform.appVersion.orEmpty() }
                ?: return null
        val age = token.askedAt.age(platform.time)
        if (age >= token.life * 97 / 100) return null
        val pace =
            if (token.alias == store.alias) null
            else store.unattested?.takeIf { it.alias == token.alias }?.pace ?: return null
        return session(
            token,
            orNull { Signer(platform, token.alias) } ?: return null,
            pace,
            platform.time.elapsed() - age,
        )
    }

    /** Stores the key as the one to use from now on. */
    private suspend fun keep(fresh: Token, signer: Signer, hasVerdict: Boolean): Session {
        currentCoroutineContext().ensureActive()
        // The token is valid even if this write fails, and the next attempt repeats it.
        orNull {
            store.adopt(signer.alias)
            if (hasVerdict || fresh.isVerdictPending && store.playRetry == null)
                store.playRetry = InstallStore.RetryState(AWAITING_GOOGLE, 0, null).takeIf { fresh.isVerdictPending }
            store.evidenceAt = fresh.evidenceAt
        }
        val lacksVerdict = fresh.isVerdictPending || !hasVerdict && orNull { store.playRetry == null } != true
        val token = fresh.copy(isDegraded = store.credential == null && (lacksVerdict || !isAttested(signer.alias)))
        store.token = token
        return session(token, signer, pace = null)
    }

    /** A token without a verdict is renewed as soon as Play may be asked again. [pace] is for one without evidence. */
    fun session(token: Token, signer: Signer, pace: Pace?, askedAt: Long = token.askedAt.elapsed): Session {
        val (now, date) = platform.time.run { elapsed() to date() }
        val retry = if (token.isDegraded) orNull { store.playRetry }?.takeIf { it.at != AWAITING_GOOGLE } else null
        val usual = askedAt + (token.life * scheduler.random.nextDouble(0.7, 0.85)).toLong()
        val sooner = retry?.let { now + maxOf(it.waitLeft(date, HOUR), 5_000) }
        return Session(
            token,
            signer,
            minOf(usual, sooner ?: usual),
            askedAt + token.life * 97 / 100,
            bucket,
            retry?.code ?: pace?.playErrorCode,
            pace?.let {
                Session.MoveUp(now + it.waitLeft(date, isUrgent = false), now + it.waitLeft(date, isUrgent = true))
            },
        )
    }

    private fun isAttested(alias: String): Boolean =
        orNull { guarded("keystore") { platform.keys.isAttested(alias) } } ?: true

    private companion object {
        const val STEPS = 8

        /** In place of the time of Play's failure, while Google cannot read verdicts. Each renewal then brings one. */
        const val AWAITING_GOOGLE = 0L
    }
}
