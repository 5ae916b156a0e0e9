package attestgate

import java.io.Closeable
import java.io.IOException
import java.net.ProtocolException
import java.net.SocketException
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
 * Makes every call to the gateway be signed and obey refusals. One that no retry fixes is thrown as [RefusedException].
 * Call this after adding any interceptor that changes requests.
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

/**
 * What a network interceptor that runs after the signing one last made of `Authorization`. Nothing can be signed later
 * than that, so the next request is signed with the value that it is going to have.
 */
private class LateLogin {
    @Volatile private var last: Pair<String, String>? = null

    fun expectedFor(request: Request): String =
        request.authorization.let { given -> last?.takeIf { it.first == given }?.second ?: given }

    fun learn(given: Request, sent: Request) {
        last = (given.authorization to sent.authorization).takeIf { it.first != it.second }
    }
}

/** What the two interceptors share about one call. */
private class CallState(
    private val gate: AttestGate,
    private val first: Request,
    private val call: Call,
    val lateLogin: LateLogin,
) : Closeable {
    private val bodies = IdentityHashMap<RequestBody, HeldBody>()
    var history: Resend = Resend()

    /** Made before connecting, so that no connection is held while Play is asked. */
    var preparedEarly: PreparedRequest? = null
    var lastSent: PreparedRequest? = null

    /** [lastSent] left with another `Authorization` than it was signed with. */
    var wasLoginChanged: Boolean = false

    /** A request that is not safe to repeat has left, and nothing says that it was not carried out. */
    var mayHaveReachedApi: Boolean = false
    var networkFailure: IOException? = null

    /** The API answered a request that is not safe to repeat, as with a redirect, so this attempt cannot start over. */
    var wasCarriedOut: Boolean = false

    /** A hop went to another origin, which must not get to choose what is signed. */
    var hasLeftOrigin: Boolean = false

    val wantsEvidence: Boolean
        get() = history.needsEvidence || first.tag(Attested::class.java) != null

    /** Reads each body once, however often it is sent. */
    fun hold(body: RequestBody?): HeldBody {
        if (body == null) return HeldBody.NONE
        bodies[body]?.let {
            return it
        }
        val held =
            if (first.tag(UnsignedBody::class.java) != null) HeldBody.untouched(body)
            else HeldBody.of(body, gate.configuration.maximumSignedBody, call::isCanceled)
        bodies[body] = held
        bodies[held.body] = held
        return held
    }

    fun describe(request: Request): OutgoingRequest {
        val signed = hold(request.body).signed
        // Another interceptor may have wrapped a body that can be read only once.
        val canBeResent = request.body == null || bodies.values.all { it.canBeResent }
        val isSafe = isIdempotent(request.method) || first.tag(SafeToRepeat::class.java) != null
        return OutgoingRequest(
            request.method,
            request.url.toString(),
            lateLogin.expectedFor(request),
            signed,
            wantsEvidence,
            isSafe,
            canBeResent,
        )
    }

    fun <Value> waitFor(work: suspend () -> Value): Value = rethrowingCause {
        gate.scheduler.block(call::isCanceled, work)
    }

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
    private val lateLogin = LateLogin()

    override fun intercept(chain: Interceptor.Chain): Response =
        CallState(gate, chain.request(), chain.call(), lateLogin).use { deliver(chain, it) }

    private fun deliver(chain: Interceptor.Chain, state: CallState): Response {
        var request = withRepeatableBody(chain.request(), state)
        while (true) {
            getReady(request, state)
            val response = send(request, state, chain)
            val refusal =
                response.takeIf { !state.hasLeftOrigin && configuration.covers(it.request.url) }?.refusal()
                    ?: return response
            // A WebSocket's handshake does not pass the signing interceptor.
            val handling = state.lastSent?.let { RefusalHandling(gate, refusal, it) }
            if (handling?.isDeliveredAsIs != true) response.close()
            val resolution =
                signingAgain(refusal, state) ?: state.waitFor { handling?.resolve() ?: Resolution.Fail(refusal) }
            when (resolution) {
                is Resend -> state.history = resolution
                Resolution.Deliver -> return response
                is Resolution.Fail -> throw resolution.error
            }
            // After a redirect, only the last hop is repeated.
            if (response.priorResponse != null) request = response.request
        }
    }

    /** The gateway did not forward the request, and the login that it left with is known by now. */
    private fun signingAgain(refusal: RefusedException, state: CallState): Resend? {
        val isCurable =
            refusal.code == "request_mismatch" && state.wasLoginChanged && state.lastSent?.request?.canBeResent == true
        return state.history
            .takeIf { isCurable && it.attempts + 1 < MAXIMUM_ATTEMPTS }
            ?.run { copy(attempts = attempts + 1) }
    }

    /** A later interceptor may wrap the body anew for each attempt, so a stream has to be read before it gets there. */
    private fun withRepeatableBody(request: Request, state: CallState): Request {
        val body = request.body?.takeIf { configuration.covers(request.url) } ?: return request
        // Other interceptors look for OkHttp's own types.
        if ((body is FormBody || body is MultipartBody) && !body.mayBeReadOnce) return request
        return request.newBuilder().method(request.method, state.hold(body).body).build()
    }

    private fun getReady(request: Request, state: CallState) {
        if (!configuration.covers(request.url) || request.cacheControl.onlyIfCached) return
        if (state.wantsEvidence && areRequestsFinal) {
            val outgoing = state.describe(request)
            state.preparedEarly =
                state.waitFor { gate.prepare(outgoing, state.history) }.also { state.history = it.history }
            return
        }
        val wait = Wait(gate, request.url, state.history)
        state.waitFor {
            try {
                wait.session()
            } catch (failure: IOException) {
                wait.tolerate(failure)
            }
        }
        state.history = state.history.run { copy(waited = waited + wait.spent) }
    }

    private fun send(request: Request, state: CallState, chain: Interceptor.Chain): Response {
        state.wasCarriedOut = false
        state.lastSent = null
        try {
            val response = proceed(request.newBuilder().tag(CallState::class.java, state).build(), state, chain)
            if (state.preparedEarly != null && state.lastSent != null) areRequestsFinal = false
            return response
        } catch (unsent: NotSentException) {
            if (!state.wasCarriedOut) throw unsent.failure
            throw PossiblyCarriedOutException("the request was carried out, but its next hop could not be signed")
                .apply { initCause(unsent.failure) }
        } finally {
            state.preparedEarly = null
        }
    }

    /** Each try closes one of the pool's stale connections. */
    private fun proceed(request: Request, state: CallState, chain: Interceptor.Chain): Response {
        repeat(MAXIMUM_STALE_CONNECTIONS) {
            try {
                return chain.proceed(request)
            } catch (stale: StaleConnectionException) {
                if (state.wasCarriedOut) throw stale
            }
        }
        return chain.proceed(request)
    }

    private companion object {
        /** OkHttp keeps five idle connections, unless the app asks for more. */
        const val MAXIMUM_STALE_CONNECTIONS = 64
    }
}

