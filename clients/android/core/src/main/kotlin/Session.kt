package attestgate

import okio.ByteString.Companion.decodeBase64

/** What lets requests be signed. */
internal class Session(
    val token: Token,
    val signer: Signer,
    val renewAt: Long,
    val expiresAt: Long,
    val bucket: Int,
    val playErrorCode: Int?,
    /** Null unless the install is without evidence. */
    val moveUp: MoveUp? = null,
) {
    /** When it tries for an install with evidence: by itself, and for a request that was refused. */
    class MoveUp(val dueAt: Long, val earliestAt: Long)

    val isUnattested: Boolean = moveUp != null

    /** It may never have had a verdict, and then a route can take a step-up for one. */
    val lacksEvidence: Boolean = isUnattested || token.isDegraded
}

/** A time that can be stored, read from both clocks. */
internal class Timestamp(val date: Long, val elapsed: Long) {
    constructor(time: Timekeeper) : this(time.date(), time.elapsed())

    /**
     * A restart resets one clock and the user can set back the other, so the greater age is used. Infinite if the date
     * is earlier than it was.
     */
    fun age(time: Timekeeper): Long =
        (time.date() - date).let { if (it < 0) Long.MAX_VALUE else maxOf(it, time.elapsed() - elapsed) }

    fun encode(): String = "$date,$elapsed"

    companion object {
        fun decode(stored: String): Timestamp? =
            stored.split(",").mapNotNull(String::toLongOrNull).takeIf { it.size == 2 }?.let { Timestamp(it[0], it[1]) }
    }
}

/** A token as the gateway gave it. */
internal data class Token(
    val text: String,
    val tier: String,
    val life: Long,
    val askedAt: Timestamp,
    val alias: String,
    val appVersion: String,
    /** It was got without a verdict or with an unattested key, so its tier may be below the phone's own. */
    val isDegraded: Boolean = false,
    /** Not encoded, so a stored token has none. */
    val seal: Seal? = null,
    /** The gateway could not read a verdict yet. Not encoded either. */
    val isVerdictPending: Boolean = false,
) {
    /** When the install last gave evidence, on the user's clock. */
    val evidenceAt: Long?
        get() {
            val claims = text.split(".").getOrNull(1)?.decodeBase64()?.utf8() ?: return null
            val issued = orNull { claims.member("iat") }?.toLongOrNull() ?: return null
            val attested = orNull { claims.member("attested_at") }?.toLongOrNull() ?: return null
            return askedAt.date - (issued - attested) * 1000
        }

    fun encode(): String = listOf(text, tier, life, askedAt.encode(), alias, appVersion, isDegraded).joinToString("\n")

    companion object {
        fun decode(stored: String): Token? {
            val lines = stored.split("\n").takeIf { it.size == 7 } ?: return null
            return Token(
                lines[0],
                lines[1],
                lines[2].toLongOrNull() ?: return null,
                Timestamp.decode(lines[3]) ?: return null,
                lines[4],
                lines[5],
                lines[6].toBoolean(),
            )
        }
    }
}

/** What the next attempt to get a session has to do. */
internal sealed interface Need {
    /** Any token will do, also a stored one. */
    data object AnyToken : Need

    /** The last token was refused, or its key failed. */
    data object Renewal : Need

    data object Evidence : Need

    /** What failed is tried again now: a degraded token's tier was too low, or an install without evidence is due. */
    data object BetterTier : Need

    /** The gateway does not know this key. */
    data class Enrolment(val unknown: String) : Need
}
