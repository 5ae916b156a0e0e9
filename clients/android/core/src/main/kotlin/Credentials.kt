package attestgate

import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.runInterruptible
import okhttp3.Request
import okio.Buffer

/**
 * Headers for one sending of [request], for web views, players and other HTTP stacks. With [reusable] they are the
 * token alone, which `token` routes take until it expires. Empty for an origin that is not configured.
 */
public suspend fun AttestGate.headers(request: Request, reusable: Boolean = false): Map<String, String> {
    if (!configuration.covers(request.url())) return emptyMap()
    return orUnavailable {
        val session = currentSession()
        if (reusable) mapOf("X-Attest-Token" to session.token) else credentials(request, signedBody(request), session, attested = false)
    }
}

/** Headers with which [request] can be sent later, as by DownloadManager. The route must take grants. */
public suspend fun AttestGate.grant(request: Request, bodySha256: ByteArray? = null, lifetimeSeconds: Long? = null, uses: Int = 1): Map<String, String> {
    val url = request.url()
    if (!configuration.covers(url)) return emptyMap()
    val base = if (url.origin == configuration.gateway.origin) configuration.gateway else url.newBuilder().encodedPath("/").query(null).build()
    val body = mapOf("method" to request.method(), "target" to url.target, "body_sha256" to bodySha256?.base64Url(), "expires_in" to lifetimeSeconds, "uses" to uses)
    val call = http.newBuilder().attestGate(this).build().newCall(post(base, "grant", body))
    return mapOf("X-Attest-Grant" to runInterruptible(Dispatchers.IO) { call.execute().use { it.peekBody(4096).string() } }.member("grant"))
}

/** The headers that [make] gives or, if the app has opted in, the reason why there are none. */
internal inline fun AttestGate.orUnavailable(make: () -> Map<String, String>): Map<String, String> =
    try {
        make()
    } catch (failure: UnavailableException) {
        if (configuration.sendsUnavailable) mapOf("X-Attest-Unavailable" to failure.reason) else throw failure
    }

/** The bytes to sign; null for a body that is too large. */
internal fun AttestGate.signedBody(request: Request): ByteArray? {
    val body = request.body() ?: return ByteArray(0)
    return if (body.contentLength() > configuration.maximumSignedBody) null else Buffer().also(body::writeTo).readByteArray()
}

internal suspend fun AttestGate.credentials(request: Request, body: ByteArray?, session: Session, attested: Boolean): Map<String, String> {
    val covered = "${request.method()}\n${request.url().target}\n${request.headers("Authorization").joinToString(", ")}\n"
    val hash = body?.takeIf { it.size <= configuration.maximumSignedBody }?.let { (covered.toByteArray() + it).sha256().base64Url() }
    val headers = mutableMapOf("X-Attest-Token" to session.token)
    val challenge = if (attested && hash != null) enroller.challenge("request") else null
    if (challenge != null) headers["X-Attest-Evidence"] = enroller.evidence("request.$challenge.${session.signer.thumbprint}.$hash")
    val claims = mapOf("ath" to session.token.sha256().base64Url(), "rh" to hash, "nonce" to challenge)
    headers["X-Attest-DPoP"] = session.signer.proof(request.method(), request.url(), claims)
    return headers
}
