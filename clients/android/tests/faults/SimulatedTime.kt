package attestgate.faults

import attestgate.Reply
import attestgate.Scheduler
import attestgate.SealRequest
import java.util.PriorityQueue
import kotlin.coroutines.CoroutineContext
import kotlin.random.Random
import kotlinx.coroutines.CancellableContinuation
import kotlinx.coroutines.CoroutineDispatcher
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Delay
import kotlinx.coroutines.DisposableHandle
import kotlinx.coroutines.ExperimentalCoroutinesApi
import kotlinx.coroutines.InternalCoroutinesApi
import kotlinx.coroutines.async
import okhttp3.Call
import okhttp3.Request
import okhttp3.Response

/** Runs all coroutines on the calling thread. When none can run, time jumps to the next timer. */
@OptIn(InternalCoroutinesApi::class, ExperimentalCoroutinesApi::class)
internal class SimulatedTime : CoroutineDispatcher(), Delay {
    private class Timer(val at: Long, val order: Long, var work: Runnable?)

    private val timers = PriorityQueue(compareBy<Timer>({ it.at }, { it.order }))
    private var count = 0L
    var now = 0L
        private set

    override fun dispatch(context: CoroutineContext, block: Runnable) {
        invokeOnTimeout(0, block, context)
    }

    override fun invokeOnTimeout(timeMillis: Long, block: Runnable, context: CoroutineContext): DisposableHandle {
        val timer = Timer(now + minOf(timeMillis, Long.MAX_VALUE / 2), count++, block).also(timers::add)
        return DisposableHandle { timer.work = null }
    }

    override fun scheduleResumeAfterDelay(timeMillis: Long, continuation: CancellableContinuation<Unit>) {
        val timer = invokeOnTimeout(timeMillis, { continuation.resumeWith(Result.success(Unit)) }, continuation.context)
        continuation.invokeOnCancellation { timer.dispose() }
    }

    fun <Value> run(work: suspend () -> Value): Value {
        val job = CoroutineScope(this).async { work() }
        while (!job.isCompleted) {
            val timer = checkNotNull(timers.poll()) { "a hang: nothing is left that could end the wait" }
            val next = timer.work ?: continue
            now = timer.at
            next.run()
        }
        return job.getCompleted()
    }
}

/** The client's own calls go to [network] in place of a socket. */
internal class SimulatedScheduler(
    private val time: SimulatedTime,
    override val random: Random,
    private val network: suspend (Request) -> Response,
) : Scheduler() {
    override val background: CoroutineContext = time
    override val signing: CoroutineContext = time

    /** The model gateway offers no seal, and real keys would take most of the run's time. */
    override fun newSealRequest(): SealRequest? = null

    override suspend fun execute(call: Call): Reply = Reply(network(call.request()))

    override fun <Value> block(isCancelled: () -> Boolean, work: suspend () -> Value): Value = time.run(work)
}