/** Signing or reading the body failed, so no whole request left. OkHttp does not retry this kind of exception. */
internal open class NotSentException(val failure: IOException) : ProtocolException(failure.message)

private class StaleConnectionException : NotSentException(SocketException("the server closed the connection"))

/** Runs for each redirect, each answer to a 401 and each of OkHttp's own retries, so each is signed afresh. */
internal class SigningInterceptor(private val gate: AttestGate) : Interceptor {
    override fun intercept(chain: Interceptor.Chain): Response {
        val request = chain.request()
        val state = request.tag(CallState::class.java)
        if (!gate.configuration.covers(request.url)) state?.hasLeftOrigin = true
        if (state == null || state.hasLeftOrigin) return chain.proceed(request)
        if (state.mayHaveReachedApi) throw PossiblyCarriedOutException().apply { initCause(state.networkFailure) }

        val prepared =
            try {
                prepare(request, state)
            } catch (failure: IOException) {
                throw NotSentException(failure)
            }
        val goesOnlyOnce = !prepared.request.isSafeToRepeat || !prepared.request.canBeResent
        if (goesOnlyOnce && chain.connection()?.closeIfStale() == true) {
            state.preparedEarly = prepared
            throw StaleConnectionException()
        }
        val signed = request.newBuilder().method(request.method, state.hold(request.body).body)
        for ((name, value) in prepared.headers) signed.header(name, value)
        state.lastSent = prepared
        state.mayHaveReachedApi = !prepared.request.isSafeToRepeat
        val response =
            try {
                chain.proceed(signed.build())
            } catch (failure: IOException) {
                state.networkFailure = failure
                if (failure.provesUnprocessed) state.mayHaveReachedApi = false
                throw failure
            }
        state.wasLoginChanged = response.request.authorization != prepared.request.authorization
        state.lateLogin.learn(request, response.request)
        val reachedApi =
            state.mayHaveReachedApi && response.refusal()?.action.let { it == null || it == "retry_if_safe" }
        state.wasCarriedOut = state.wasCarriedOut || reachedApi
        // OkHttp repeats a request on its own after a 408, and after a 503 with `Retry-After: 0`.
        state.mayHaveReachedApi = reachedApi && response.code in setOf(408, 503)
        return response
    }

    private fun prepare(request: Request, state: CallState): PreparedRequest {
        val outgoing = state.describe(request)
        val early = state.preparedEarly
        // The hash covers the method, the target, `Authorization` and the body.
        if (
            early != null &&
                early.request.url == outgoing.url &&
                early.hash == outgoing.hash(gate.configuration.maximumSignedBody)
        ) {
            state.preparedEarly = null
            return early
        }
        return state.waitFor { gate.prepare(outgoing, state.history) }
    }
}

internal val Request.authorization: String
    get() = headers("Authorization").joinToString(", ")
