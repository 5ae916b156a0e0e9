package attestgate

import java.io.IOException
import java.io.InterruptedIOException
import kotlin.coroutines.CoroutineContext
import kotlin.random.Random
import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.ExperimentalCoroutinesApi
import kotlinx.coroutines.asExecutor
import kotlinx.coroutines.async
import kotlinx.coroutines.runBlocking
import kotlinx.coroutines.suspendCancellableCoroutine
import kotlinx.coroutines.withTimeoutOrNull
import okhttp3.Call

/** The client's threads and randomness, which a test replaces to run it on one thread in simulated time. */
@OptIn(ExperimentalCoroutinesApi::class)
internal open class Scheduler {
    // Views of the IO dispatcher have threads of their own, so an app that fills it with calls cannot starve them.
    open val background: CoroutineContext = Dispatchers.IO.limitedParallelism(16)

    /** Apart from [background], so that a Keystore that hangs holds few threads and stops nothing else. */
    open val signing: CoroutineContext = Dispatchers.IO.limitedParallelism(4)
    open val random: Random = Random
    private val network = Dispatchers.IO.limitedParallelism(16).asExecutor()

    open fun newSealRequest(): SealRequest? = SealRequest.make()

    /** Not through OkHttp's own queue, which the app's calls may fill while they wait for this one. */
    open suspend fun execute(call: Call): Reply = suspendCancellableCoroutine { waiting ->
        waiting.invokeOnCancellation { call.cancel() }
        network.execute {
            waiting.resumeWith(
                runCatching { call.execute().use(::Reply) }
                    .recoverCatching { throw it as? IOException ?: IOException(it) }
            )
        }
    }

    /** Blocks this thread for [work], and gives up when [isCancelled]. */
    open fun <Value> block(isCancelled: () -> Boolean, work: suspend () -> Value): Value =
        try {
            runBlocking {
                val job = async { runCatching { work() } }
                while (withTimeoutOrNull(50) { job.join() } == null) if (isCancelled()) job.cancel()
                job.await().getOrThrow()
            }
        } catch (_: CancellationException) {
            throw IOException("Canceled")
        } catch (_: InterruptedException) {
            throw InterruptedIOException()
        }

    /** Doubles with each failure, with jitter, and never comes before the time that the gateway named. */
    fun backOff(failures: Int, retryAfter: Long? = null, limit: Long = 600_000): Long =
        (retryAfter ?: 0) + (minOf(500L shl minOf(failures, 20), limit) * random.nextDouble(0.5, 1.0)).toLong()
}
