package attestgate

import java.io.IOException
import java.math.BigInteger
import java.security.MessageDigest
import java.util.UUID
import kotlin.random.Random
import okhttp3.HttpUrl
import okhttp3.Request
import okio.ByteString

internal fun ByteArray.base64Url(): String = ByteString.of(*this).base64Url().trimEnd('=')

internal fun ByteArray.sha256(): ByteArray = MessageDigest.getInstance("SHA-256").digest(this)

internal fun String.sha256(): ByteArray = toByteArray().sha256()

internal val HttpUrl.origin: String
    get() = "${scheme()}://${if (':' in host()) "[${host()}]" else host()}:${port()}"

internal val HttpUrl.target: String
    get() = encodedPath() + (encodedQuery()?.let { "?$it" } ?: "")

internal val Request.isIdempotent: Boolean
    get() = method() in setOf("GET", "HEAD", "PUT", "DELETE", "OPTIONS")

/** Writes texts, numbers, lists and maps. A null member is left out. */
internal fun json(value: Any?): String =
    when (value) {
        is Map<*, *> -> value.filterValues { it != null }.entries.joinToString(",", "{", "}") { json(it.key) + ":" + json(it.value) }
        is List<*> -> value.joinToString(",", "[", "]", transform = ::json)
        is String -> "\"" + value.replace(Regex("[\"\\\\\\x00-\\x1f]")) { "\\u" + it.value[0].code.toString(16).padStart(4, '0') } + "\""
        else -> value.toString()
    }

/** A member of one of the gateway's answers, which are flat and hold nothing that needs escaping. */
internal fun String.member(name: String): String =
    Regex("\"$name\"\\s*:\\s*\"?([^\",}\\s]+)").find(this)?.groupValues?.get(1) ?: throw IOException("the answer is not the gateway's")

/** Doubles with each failure, with jitter, and never comes before the time that the gateway named. */
internal fun backOff(failures: Int, retryAfter: Long? = null, limit: Long = 600_000): Long =
    (retryAfter ?: 0) + (minOf(500L shl minOf(failures, 20), limit) * Random.nextDouble(0.5, 1.0)).toLong()

/** The key is gone, as after a restore to another device. */
internal class DeadKeyException : IOException("the session key is gone")

/** Makes proofs with one session key. */
internal class Signer(private val platform: Platform, private val alias: String) {
    private val jwk: Map<String, String> =
        (platform.keys.publicKey(alias) ?: throw DeadKeyException()).w.let {
            mapOf("crv" to "P-256", "kty" to "EC", "x" to fixed(it.affineX).base64Url(), "y" to fixed(it.affineY).base64Url())
        }
    val thumbprint: String = json(jwk).sha256().base64Url()

    fun proof(method: String, url: HttpUrl, claims: Map<String, String?>): String {
        val usual = mapOf("jti" to UUID.randomUUID().toString(), "htm" to method, "htu" to url.origin + url.encodedPath(), "iat" to platform.time.date() / 1000)
        val header = mapOf("typ" to "dpop+jwt", "alg" to "ES256", "jwk" to jwk)
        val input = listOf(header, usual + claims).joinToString(".") { json(it).toByteArray().base64Url() }
        val der = platform.keys.sign(alias, input.toByteArray()) ?: throw DeadKeyException()
        // SEQUENCE { INTEGER r, INTEGER s }, each with a one-byte length.
        val split = 4 + der[3]
        val raw = fixed(BigInteger(1, der.copyOfRange(4, split))) + fixed(BigInteger(1, der.copyOfRange(split + 2, der.size)))
        return input + "." + raw.base64Url()
    }

    private fun fixed(number: BigInteger): ByteArray = (ByteArray(32) + number.toByteArray()).takeLast(32).toByteArray()
}
