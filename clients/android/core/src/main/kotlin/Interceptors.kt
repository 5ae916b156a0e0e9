package attestgate

import java.io.Closeable
import java.io.IOException
import java.net.ProtocolException
import java.util.IdentityHashMap
import okhttp3.Call
import okhttp3.FormBody
import okhttp3.Interceptor
import okhttp3.MultipartBody
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody
import okhttp3.Response

/**
 * Makes every call to the gateway be signed and obey refusals. One that no retry cures is thrown as
 * [RefusedException]. Call this after adding any interceptor that changes requests.
 */
public fun OkHttpClient.Builder.attestGate(gate: AttestGate): OkHttpClient.Builder =
    addInterceptor(GatingInterceptor(gate)).addNetworkInterceptor(SigningInterceptor(gate))

/** Brings a fresh integrity token from the start. Without this, a request brings one when the gateway asks. */
public fun Request.Builder.attested(): Request.Builder = tag(Attested::class.java, Attested)

/** Treats a POST as a GET is: it may be sent again even if the API has seen it. For a GraphQL query, say. */
public fun Request.Builder.safeToRepeat(): Request.Builder = tag(SafeToRepeat::class.java, SafeToRepeat)

/** Streams the body without reading it first, and leaves it out of the signature, which only `dpop` routes allow. */
public fun Request.Builder.unsignedBody(): Request.Builder = tag(UnsignedBody::class.java, UnsignedBody)

/** The tag that [attested] sets, for Retrofit's `@Tag`. */
public object Attested

/** The tag that [safeToRepeat] sets. */
public object SafeToRepeat

/** The tag that [unsignedBody] sets. */
public object UnsignedBody

/** What the two interceptors share about one call. */
private class Passage(private val gate: AttestGate, private val first: Request, private val call: Call) : Closeable {
    private val bodies = IdentityHashMap<RequestBody, HeldBody>()
    var history: Resend = Resend()

    /** Made before connecting, so that no connection is held while Play is asked. */
    var preparedEarly: PreparedRequest? = null
    var lastSent: PreparedRequest? = null

    /** A request that is not safe to repeat has left, and nothing says that it was not carried out. */
    var isInDoubt: Boolean = false
    var networkFailure: IOException? = null

    /** The API answered a request that is not safe to repeat, as with a redirect, so this attempt cannot start over. */
    var wasCarriedOut: Boolean = false

    /** A hop went to another origin, which must not get to choose what is signed. */
    var hasLeft: Boolean = false

    val wantsEvidence: Boolean
        get() = history.needsEvidence || first.tag(Attested::class.java) != null

    /** Reads each body once, however often it is sent. */
    fun hold(body: RequestBody?): HeldBody {
        if (body == null) return HeldBody.NONE
        bodies[body]?.let { return it }
        val held =
            if (first.tag(UnsignedBody::class.java) != null) HeldBody.untouched(body)
            else HeldBody.of(body, gate.configuration.maximumSignedBody, call::isCanceled)
        bodies[body] = held
        bodies[held.body] = held
        return held
    }

    fun describe(request: Request): OutgoingRequest {
        val signed = hold(request.body()).signed
        // Another interceptor may have wrapped a body that can be read only once.
        val canBeResent = request.body() == null || bodies.values.all { it.canBeResent }
        val isSafe = isIdempotent(request.method()) || first.tag(SafeToRepeat::class.java) != null
        return OutgoingRequest(request.method(), request.url().toString(), request.authorization, signed, wantsEvidence, isSafe, canBeResent)
    }

    fun <Value> waitFor(work: suspend () -> Value): Value = rethrowingCause { gate.scheduler.block(call::isCanceled, work) }

    override fun close() = bodies.values.forEach { it.close() }
}

/** Waits for a token before a connection is made, and sends again as refusals say. */
internal class GatingInterceptor(private val gate: AttestGate) : Interceptor {
    private val configuration = gate.configuration

    /**
     * Evidence covers the finished request. If later interceptors change requests, making it early only wastes Play's
     * quota.
     */
    @Volatile private var areRequestsFinal = true

    override fun intercept(chain: Interceptor.Chain): Response = Passage(gate, chain.request(), chain.call()).use { deliver(chain, it) }

