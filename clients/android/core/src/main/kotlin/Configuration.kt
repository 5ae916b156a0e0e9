package attestgate

import java.io.IOException
import okhttp3.HttpUrl
import okhttp3.Response

/** How an app talks to its gateway. */
public class Configuration(
    /** The gateway's public URL. */
    gateway: String,
    /** Other origins behind the same gateway. Credentials go to these and the gateway, and nowhere else. */
    otherOrigins: List<String> = emptyList(),
    /** Names whose key to use from the start; see [AttestGate.setUser]. */
    public val user: String? = null,
    /** Sends requests with `X-Attest-Unavailable` from a device that cannot attest, where they would otherwise fail. */
    public val sendsUnavailable: Boolean = false,
    /** From `attestgate debug-credential`. An app that is not debuggable ignores it. */
    public val debugCredential: String? = null,
    /** How long each request waits for attestation. */
    public val timeoutMillis: Long = 30_000,
    public val newKeysPerDay: Int = 5,
    /** A larger body is left out of the signature, which only `dpop` routes allow. */
    public val maximumSignedBody: Long = 1L shl 20,
) {
    internal val gateway: HttpUrl = HttpUrl.get(gateway)
    private val origins: List<String> = (otherOrigins + gateway).map { HttpUrl.get(it).origin }

    internal fun covers(url: HttpUrl): Boolean = url.origin in origins
}

/** What the client is doing, for an app's own UI and logs. */
public sealed interface State {
    public data object Idle : State

    public data object Enrolling : State

    public data object Renewing : State

    public data class Waiting(val milliseconds: Long) : State

    public data class Ready(val tier: String) : State

    public data class Failed(val error: IOException) : State
}

/** The gateway's answer to a request that did not pass. Give [requestId] to its operator, whose log says why. */
public open class RefusedException internal constructor(response: Response) :
    IOException("attestgate refused: ${response.header("X-Attest-Error")}") {
    public val code: String = response.header("X-Attest-Error").orEmpty()
    public val action: String = response.header("X-Attest-Action") ?: "stop"
    public val requestId: String? = response.header("X-Request-Id")
    public val retryAfterMillis: Long? = response.header("Retry-After")?.toLongOrNull()?.coerceIn(0, 3600)?.times(1000)

    /** The API may have acted on the request, so it was not sent again. */
    public val mayHaveBeenCarriedOut: Boolean
        get() = action == "retry_if_safe"
}

/** The user must pass the API's second factor; then send the request again. */
public class StepUpRequiredException internal constructor(response: Response) : RefusedException(response)

/** This device cannot attest, for now or for good. [reason] is what `X-Attest-Unavailable` would say. */
public class UnavailableException internal constructor(public val reason: String) :
    IOException("this device cannot attest: $reason")

internal fun Response.refusal(): RefusedException? =
    when {
        header("X-Attest-Error") == null -> null
        header("X-Attest-Action") == "step_up" -> StepUpRequiredException(this)
        else -> RefusedException(this)
    }
