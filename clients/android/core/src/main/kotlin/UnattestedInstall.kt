package attestgate

import kotlin.math.abs

/** An install without evidence. It is stored beside any attested one, which is kept for when the device recovers. */
internal class UnattestedInstall(val alias: String, val pace: Pace) {
    fun encode(): String = pace.run { listOfNotNull(alias, triedAt, faults, refusals, playErrorCode) }.joinToString(" ")

    companion object {
        fun decode(stored: String): UnattestedInstall? {
            val words = stored.split(" ").takeIf { it.size >= 4 } ?: return null
            val pace =
                Pace(
                    words[1].toLongOrNull() ?: return null,
                    words[2].toIntOrNull() ?: return null,
                    words[3].toIntOrNull() ?: return null,
                    words.getOrNull(4)?.toIntOrNull(),
                )
            return UnattestedInstall(words[0], pace)
        }
    }
}

/** How often evidence has failed, which says when to try it again. [faults] are those since the last refusal. */
internal class Pace(val triedAt: Long, val faults: Int, val refusals: Int, val playErrorCode: Int?) {
    /**
     * [isUrgent] when a request was refused for want of evidence. That does not shorten the wait after a refused
     * enrolment, since each one may spend Play's quota.
     */
    fun waitLeft(now: Long, isUrgent: Boolean): Long {
        val wait = if (faults > 0) grown(15_000, if (isUrgent) 1 else faults) else grown(HOUR, refusals)
        return wait - abs(now - triedAt)
    }

    private fun grown(first: Long, times: Int): Long = minOf(first shl 2 * (times - 1).coerceIn(0, 10), DAY)

    companion object {
        fun after(failure: Failure, now: Long, earlier: Pace?): Pace {
            val isRefused = failure.isPersistent && failure.patience != Failure.DEVICE_PATIENCE
            return Pace(
                now,
                if (isRefused) 0 else (earlier?.faults ?: 0) + 1,
                (earlier?.refusals ?: 0) + if (isRefused) 1 else 0,
                (failure.error as? UnavailableException)?.playErrorCode,
            )
        }
    }
}
