package attestgate

import java.io.File
import java.io.IOException
import java.security.MessageDigest
import okhttp3.HttpUrl
import okio.ByteString.Companion.toByteString

internal const val HOUR: Long = 3_600_000
internal const val DAY: Long = 24 * HOUR

internal fun ByteArray.base64Url(): String = toByteString().base64Url().trimEnd('=')

internal fun ByteArray.sha256(): ByteArray = MessageDigest.getInstance("SHA-256").digest(this)

internal fun String.sha256(): ByteArray = toByteArray().sha256()

/** The digest of [prefix] and then this file, which is read a piece at a time. */
internal fun File.sha256(prefix: ByteArray = ByteArray(0)): ByteArray {
    val digest = MessageDigest.getInstance("SHA-256").apply { update(prefix) }
    forEachBlock { bytes, count -> digest.update(bytes, 0, count) }
    return digest.digest()
}

internal val HttpUrl.origin: String
    get() = "${scheme}://${if (':' in host) "[${host}]" else host}:${port}"

internal val HttpUrl.target: String
    get() = encodedPath + (encodedQuery?.let { "?$it" } ?: "")

internal fun isIdempotent(method: String): Boolean = method in setOf("GET", "HEAD", "PUT", "DELETE", "OPTIONS")

private val NEEDS_ESCAPE = Regex("[\"\\\\\\x00-\\x1f]")

/** A text as it stood in one of the gateway's answers, which [json] writes back unchanged. */
internal class QuotedText(private val quoted: String) {
    override fun toString(): String = quoted
}

internal fun String.quotedMember(name: String): QuotedText? =
    Regex(""""$name"\s*:\s*("(?:[^"\\]|\\.)*")""").find(this)?.let { QuotedText(it.groupValues[1]) }

/** Writes texts, numbers, lists and maps. A null member is left out. */
internal fun json(value: Any?): String =
    when (value) {
        is Map<*, *> ->
            value
                .filterValues { it != null }
                .entries
                .joinToString(",", "{", "}") { json(it.key) + ":" + json(it.value) }
        is List<*> -> value.joinToString(",", "[", "]", transform = ::json)
        is String ->
            "\"" + value.replace(NEEDS_ESCAPE) { "\\u" + it.value[0].code.toString(16).padStart(4, '0') } + "\""
        else -> value.toString()
    }

/** A member of one of the gateway's answers, which are flat and hold nothing that needs escaping. */
internal fun String.member(name: String): String =
    Regex("\"$name\"\\s*:\\s*\"?([^\",}\\s]+)").find(this)?.groupValues?.get(1)
        ?: throw IOException("the answer is not the gateway's")
