package attestgate

import java.io.File
import java.io.FileNotFoundException
import java.io.IOException
import okhttp3.HttpUrl
import okhttp3.HttpUrl.Companion.toHttpUrl

/** What the signature covers of a request's body. */
public class SignedBody private constructor(private val digest: (prefix: ByteArray, limit: Long) -> String?) {
    /** The protocol's `rh` for a request that starts with [prefix]; null if the body is left out. */
    internal fun requestHash(prefix: String, limit: Long): String? = digest(prefix.toByteArray(), limit)

    /** The kinds of body. */
    public companion object {
        /** A request with no body. */
        @JvmField public val EMPTY: SignedBody = of(ByteArray(0))

        /** Nothing is covered, which only `dpop` routes allow. */
        @JvmField public val UNSIGNED: SignedBody = SignedBody { _, _ -> null }

        /** These bytes. */
        @JvmStatic
        public fun of(bytes: ByteArray): SignedBody = SignedBody { prefix, limit ->
            if (bytes.size > limit) null else (prefix + bytes).sha256().base64Url()
        }

        /** This file's bytes, which are hashed as a stream. */
        @JvmStatic
        public fun of(file: File): SignedBody = SignedBody { prefix, limit ->
            if (!file.isFile) throw FileNotFoundException(file.path)
            if (file.length() > limit) null else file.sha256(prefix).base64Url()
        }

        /** The protocol's `rh`, worked out by the caller over the method, target, `Authorization` and body. */
        @JvmStatic public fun requestHash(hash: String): SignedBody = SignedBody { _, _ -> hash }
    }
}

/**
 * What the client needs to know of a request, whichever HTTP stack sends it. Throws [IllegalArgumentException] for a
 * URL that is not HTTP or HTTPS.
 */
public class OutgoingRequest
@JvmOverloads
constructor(
    /** In upper case, as it is sent. */
    public val method: String,
    /** With the path and query exactly as they are sent. */
    public val url: String,
    /** The value of the `Authorization` header. */
    public val authorization: String? = null,
    /** What the signature covers of the body. */
    public val body: SignedBody = SignedBody.EMPTY,
    /** Brings a fresh integrity token from the start. Otherwise the request brings one when the gateway asks. */
    public val isAttested: Boolean = false,
    /** Whether the API may get it twice. By default that holds for idempotent methods. Set it for a GraphQL query. */
    public val isSafeToRepeat: Boolean = isIdempotent(method),
    /** False if the body can be read only once. If it is refused it fails, but the client recovers for the next one. */
    public val canBeResent: Boolean = true,
) {
    internal val httpUrl: HttpUrl = url.toHttpUrl()

    /** From the text as given, since OkHttp's parser escapes characters that another stack may send as they are. */
    private val target: String =
        url.substringBefore('#')
            .substringAfter("://")
            .dropWhile { it != '/' && it != '?' }
            .let { if (it.startsWith("/")) it else "/$it" }

    internal fun hash(limit: Long): String? = body.requestHash("$method\n$target\n${authorization.orEmpty()}\n", limit)
}

/** One attempt at a request. Keep it until the reply is in, for [AttestGate.resolve]. */
public class PreparedRequest
internal constructor(
    /** Set these on the request, and change nothing else before it is sent. */
    public val headers: Map<String, String>,
    internal val request: OutgoingRequest,
    internal val history: Resend,
    internal val session: Session? = null,
    /** The `rh` that it is signed with. */
    internal val hash: String? = null,
    /** Why it goes without a token or without evidence. */
    internal val failure: Failure? = null,
    internal val isSealed: Boolean = false,
)

/** What to do about a refusal: [Resend], or one of these. */
public sealed interface Resolution {
    /** Give the app the response as it is. */
    public data object Deliver : Resolution

    /** Give the app this [error]. */
    public class Fail(public val error: IOException) : Resolution
}

/** Pass this to [AttestGate.prepare], and send the request again. Any wait is already over. */
@ConsistentCopyVisibility
public data class Resend
internal constructor(
    internal val attempts: Int = 0,
    /** How much of the timeout is used. Time on the network does not count. */
    internal val waited: Long = 0,
    internal val needsEvidence: Boolean = false,
    /** The route is enforced, so sending it without credentials is of no use. */
    internal val mustSign: Boolean = false,
    /** False if the gateway takes no seal here, or if the client will not see the reply. */
    internal val maySeal: Boolean = true,
) : Resolution
