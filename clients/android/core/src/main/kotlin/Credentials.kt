package attestgate

import java.io.File
import java.io.IOException
import kotlinx.coroutines.withContext
import okhttp3.Request

/**
 * Headers for one attempt at [request], for web views and players. With [reusable] they are the token alone, which
 * `token` routes take until it expires. Empty for an origin that is not configured. A body that may be readable only
 * once is left unread and unsigned. If the body is sent apart from the request, use [AttestGate.prepare].
 */
public suspend fun AttestGate.headers(request: Request, reusable: Boolean = false): Map<String, String> {
    if (!configuration.covers(request.url)) return emptyMap()
    if (reusable) {
        val wait = Wait(this, request.url, Resend())
        return try {
            mapOf("X-Attest-Token" to wait.session().token.text)
        } catch (failure: IOException) {
            mapOf("X-Attest-Unavailable" to rethrowingCause { wait.tolerate(failure) }.reason)
        }
    }
    val body =
        withContext(scheduler.background) {
            request.body?.let {
                if (it.mayBeReadOnce) SignedBody.UNSIGNED
                else HeldBody.of(it, configuration.maximumSignedBody) { false }.signed
            }
        }
    return prepare(
            OutgoingRequest(request.method, request.url.toString(), request.authorization, body ?: SignedBody.EMPTY),
            Resend(maySeal = false),
        )
        .headers
}

/**
 * Headers with which [request] can be sent later, as by DownloadManager. The route must take grants. Unless a token is
 * required, they are `X-Attest-Unavailable` when no grant can be had for now.
 */
public suspend fun AttestGate.grant(
    request: Request,
    bodySha256: ByteArray? = null,
    lifetimeSeconds: Long? = null,
    uses: Int = 1,
): Map<String, String> {
    val url = request.url
    if (!configuration.covers(url)) return emptyMap()
    val base =
        if (url.origin == configuration.gateway.origin) configuration.gateway
        else url.newBuilder().encodedPath("/").query(null).build()
    val later = mapOf("method" to request.method, "target" to url.target, "body_sha256" to bodySha256?.base64Url())
    val body = json(later + mapOf("expires_in" to lifetimeSeconds, "uses" to uses))
    // No user is waiting for a background transfer, so wait the full timeout for a token.
    val history = Resend(mustSign = true, maySeal = false)
    var hasToken = false
    try {
        Wait(this, url, history).session()
        hasToken = true
        return mapOf("X-Attest-Grant" to deliver(post(base, "grant", body), body, history).member("grant"))
    } catch (error: IOException) {
        val failure = Failure.of(error)
        val isDenied = hasToken && (failure.error as? RefusedException)?.asksForRetry == false
        if (configuration.requiresToken || isDenied) throw failure.error
        return mapOf("X-Attest-Unavailable" to failure.reason)
    }
}

/** As [grant], for an upload of [file], which is hashed as a stream so that the grant covers it. */
public suspend fun AttestGate.grantForFile(
    request: Request,
    file: File,
    lifetimeSeconds: Long? = null,
    uses: Int = 1,
): Map<String, String> = grant(request, withContext(scheduler.background) { file.sha256() }, lifetimeSeconds, uses)

/** Sends a signed request to one of the gateway's endpoints, and gives the answer's body. */
private suspend fun AttestGate.deliver(request: Request, body: String, first: Resend): String {
    val outgoing = OutgoingRequest(request.method, request.url.toString(), body = SignedBody.of(body.toByteArray()))
    val send: suspend (Map<String, String>) -> Reply = { headers ->
        api.send(request.newBuilder().apply { for ((name, value) in headers) header(name, value) }.build())
    }
    val reply = perform(outgoing, first, send) { it.refusal }
    return if (reply.refusal == null) reply.body else throw reply.refusal
}
