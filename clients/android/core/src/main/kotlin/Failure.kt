package attestgate

import java.io.IOException
import java.io.InterruptedIOException
import java.net.ConnectException
import java.net.NoRouteToHostException
import java.net.UnknownHostException

/** Why there is no token or evidence: what the gateway is told, what the app is thrown, and how soon to try again. */
internal class Failure(
    /** The value of `X-Attest-Unavailable`. */
    val reason: String,
    val error: IOException,
    val retryAfter: Long? = null,
    /** The device or the app was rejected, so a retry will not help soon. */
    val isPersistent: Boolean = false,
    /** How long it must last to show that the device can give no evidence. Null if it says nothing of the device. */
    val patience: Long? = DEVICE_PATIENCE.takeIf { reason == "keystore" },
) : IOException(error) {
    val isOffline: Boolean = reason == "offline"
    val isPause: Boolean = reason == "paused"
    val isBan: Boolean = reason in BANS

    fun showingNoEvidence(after: Long): Failure = Failure(reason, error, retryAfter, isPersistent, after)

    companion object {
        /** How long the device must keep failing to count as broken. */
        const val DEVICE_PATIENCE: Long = 10_000
        private val BANS = setOf("install_revoked", "user_banned", "device_banned", "blocked", "abuse_suspected")

        fun timedOut(): Failure = Failure("timeout", InterruptedIOException("attestation timed out"))

        fun unavailable(reason: String, retryAfter: Long? = null): Failure =
            Failure(reason, UnavailableException(reason), retryAfter)

        fun ofDevice(reason: String, cause: Throwable): Failure =
            Failure(reason, UnavailableException(reason).apply { initCause(cause) })

        fun of(error: IOException): Failure =
            when (error) {
                is Failure -> error
                is RefusedException -> refused(error)
                is UnavailableException -> Failure(error.reason, error)
                is DeadKeyException -> ofDevice("keystore", error)
                is UnknownHostException,
                is ConnectException,
                is NoRouteToHostException -> Failure("offline", error)
                else -> Failure("network", error)
            }

        /** The code is sent back in a header, so it must be short and printable. */
        private fun refused(refusal: RefusedException): Failure {
            if (refusal.action == "pause") return unavailable("paused", refusal.retryAfterMillis ?: 60_000)
            val reason = refusal.code.takeIf { it.matches(Regex("[!-~]{1,64}")) } ?: "refused"
            return Failure(reason, refusal, refusal.retryAfterMillis, isPersistent = refusal.action == "stop")
        }
    }
}

/** The key is gone, as after a restore to another device, or the Keystore is too busy to find it. */
internal class DeadKeyException : IOException("the session key is gone")

/**
 * Every call to the Keystore or storage goes through here. They throw all sorts of things, and OkHttp rethrows all but
 * an IOException on its own thread.
 */
internal inline fun <Value> guarded(reason: String, call: () -> Value): Value =
    try {
        call()
    } catch (failure: DeadKeyException) {
        throw failure
    } catch (failure: Throwable) {
        throw failure as? Failure ?: Failure.ofDevice(reason, failure)
    }

/** For work that the client can do without. */
internal inline fun <Value> orNull(work: () -> Value): Value? =
    try {
        work()
    } catch (_: IOException) {
        null
    }
