package attestgate

import java.io.IOException
import java.net.ProtocolException
import okhttp3.Response

/** One of Google Play's dialogs, with which the user can repair what is wrong. [dialogCode] is Play's number for it. */
public enum class Remedy(public val dialogCode: Int) {
    /** Get the app from Play. */
    GET_LICENSED(1),

    /** Close unknown apps that can capture the screen or control the device. */
    CLOSE_UNKNOWN_ACCESS_RISK(2),

    /** Close all such apps. */
    CLOSE_ALL_ACCESS_RISK(3),

    /** Repair Play services, the licence or the device's integrity. */
    GET_INTEGRITY(4),

    /** The same, up to the strong label. */
    GET_STRONG_INTEGRITY(5),
}

/** The dialog for one of Play's errors, if Google says that the user can fix it. */
internal fun remedyFor(playErrorCode: Int?): Remedy? =
    Remedy.GET_INTEGRITY.takeIf { playErrorCode in setOf(-1, -2, -4, -6, -9, -14, -15) }

/** Looks up a header of a reply. */
public fun interface HeaderLookup {
    /** The value, whatever the case of [name], or null. */
    public fun header(name: String): String?
}

/** The gateway's answer to a request that did not pass. */
public open class RefusedException
@JvmOverloads
constructor(
    /** The cause, such as `tier_insufficient`. */
    public val code: String,
    /** What the gateway says to do, such as `stop`. */
    public val action: String,
    /** Give this to the gateway's operator, whose log says why. */
    public val requestId: String? = null,
    /** How long to wait before sending again. */
    public val retryAfterMillis: Long? = null,
    /** The dialog that can fix it. */
    public val remedy: Remedy? = null,
    /** Why Play gave no verdict, if that may be the cause. */
    public val playErrorCode: Int? = null,
) : IOException("attestgate refused: $code") {
    /** The API may have acted on the request, so it was not sent again. */
    public val mayHaveBeenCarriedOut: Boolean
        get() = action == "retry_if_safe"

    internal val asksForRetry: Boolean
        get() = action.startsWith("retry")

    /** Reads refusals from replies. */
    public companion object {
        /** Reads a reply from any HTTP stack. Null if it is no refusal. */
        @JvmStatic
        public fun from(reply: HeaderLookup): RefusedException? {
            val code = reply.header("X-Attest-Error") ?: return null
            val requestId = reply.header("X-Request-Id")
            return when (val action = reply.header("X-Attest-Action") ?: "stop") {
                "step_up" -> StepUpRequiredException(requestId)
                "upgrade" -> UpgradeRequiredException(requestId)
                else -> {
                    val retryAfter = reply.header("Retry-After")?.toLongOrNull()?.coerceIn(0, 3600)?.times(1000)
                    val remedy =
                        Remedy.entries.find { it.name.equals(reply.header("X-Attest-Remedy"), ignoreCase = true) }
                    RefusedException(code, action, requestId, retryAfter, remedy)
                }
            }
        }
    }
}

/** The user must pass the API's second factor; then send the request again. */
public class StepUpRequiredException @JvmOverloads constructor(requestId: String? = null) :
    RefusedException("step_up_required", "step_up", requestId)

/** This version of the app is below the policy's `min_version`. Ask the user to update it. */
public class UpgradeRequiredException @JvmOverloads constructor(requestId: String? = null) :
    RefusedException("upgrade_required", "upgrade", requestId)

/** This device cannot attest, for now or for good. */
public class UnavailableException
@JvmOverloads
constructor(
    /** What `X-Attest-Unavailable` would say. */
    public val reason: String,
    /** Why Play gave no verdict, if that is a cause. */
    public val playErrorCode: Int? = null,
    /** The dialog that can fix it. */
    public val remedy: Remedy? = remedyFor(playErrorCode),
) : IOException("this device cannot attest: $reason")

/**
 * The request left, and the API may have acted on it. Do not send it again unless that is safe. OkHttp retries no
 * [ProtocolException].
 */
public class PossiblyCarriedOutException
@JvmOverloads
constructor(message: String = "the request may have been carried out, so it is not sent again") :
    ProtocolException(message)

internal fun Response.refusal(): RefusedException? = RefusedException.from { header(it) }
