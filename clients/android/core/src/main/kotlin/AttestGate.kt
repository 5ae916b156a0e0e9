package attestgate

import java.io.Closeable
import java.io.IOException
import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.Job
import kotlinx.coroutines.SupervisorJob
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.flow.MutableStateFlow
import kotlinx.coroutines.flow.StateFlow
import kotlinx.coroutines.launch
import kotlinx.coroutines.withContext
import kotlinx.coroutines.withTimeoutOrNull
import okhttp3.OkHttpClient

/** Keeps an install enrolled and its token fresh. Make one for each gateway, and keep it. */
public class AttestGate
internal constructor(
    internal val configuration: Configuration,
    /** The device that it runs on. */
    public val platform: Platform,
    http: OkHttpClient,
    internal val scheduler: Scheduler,
) {
    /** [http] makes the client's own calls, so its certificate pinning and its connections are used for them. */
    @JvmOverloads
    public constructor(
        configuration: Configuration,
        platform: Platform,
        http: OkHttpClient = OkHttpClient(),
    ) : this(configuration, platform, http, Scheduler())

    private class Attempt(val startedAt: Long) {
        lateinit var job: Job
        val outcome = CompletableDeferred<Result<Session>>()

        /** The outcome, or the failure that first made it back off. */
        val firstOutcome = CompletableDeferred<Result<Session>>()

        @Volatile var failure: Failure? = null

        fun complete(result: Result<Session>) {
            outcome.complete(result)
            firstOutcome.complete(result)
        }
    }

    /**
     * The time after a failed attempt in which no other starts. Nothing ends it before [notBefore], the gateway's
     * `Retry-After`.
     */
    private class Cooldown(val failure: Failure, val failures: Int, var until: Long, val notBefore: Long)

    internal val api = GatewayApi(configuration, platform, scheduler, http)
    internal val verdicts = Verdicts(configuration, platform, scheduler)
    internal val budget = RetryBudget(configuration.retryBudget)

    /**
     * False once a step-up was asked for. A sealed request starts no step-up, and the second factor may be sent after a
     * renewal.
     */
    @Volatile internal var isSealing: Boolean = true

    internal val scope = CoroutineScope(SupervisorJob() + scheduler.background)
    private val current = MutableStateFlow<State>(State.Idle)
    private val users = Users(configuration, platform)

    // The rest is guarded by this lock, which is never held while the device is called.
    private val lock = Any()
    private var isEnabled = configuration.isEnabled
    private var session: Session? = null
    private var lastToken: String? = null
    private var need: Need = Need.AnyToken
    private var attempt: Attempt? = null
    private var cooldown: Cooldown? = null
    private var betterTierAskedAt: Long? = null

    /** What the client is doing now. */
    public val state: StateFlow<State>
        get() = current

    /** As [state], for Java. Close the result to stop listening. */
    public fun addStateListener(listener: AttestGateStateListener): Closeable {
        val job = scope.launch { current.collect { listener.onState(it) } }
        return Closeable { job.cancel() }
    }

    /** The calls that suspend, as ones that block, for Java. */
    public fun blocking(): BlockingAttestGate = BlockingAttestGate(this)

    /** Gets a token in the background, so that the first request need not wait. */
    public fun start(): AttestGate = apply { synchronized(lock) { if (session == null) begin() } }

    /**
     * Switches to this user's own key, which is enrolled if it is new. Requests that are waiting fail. For sign-out,
     * pass null: the key is kept for the user's return. The choice is stored, for the next launch.
     */
    public fun setUser(user: String?) {
        synchronized(lock) { if (users.choose(user)) abandon() }
        scope.launch { orNull { users.settle() } }
    }

    /**
     * Forgets the present user's key, and the next request enrols a new one. The key is deleted in the background;
     * [awaitReset] waits for that.
     */
    public fun reset() {
        synchronized(lock) {
            abandon()
            users.forgetPresent()
        }
        scope.launch { orNull { users.settle() } }
    }

    /**
     * The present user's install, as the API and `attestgate installs show` name it, for a support screen. It needs no
     * network. Null before the install has enrolled, and while the device cannot read its key.
     */
    public suspend fun installId(): String? =
        synchronized(lock) { session }?.signer?.thumbprint
            ?: withContext(scheduler.background) {
                orNull { users.settle().enrolledAlias?.let { Signer(platform, it).thumbprint } }
            }

    /** Waits until each [reset] and [setUser] so far has reached storage. */
    public suspend fun awaitReset() {
        rethrowingCause { withContext(scheduler.background) { users.settle() } }
    }

    /**
     * A switch for the app's remote configuration. While off, the client calls neither the device nor the gateway's
     * endpoints, and requests go with `X-Attest-Unavailable: disabled`.
     */
    public fun setEnabled(isEnabled: Boolean): Unit =
        synchronized(lock) {
            if (isEnabled == this.isEnabled) return
            this.isEnabled = isEnabled
            if (isEnabled) begin() else abandon(Failure.unavailable("disabled"))
        }

    /** Ends the back-off after a failure, as for a "Try again" button. The gateway's `Retry-After` still holds. */
    public fun retryNow(): Unit =
        synchronized(lock) {
            betterTierAskedAt = null
            (cooldown ?: return).let { it.until = it.notBefore }
            begin()
        }

    /** Gets a fresh verdict from Play before the next request, as after the user has repaired the device. */
    public fun reattest(): Unit =
        synchronized(lock) {
            val named = cooldown?.also { it.until = it.notBefore }
            abandon()
            cooldown = named
            need = Need.Evidence
            begin()
        }

    /** Waits until requests can be signed, for the timeout at most. Any number of callers share one attempt. */
    public suspend fun awaitReady() {
        rethrowingCause { session(configuration.timeoutMillis, waitsForRetries = true) }
    }

    /**
     * The headers for one attempt at [request]: credentials, or else `X-Attest-Unavailable`, or none for an origin that
     * is not configured. Throws only if the request must not or cannot usefully go unsigned, or its file cannot be
     * read.
     */
    public suspend fun prepare(request: OutgoingRequest, after: Resend? = null): PreparedRequest = rethrowingCause {
        withContext(scheduler.background) { RequestSigning(this@AttestGate, request, after ?: Resend()).prepare() }
    }

    /** Recovers from [refusal], as by renewing the token or backing off, and says what to do with the request. */
    public suspend fun resolve(refusal: RefusedException, prepared: PreparedRequest): Resolution =
        RefusalHandling(this, refusal, prepared).resolve()

    /**
     * [prepare] and [resolve] in a loop, for a stack that can send again. [send] adds the headers, sends once and
     * follows no redirect. What it throws is passed on. A refused reply is closed, if it is a [Closeable].
     */
    public suspend fun <Reply> perform(
        request: OutgoingRequest,
        after: Resend? = null,
        send: suspend (Map<String, String>) -> Reply,
        refusal: (Reply) -> RefusedException?,
    ): Reply {
        var resend = after
        while (true) {
            val prepared = prepare(request, resend)
            val reply = send(prepared.headers)
            val handling = RefusalHandling(this, refusal(reply) ?: return reply, prepared)
            if (!handling.isDeliveredAsIs) (reply as? Closeable)?.close()
            when (val resolution = handling.resolve()) {
                is Resend -> resend = resolution
                Resolution.Deliver -> return reply
                is Resolution.Fail -> throw resolution.error
            }
        }
    }

    /**
     * Without `waitsForRetries`, the caller gets the first failure, and its time limit counts from the start of the
     * attempt, so that a slow one does not delay each request anew.
     */
    internal suspend fun session(limit: Long, waitsForRetries: Boolean): Session {
        val pending =
            synchronized(lock) {
                if (!isEnabled) throw Failure.unavailable("disabled")
                val now = platform.time.elapsed()
                val usable = session?.takeIf { now < it.expiresAt }
                if (usable != null) moveUpIfDue()
                if (usable == null || now >= usable.renewAt) begin()
                if (usable != null) return usable
                attempt ?: throw checkNotNull(cooldown).failure
            }
        return outcome(pending, limit, waitsForRetries)
    }

    /**
     * A newer session than the degraded one, if Play or the Keystore may be asked again. Other requests go on
     * meanwhile.
     */
    internal suspend fun betterSession(degraded: Session, limit: Long): Session? {
        val pending =
            synchronized(lock) {
                session?.let { if (it !== degraded) return it }
                val now = platform.time.elapsed()
                val mayAsk =
                    degraded.moveUp?.let { now >= it.earliestAt }
                        ?: (betterTierAskedAt?.let { now - it < 25_000 } != true)
                if (attempt == null && mayAsk) {
                    begin(Need.BetterTier)
                    if (attempt != null) betterTierAskedAt = now
                }
                attempt ?: return null
            }
        return orNull { outcome(pending, limit, waitsForRetries = true) }
    }

    /** Drops a session that has failed. Of many requests that report the same one, only the first counts. */
    internal fun discard(failed: Session, need: Need): Unit =
        synchronized(lock) {
            if (session !== failed) return
            session = null
            this.need = need
            begin()
        }

    /** The gateway paused attestation in answer to a request's challenge. */
    internal suspend fun pause(failure: Failure) {
        synchronized(lock) {
            abandon(failure)
            coolDown(failure)
        }
        orNull { users.settle().recordPause(failure.retryAfter ?: 0) }
    }

    /** An answer from the gateway shows that the device is online again. */
    internal fun retryIfOffline(): Unit = synchronized(lock) { if (cooldown?.failure?.isOffline == true) retryNow() }

    private suspend fun outcome(pending: Attempt, limit: Long, waitsForRetries: Boolean): Session {
        val result =
            if (waitsForRetries) withTimeoutOrNull(limit) { pending.outcome.await() }
            else
                withTimeoutOrNull(limit - (platform.time.elapsed() - pending.startedAt)) {
                    pending.firstOutcome.await()
                }
        // The failure that the attempt is backing off from is more useful to the caller than a timeout.
        return result?.getOrThrow() ?: throw pending.failure ?: Failure.timedOut()
    }

    /** Those who wait are given [failure], or else are cancelled. */
    private fun abandon(failure: Failure? = null) {
        attempt?.run {
            job.cancel()
            if (failure != null) complete(Result.failure(failure))
            outcome.cancel()
            firstOutcome.cancel()
        }
        attempt = null
        session = null
        lastToken = null
        cooldown = null
        need = Need.AnyToken
        current.value = State.Idle
    }

    private fun moveUpIfDue() {
        if (session?.moveUp?.let { platform.time.elapsed() >= it.dueAt } == true) begin(Need.BetterTier)
    }

    private fun begin(overriding: Need? = null) {
        val now = platform.time.elapsed()
        if (!isEnabled || attempt != null || cooldown?.let { now < it.until } == true) return
        val started = Attempt(now)
        val needed = overriding ?: need
        val formerToken = lastToken
        val retries = cooldown == null
        started.job =
            scope.launch(start = CoroutineStart.LAZY) {
                val result =
                    try {
                        val store = users.settle()
                        ensureActive()
                        val enroller =
                            Enroller(this@AttestGate, store, needed, formerToken, retries) { state, failure ->
                                update(started, state, failure)
                            }
                        Result.success(enroller.obtainSession())
                    } catch (failure: Throwable) {
                        ensureActive()
                        Result.failure(
                            Failure.of(
                                failure as? IOException ?: UnavailableException("internal").apply { initCause(failure) }
                            )
                        )
                    }
                finish(started, result)
            }
        attempt = started
        started.job.start()
    }

    private fun update(running: Attempt, state: State, failure: Failure?): Unit =
        synchronized(lock) {
            if (attempt !== running) return
            current.value = state
            running.failure = failure ?: return
            running.firstOutcome.complete(Result.failure(failure))
        }

    private fun finish(ended: Attempt, result: Result<Session>) {
        val fresh = result.getOrNull()
        val failure = result.exceptionOrNull() as? Failure
        synchronized(lock) {
            if (attempt !== ended) return
            attempt = null
            if (fresh != null) {
                session = fresh
                lastToken = fresh.token.text
                cooldown = null
                need = Need.AnyToken
                current.value = State.Ready(fresh.token.tier)
                moveUpIfDue()
            } else if (failure != null) {
                if (failure.isPause || failure.isBan && session?.isUnattested == true) session = null
                coolDown(failure)
            }
        }
        val kind = if (fresh != null) AttestGateEvent.Kind.TOKEN_OBTAINED else AttestGateEvent.Kind.TOKEN_FAILED
        configuration.report(kind, fresh?.token?.tier ?: failure?.reason, platform.time.elapsed() - ended.startedAt)
        ended.complete(result)
    }

    /**
     * The back-off stays under a minute, so that recovery is noticed soon, but grows to an hour if the failure is
     * persistent.
     */
    private fun coolDown(failure: Failure) {
        val now = platform.time.elapsed()
        val failures = (cooldown?.failures ?: 0) + 1
        val notBefore = now + (failure.retryAfter ?: 0)
        val wait = scheduler.backOff(failures + 2, limit = if (failure.isPersistent) HOUR else 15_000)
        cooldown = Cooldown(failure, failures, maxOf(now + wait, notBefore), notBefore)
        current.value = State.Failed(failure.error)
    }
}

/** The app is thrown the true cause, never the wrapper that the client keeps it in. */
internal inline fun <Value> rethrowingCause(work: () -> Value): Value =
    try {
        work()
    } catch (failure: Failure) {
        throw failure.error
    }
