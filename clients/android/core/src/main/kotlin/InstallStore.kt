package attestgate

import java.io.IOException
import kotlin.math.abs
import kotlin.random.Random
import kotlinx.coroutines.delay
import kotlinx.coroutines.withTimeoutOrNull
import okio.ByteString.Companion.decodeBase64

/**
 * What one user's client keeps between launches. The names of the items must not change, and every form of their texts
 * must stay readable, or every phone would enrol again.
 */
internal class InstallStore(private val configuration: Configuration, private val platform: Platform, owner: Owner) {
    val credential: String? = configuration.debugCredential.takeIf { platform.isDebuggable }

    private val slot: String by lazy {
        val slots = owner.slots(isDebug = credential != null)
        slots.singleOrNull()
            ?: slots.find { slot -> listOf("key", "next", "unattested").any { read("$it-$slot") != null } }
            ?: owner.usualSlot(isDebug = credential != null)
    }
    private val pauseName: String = "pause-" + configuration.gateway.origin.sha256().base64Url()

    /** Something that has failed [count] times in a row, and is tried again after a growing wait. */
    class RetryState(val at: Long, val count: Int, val code: Int?) {
        fun waitLeft(now: Long, limit: Long): Long =
            minOf(15_000L shl (count - 1).coerceIn(0, 20), limit) - abs(now - at)
    }

    /** The key that the gateway knows. */
    val alias: String?
        get() = read("key-$slot")

    /** A key that is not yet enrolled. Stored before its enrolment is sent, since the reply may be lost. */
    var candidate: String?
        get() = read("next-$slot")
        set(value) = write("next-$slot", value)

    var evidenceAt: Long?
        get() = read("evidence-$slot")?.toLongOrNull()
        set(value) = write("evidence-$slot", value?.toString())

    /** Play's failure to give this install a verdict. */
    var playRetry: RetryState?
        get() = readRetryState("play-$slot")
        set(value) = writeRetryState("play-$slot", value)

    /** The Keystore's failure to attest a key. */
    var keyRetry: RetryState?
        get() = readRetryState("attest-$slot")
        set(value) = writeRetryState("attest-$slot", value)

    var unattested: UnattestedInstall?
        get() = read("unattested-$slot")?.let(UnattestedInstall::decode)
        set(value) = write("unattested-$slot", value?.encode())

    /** The key of [unattested], while the gateway has not been heard to take it. */
    var unconfirmed: String?
        get() = read("unconfirmed-$slot")
        set(value) = write("unconfirmed-$slot", value)

    /** The key that signs once there is a token. */
    val enrolledAlias: String?
        get() = unattested?.alias?.takeIf { it != unconfirmed } ?: alias

    /** Gives the time since when the device has failed to give evidence. */
    fun noteFailing(): Timestamp =
        read("failing-$slot")?.let(Timestamp::decode)
            ?: Timestamp(platform.time).also { write("failing-$slot", it.encode()) }

    /** Most devices have neither item, so they are spared the writes. */
    fun forgetUnattested() {
        unattested?.let {
            unattested = null
            deleteKey(it.alias)
            unconfirmed = null
        }
        if (read("failing-$slot") != null) write("failing-$slot", null)
    }

    /** A token can always be asked for again, so storage errors are ignored. */
    var token: Token?
        get() = orNull {
            val encrypted = if (configuration.storesToken) read("token-$slot")?.decodeBase64() else null
            encrypted?.let { Token.decode(String(guarded("keystore") { platform.keys.decrypt(it.toByteArray()) })) }
        }
        set(value) {
            if (!configuration.storesToken) return
            orNull {
                write(
                    "token-$slot",
                    value?.let { guarded("keystore") { platform.keys.encrypt(it.encode().toByteArray()) }.base64Url() },
                )
            }
        }

    /** Keeps the app's other processes from enrolling or forgetting meanwhile. */
    suspend fun <Value> locked(work: suspend () -> Value): Value {
        var lock = guarded("storage") { platform.storage.tryLock("install-$slot") }
        try {
            withTimeoutOrNull(20_000) {
                while (lock == null) {
                    delay(50)
                    lock = guarded("storage") { platform.storage.tryLock("install-$slot") }
                }
            }
            if (lock == null) throw Failure("storage", IOException("another process holds the install"))
            return work()
        } finally {
            runCatching { lock?.close() }
        }
    }

    /** Makes [enrolled] the key to use, and only then deletes the one before. */
    fun adopt(enrolled: String) {
        val former = alias
        if (former != enrolled) {
            write("key-$slot", enrolled)
            former?.let(::deleteKey)
        }
        dropCandidate()
    }

    fun dropCandidate() {
        val dropped = candidate ?: return
        if (dropped != alias) deleteKey(dropped)
        candidate = null
    }

    fun forget() {
        forgetUnattested()
        dropCandidate()
        alias?.let(::deleteKey)
        for (name in listOf("key", "token", "evidence", "play", "attest")) write("$name-$slot", null)
    }

    /** A key that cannot be deleted is no longer used either way. */
    fun deleteKey(alias: String) {
        orNull { guarded("keystore") { platform.keysOf(alias).delete(alias) } }
    }

    /** The random number from 0 to 99 that `rollout` is compared with. It is drawn once. */
    fun bucket(random: Random): Int =
        read("bucket")?.toIntOrNull()?.takeIf { it in 0..99 }
            ?: random.nextInt(100).also { write("bucket", it.toString()) }

    /** What is left of the gateway's last pause. */
    val pauseLeft: Long
        get() {
            val stored = orNull { read(pauseName) } ?: return 0
            val since = Timestamp.decode(stored.substringBefore(' ')) ?: return 0
            return maxOf((stored.substringAfter(' ').toLongOrNull() ?: 0) - since.age(platform.time), 0)
        }

    fun recordPause(milliseconds: Long) {
        token = null
        orNull { write(pauseName, "${Timestamp(platform.time).encode()} $milliseconds") }
    }

    /** A damaged one counts as due, since without it the phone would never try to regain its tier. */
    private fun readRetryState(name: String): RetryState? {
        val numbers = read(name)?.split(" ") ?: return null
        return RetryState(
            numbers[0].toLongOrNull() ?: 1,
            numbers.getOrNull(1)?.toIntOrNull() ?: 1,
            numbers.getOrNull(2)?.toIntOrNull(),
        )
    }

    private fun writeRetryState(name: String, value: RetryState?) =
        write(name, value?.run { listOfNotNull(at, count, code).joinToString(" ") })

    private fun read(name: String): String? = guarded("storage") { platform.storage.read(name) }

    private fun write(name: String, value: String?) = guarded("storage") { platform.storage.write(name, value) }
}
