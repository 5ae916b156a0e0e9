package attestgate

import java.io.IOException
import java.io.InterruptedIOException
import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.CoroutineStart
import kotlinx.coroutines.Deferred
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.SupervisorJob
import kotlinx.coroutines.async
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.flow.MutableStateFlow
import kotlinx.coroutines.flow.StateFlow
import kotlinx.coroutines.withTimeoutOrNull
import okhttp3.OkHttpClient

/**
 * Keeps an install enrolled and its token fresh. Make one for each gateway, and keep it.
 * [http] makes the client's own calls, so it must not be one that [attestGate] was applied to.
 */
public class AttestGate(internal val configuration: Configuration, internal val platform: Platform, http: OkHttpClient = OkHttpClient()) {
    internal val http: OkHttpClient = http.newBuilder().followRedirects(false).build()
    private val scope = CoroutineScope(SupervisorJob() + Dispatchers.IO)
    private val current = MutableStateFlow<State>(State.Idle)
    private val lock = Any()
    private var user = configuration.user
    private var session: Session? = null
    private var needsEvidence = false
    private var attempt: Deferred<Session>? = null

    /** After a failed attempt, requests fail at once for a while, so that they cannot start a storm of new ones. */
    private var rest: Rest? = null

    private class Rest(val error: IOException, val until: Long, val failures: Int)

    public val state: StateFlow<State>
        get() = current

    internal val enroller: Enroller
        get() = synchronized(lock) { Enroller(configuration, platform, http, user) { current.value = it } }

    /** Enrols or renews in the background, so that the first request need not wait. */
    public fun start(): AttestGate = apply { synchronized(lock) { if (session == null) begin() } }

    /** Switches to this user's own key, which is enrolled if it is new. Requests that are waiting fail. */
    public fun setUser(user: String?): Unit =
        synchronized(lock) {
            if (user != this.user) abandon()
            this.user = user
        }

    /** Forgets the present user's key, for sign-out. The next request enrols a new one. */
    public fun reset(): Unit =
        synchronized(lock) {
            abandon()
            enroller.forget()
        }

    private fun abandon() {
        attempt?.cancel()
        attempt = null
        session = null
        rest = null
        needsEvidence = false
        current.value = State.Idle
    }

    /** Waits until requests can be signed. Any number of callers share one attempt. */
    public suspend fun awaitReady() {
        currentSession()
    }

    internal suspend fun currentSession(): Session {
        val pending =
            synchronized(lock) {
                val now = platform.time.elapsed()
                val usable = session?.takeIf { now < it.expiresAt }
                if (usable == null || now >= usable.renewAt) begin()
                if (usable != null) return usable
                attempt ?: throw checkNotNull(rest).error
            }
        return withTimeoutOrNull(configuration.timeoutMillis) { pending.await() } ?: throw InterruptedIOException("attestation timed out")
    }

    /** Drops a session that has failed. Of many requests that report the same one, only the first counts. */
    internal fun discard(failed: Session, action: String): Unit =
        synchronized(lock) {
            if (session !== failed) return
            session = null
            needsEvidence = action == "reattest"
            if (action == "enroll") enroller.forget()
        }

    private fun begin() {
        if (attempt != null || rest?.let { platform.time.elapsed() < it.until } == true) return
        val work = enroller
        val withEvidence = needsEvidence
        attempt =
            scope.async(start = CoroutineStart.LAZY) {
                val result =
                    try {
                        Result.success(work.obtainSession(withEvidence))
                    } catch (cancelled: CancellationException) {
                        throw cancelled
                    } catch (failure: Exception) {
                        // Keystores throw all sorts of things, and OkHttp passes on only IOException.
                        Result.failure(failure as? IOException ?: UnavailableException("keystore").apply { initCause(failure) })
                    }
                synchronized(lock) {
                    ensureActive()
                    finish(result)
                }
                result.getOrThrow()
            }
        attempt?.start()
    }

    private fun finish(result: Result<Session>) {
        attempt = null
        val error = result.exceptionOrNull() as? IOException
        if (error == null) {
            session = result.getOrThrow().also { current.value = State.Ready(it.tier) }
            rest = null
            needsEvidence = false
            return
        }
        // A network that has come back should be noticed soon; a verdict will not change soon.
        val limit = if (error is RefusedException || error is UnavailableException) 3_600_000L else 15_000L
        val failures = (rest?.failures ?: 0) + 1
        rest = Rest(error, platform.time.elapsed() + backOff(failures + 2, (error as? RefusedException)?.retryAfterMillis, limit), failures)
        current.value = State.Failed(error)
    }
}
