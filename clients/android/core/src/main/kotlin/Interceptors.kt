package attestgate

import java.io.IOException
import java.io.InterruptedIOException
import java.net.ProtocolException
import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.async
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.withTimeoutOrNull
import okhttp3.Interceptor
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody
import okhttp3.Response

/**
 * Makes every call to the gateway wait for attestation, be signed, and obey refusals. One that no retry cures is
 * thrown as [RefusedException]. Call this after adding any network interceptor that changes requests.
 */
public fun OkHttpClient.Builder.attestGate(gate: AttestGate): OkHttpClient.Builder =
    addInterceptor(GatingInterceptor(gate)).addNetworkInterceptor(SigningInterceptor(gate))

/** Brings a fresh integrity token from the start. Without this, a request brings one when the gateway asks. */
public fun Request.Builder.attested(): Request.Builder = tag(Attested::class.java, Attested)

private object Attested

/** What the two interceptors share about one call. */
private class Passage(var isAttested: Boolean) {
    var session: Session? = null

    /** A request that is not idempotent has left, and nothing says that it was not carried out. */
    var isInDoubt: Boolean = false

    /** The API answered a request that is not idempotent, as with a redirect, so this attempt cannot start over. */
    var wasCarriedOut: Boolean = false

    /** A hop went to another origin, which must not get to choose what is signed. */
    var hasLeft: Boolean = false

    /** The hop that was sent last, which is the one to repeat after a redirect. */
    var hop: Request? = null
}

private class GatingInterceptor(private val gate: AttestGate) : Interceptor {
    override fun intercept(chain: Interceptor.Chain): Response {
        var request = chain.request()
        val passage = Passage(request.tag(Attested::class.java) != null)
        var attempt = 0
        while (true) {
            attempt++
            passage.wasCarriedOut = false
            if (gate.configuration.covers(request.url())) chain.waitFor { gate.orUnavailable { gate.awaitReady().let { emptyMap() } } }
            val failure: IOException =
                try {
                    val response = chain.proceed(request.newBuilder().tag(Passage::class.java, passage).build())
                    val refusal = response.takeIf { !passage.hasLeft && gate.configuration.covers(it.request().url()) }?.refusal() ?: return response
                    response.close()
                    passage.hop = response.request()
                    refusal
                } catch (unsent: Unsent) {
                    if (passage.wasCarriedOut) throw IOException("the request was carried out, but its next hop could not be signed", unsent.failure)
                    unsent.failure
                }
            request = passage.hop ?: request
            if (attempt >= 4) throw failure
            recover(failure, request, passage, attempt, chain)
        }
    }

    /** Prepares another attempt, or throws. */
    private fun recover(failure: IOException, request: Request, passage: Passage, attempt: Int, chain: Interceptor.Chain) {
        val session = passage.session ?: throw failure
        val refusal = failure as? RefusedException
        val action = refusal?.action ?: if (failure is DeadKeyException) "enroll" else "stop"
        when (action) {
            "attest_request" -> passage.isAttested = true
            "refresh", "reattest", "enroll" -> gate.discard(session, action)
            "retry" -> Unit
            "retry_if_safe" -> if (!request.isIdempotent) throw failure
            else -> throw failure
        }
        val named = refusal?.retryAfterMillis
        // The app is told of a long wait, not kept in it.
        if ((named ?: 0) > gate.configuration.timeoutMillis) throw failure
        if (named != null || action.startsWith("retry")) chain.waitFor { gate.platform.time.sleep(backOff(attempt - 1, named)) }
    }
}

/** Signing failed, so nothing left. OkHttp does not retry this kind of exception. */
private class Unsent(val failure: IOException) : ProtocolException(failure.message)

/** Runs for each redirect, each answer to a 401 and each of OkHttp's own retries, so each is signed afresh. */
private class SigningInterceptor(private val gate: AttestGate) : Interceptor {
    override fun intercept(chain: Interceptor.Chain): Response {
        val request = chain.request()
        val passage = request.tag(Passage::class.java)
        if (!gate.configuration.covers(request.url())) passage?.hasLeft = true
        if (passage == null || passage.hasLeft) return chain.proceed(request)
        if (passage.isInDoubt) throw ProtocolException("the request may have been carried out, so it is not sent again")

        val signed = request.newBuilder()
        val body = gate.signedBody(request)
        // The bytes that were hashed are the bytes that are sent.
        request.body()?.let { if (body != null) signed.method(request.method(), RequestBody.create(it.contentType(), body)) }
        try {
            val headers = chain.waitFor {
                gate.orUnavailable { gate.credentials(request, body, gate.currentSession().also { passage.session = it }, passage.isAttested) }
            }
            headers.forEach { (name, value) -> signed.header(name, value) }
        } catch (failure: IOException) {
            throw Unsent(failure)
        }
        passage.isInDoubt = !request.isIdempotent
        val response = chain.proceed(signed.build())
        val reachedApi = passage.isInDoubt && response.refusal()?.action.let { it == null || it == "retry_if_safe" }
        passage.wasCarriedOut = passage.wasCarriedOut || reachedApi
        // OkHttp repeats a request on its own after a 408, and after a 503 with `Retry-After: 0`.
        passage.isInDoubt = reachedApi && response.code() in setOf(408, 503)
        return response
    }
}

/** Blocks OkHttp's thread for [work], and gives up when the call is cancelled. */
private fun <Value> Interceptor.Chain.waitFor(work: suspend () -> Value): Value =
    try {
        runBlocking {
            val job = async { runCatching { work() } }
            while (withTimeoutOrNull(50) { job.join() } == null) if (call().isCanceled) job.cancel()
            job.await().getOrThrow()
        }
    } catch (_: CancellationException) {
        throw IOException("Canceled")
    } catch (_: InterruptedException) {
        throw InterruptedIOException()
    }
