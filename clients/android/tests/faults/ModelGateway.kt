package attestgate.faults

import attestgate.base64Url
import attestgate.sha256
import okhttp3.Protocol
import okhttp3.Request
import okhttp3.Response
import okhttp3.ResponseBody.Companion.toResponseBody
import okio.Buffer
import okio.ByteString.Companion.decodeBase64

internal fun Request.reply(status: Int, body: String = "", vararg headers: Pair<String, String>): Response =
    Response.Builder()
        .request(this)
        .protocol(Protocol.HTTP_1_1)
        .code(status)
        .message("")
        .body(body.toResponseBody())
        .apply { headers.forEach { header(it.first, it.second) } }
        .build()

internal fun Request.refuse(code: String, action: String, retryAfter: Int? = null): Response =
    reply(
        403,
        "",
        "X-Attest-Error" to code,
        "X-Attest-Action" to action,
        *listOfNotNull(retryAfter?.let { "Retry-After" to "$it" }).toTypedArray(),
    )

private fun String.field(name: String): String? =
    substringAfter("\"$name\":\"", "").substringBefore('"').ifEmpty { null }

/** The gateway's rules for one phone, without cryptography: evidence is the very hash that it covers. */
internal class ModelGateway(private val now: () -> Long) {
    private class Install(val isKeyAttested: Boolean, var verdictAt: Long?, var isPending: Boolean = false)

    private class Token(val key: String, val expiresAt: Long, val tier: String)

    private val challenges = HashMap<String, Long>()
    private val installs = HashMap<String, Install>()
    private val tokens = HashMap<String, Token>()
    private val proofs = HashSet<String>()
    private var count = 0

    /** What reached the API, by path: the method and the body. */
    val arrivals = HashMap<String, MutableList<String>>()
    var isGoogleDown = false

    fun changeEpoch() {
        tokens.clear()
        challenges.clear()
    }

    fun forgetInstalls() = installs.clear()

    fun answer(request: Request): Response {
        val body = Buffer().also { request.body?.writeTo(it) }.readUtf8()
        val parts = request.header("X-Attest-DPoP")?.split(".")?.map { it.decodeBase64()!!.utf8() }
        val key = parts?.let { it[0].substringAfter("\"jwk\":").dropLast(1).sha256().base64Url() }.orEmpty()
        val claims = parts?.get(1).orEmpty()
        check(parts == null || proofs.add(claims.field("jti")!!)) { "a proof was sent twice" }
        return when (val path = request.url.encodedPath) {
            "/attest/v1/challenge" ->
                request.reply(200, """{"challenge":"${"c${count++}".also { challenges[it] = now() }}"}""")
            "/attest/v1/enroll",
            "/attest/v1/session" -> issue(request, path.substringAfterLast('/'), body, key, claims.field("nonce")!!)
            else -> {
                val refusal = judge(request, body, key, claims).takeIf { !path.startsWith("/observed") }
                refusal
                    ?: request.reply(200).also { arrivals.getOrPut(path, ::mutableListOf) += "${request.method} $body" }
            }
        }
    }

    private fun consume(challenge: String?) = challenges.remove(challenge)?.let { now() - it < 120_000 } == true

    private fun issue(request: Request, purpose: String, body: String, key: String, challenge: String): Response {
        val verdict = body.field("integrity_token")
        check(verdict == null || verdict == "$purpose.$challenge.$key".sha256().base64Url()) {
            "a verdict is not bound"
        }
        val install =
            if (purpose == "enroll") Install("[]" !in body, null)
            else installs[key] ?: return request.refuse("install_unknown", "enroll")
        val lacksPlay = verdict == null && request.header("X-Attest-Unavailable") != null
        if (verdict == null && !lacksPlay && install.verdictAt?.let { now() - it > 86_400_000 } == true)
            return request.refuse("attestation_stale", "reattest")
        if (!consume(challenge)) return request.refuse("challenge_invalid", "retry")
        if (verdict != null) {
            // A trusted chain does without its first verdict while Google is down.
            if (isGoogleDown && (install.verdictAt != null || !install.isKeyAttested))
                return request.refuse("vendor_unavailable", "retry")
            install.isPending = isGoogleDown
            if (!isGoogleDown) install.verdictAt = now()
        }
        installs[key] = install
        val tier = if (install.isKeyAttested && install.verdictAt != null && !lacksPlay) "standard" else "low"
        val text =
            "t${count++}." +
                """{"iat":${now() / 1000},"attested_at":${(install.verdictAt ?: now()) / 1000}}"""
                    .toByteArray()
                    .base64Url()
        tokens[text] = Token(key, now() + 600_000, tier)
        val pending = if (install.isPending) ""","verdict_pending":true""" else ""
        return request.reply(200, """{"access_token":"$text","expires_in":600,"tier":"$tier"$pending}""")
    }

    private fun judge(request: Request, body: String, key: String, claims: String): Response? {
        val text = request.header("X-Attest-Token") ?: return request.refuse("credentials_missing", "refresh")
        val hash = "${request.method}\n${request.url.encodedPath}\n\n$body".sha256().base64Url()
        check(claims.field("rh") in setOf(hash, null) && claims.field("ath") == text.sha256().base64Url()) {
            "a proof is for another request"
        }
        val token = tokens[text]?.takeIf { now() < it.expiresAt } ?: return request.refuse("token_expired", "refresh")
        check(token.key == key) { "a token came with another key" }
        if (key !in installs) return request.refuse("install_unknown", "enroll")
        if (installs.getValue(key).isPending) return request.refuse("vendor_unavailable", "retry", 60)
        if (token.tier != "standard") return request.refuse("tier_insufficient", "stop")
        if (!request.url.encodedPath.startsWith("/attested")) return null
        val evidence =
            request.header("X-Attest-Evidence") ?: return request.refuse("evidence_required", "attest_request")
        check(evidence == "request.${claims.field("nonce")}.$key.$hash".sha256().base64Url()) {
            "evidence is not bound"
        }
        return if (consume(claims.field("nonce"))) null else request.refuse("challenge_invalid", "retry")
    }
}
