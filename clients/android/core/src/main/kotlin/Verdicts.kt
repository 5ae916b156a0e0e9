package attestgate

import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.withTimeoutOrNull

/** Gets integrity tokens from Play, which does not promise an answer. Every failure is an [UnavailableException]. */
internal class Verdicts(
    private val configuration: Configuration,
    private val platform: Platform,
    private val scheduler: Scheduler,
) {
    /** With the waits that Google advises, for work in the background. */
    suspend fun tokenWithRetries(binding: String): String =
        token(binding, limit = 40_000, waits = listOf(5_000, 10_000, 20_000))

    /** A token over [binding] within [limit], with one more try after each of [waits] if the error may pass. */
    suspend fun token(binding: String, limit: Long, waits: List<Long> = emptyList()): String {
        val integrity = platform.integrity ?: throw UnavailableException("unsupported")
        val startedAt = platform.time.elapsed()
        var code = INTERNAL_ERROR
        val token = withTimeoutOrNull(limit) { ask(integrity, binding.sha256().base64Url(), waits) { code = it } }
        if (token != null) return token
        configuration.report(AttestGateEvent.Kind.PLAY_FAILED, code.toString(), platform.time.elapsed() - startedAt)
        throw UnavailableException("play_${-code}", code)
    }

    /** Whether the error can end without the user's help. */
    fun isTransient(code: Int?): Boolean = code == CANNOT_BIND || code == PROVIDER_INVALID || isWorthRetrying(code)

    /** How long the error must last to show that the device has no Play. An outage is over within a day. */
    fun patience(code: Int?): Long =
        when {
            code == CANNOT_BIND -> Failure.DEVICE_PATIENCE
            isTransient(code) -> DAY
            else -> 0
        }

    private fun isWorthRetrying(code: Int?): Boolean =
        code in setOf(-3, -8, -12, INTERNAL_ERROR, if (platform.integrity?.isClassic == true) -17 else -18)

    private suspend fun ask(integrity: Integrity, hash: String, waits: List<Long>, note: (Int) -> Unit): String? {
        var failures = 0
        while (true) {
            val code =
                try {
                    return integrity.token(hash)
                } catch (failure: Throwable) {
                    currentCoroutineContext().ensureActive()
                    (failure as? IntegrityException)?.code ?: INTERNAL_ERROR
                }
            note(code)
            if (code == PROVIDER_INVALID) runCatching { integrity.invalidate() }
            when {
                code == PROVIDER_INVALID && failures < 3 -> Unit
                isWorthRetrying(code) && failures < waits.size ->
                    platform.time.sleep(waits[failures] + scheduler.random.nextLong(500))
                else -> return null
            }
            failures++
        }
    }

    private companion object {
        const val CANNOT_BIND = -9
        const val PROVIDER_INVALID = -19
        const val INTERNAL_ERROR = -100
    }
}