    private fun deliver(chain: Interceptor.Chain, passage: Passage): Response {
        var request = withRepeatableBody(chain.request(), passage)
        while (true) {
            getReady(request, passage)
            val response = send(request, passage, chain)
            val refusal = response.takeIf { !passage.hasLeft && configuration.covers(it.request().url()) }?.refusal() ?: return response
            // A WebSocket's handshake does not pass the signing interceptor.
            val handling = passage.lastSent?.let { RefusalHandling(gate, refusal, it) }
            if (handling?.isForTheApp != true) response.close()
            when (val resolution = passage.waitFor { handling?.resolve() ?: Resolution.Fail(refusal) }) {
                is Resend -> passage.history = resolution
                Resolution.Deliver -> return response
                is Resolution.Fail -> throw resolution.error
            }
            // After a redirect, only the last hop is repeated.
            if (response.priorResponse() != null) request = response.request()
        }
    }

    /** A later interceptor may wrap the body anew for each attempt, so a stream has to be read before it gets there. */
    private fun withRepeatableBody(request: Request, passage: Passage): Request {
        val body = request.body()?.takeIf { configuration.covers(request.url()) } ?: return request
        // Other interceptors look for OkHttp's own types.
        if ((body is FormBody || body is MultipartBody) && !body.mayBeReadOnce) return request
        return request.newBuilder().method(request.method(), passage.hold(body).body).build()
    }

    private fun getReady(request: Request, passage: Passage) {
        if (!configuration.covers(request.url()) || request.cacheControl().onlyIfCached()) return
        if (passage.wantsEvidence && areRequestsFinal) {
            val outgoing = passage.describe(request)
            passage.preparedEarly = passage.waitFor { gate.prepare(outgoing, passage.history) }.also { passage.history = it.history }
            return
        }
        val wait = Wait(gate, request.url(), passage.history)
        passage.waitFor {
            try {
                wait.session()
            } catch (failure: IOException) {
                wait.tolerate(failure)
            }
        }
        passage.history = passage.history.run { copy(waited = waited + wait.spent) }
    }

    private fun send(request: Request, passage: Passage, chain: Interceptor.Chain): Response {
        passage.wasCarriedOut = false
        passage.lastSent = null
        try {
            val response = chain.proceed(request.newBuilder().tag(Passage::class.java, passage).build())
            if (passage.preparedEarly != null && passage.lastSent != null) areRequestsFinal = false
            return response
        } catch (unsent: Unsent) {
            if (!passage.wasCarriedOut) throw unsent.failure
            throw PossiblyCarriedOutException("the request was carried out, but its next hop could not be signed").apply { initCause(unsent.failure) }
        } finally {
            passage.preparedEarly = null
        }
    }
}

/** Signing or reading the body failed, so no whole request left. OkHttp does not retry this kind of exception. */
internal class Unsent(val failure: IOException) : ProtocolException(failure.message)

/** Runs for each redirect, each answer to a 401 and each of OkHttp's own retries, so each is signed afresh. */
internal class SigningInterceptor(private val gate: AttestGate) : Interceptor {
    override fun intercept(chain: Interceptor.Chain): Response {
        val request = chain.request()
        val passage = request.tag(Passage::class.java)
        if (!gate.configuration.covers(request.url())) passage?.hasLeft = true
        if (passage == null || passage.hasLeft) return chain.proceed(request)
        if (passage.isInDoubt) throw PossiblyCarriedOutException().apply { initCause(passage.networkFailure) }

        val prepared =
            try {
                prepare(request, passage)
            } catch (failure: IOException) {
                throw Unsent(failure)
            }
        val signed = request.newBuilder().method(request.method(), passage.hold(request.body()).body)
        for ((name, value) in prepared.headers) signed.header(name, value)
        passage.lastSent = prepared
        passage.isInDoubt = !prepared.request.isSafeToRepeat
        val response =
            try {
                chain.proceed(signed.build())
            } catch (failure: IOException) {
                passage.networkFailure = failure
                throw failure
            }
        val reachedApi = passage.isInDoubt && response.refusal()?.action.let { it == null || it == "retry_if_safe" }
        passage.wasCarriedOut = passage.wasCarriedOut || reachedApi
        // OkHttp repeats a request on its own after a 408, and after a 503 with `Retry-After: 0`.
        passage.isInDoubt = reachedApi && response.code() in setOf(408, 503)
        return response
    }

    private fun prepare(request: Request, passage: Passage): PreparedRequest {
        val outgoing = passage.describe(request)
        val early = passage.preparedEarly
        // The hash covers the method, the target, `Authorization` and the body.
        if (early != null && early.request.url == outgoing.url && early.hash == outgoing.hash(gate.configuration.maximumSignedBody)) {
            passage.preparedEarly = null
            return early
        }
        return passage.waitFor { gate.prepare(outgoing, passage.history) }
    }
}

internal val Request.authorization: String
    get() = headers("Authorization").joinToString(", ")
