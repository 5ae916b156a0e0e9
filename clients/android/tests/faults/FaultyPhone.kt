package attestgate.faults

import attestgate.Integrity
import attestgate.IntegrityException
import attestgate.SessionKeys
import attestgate.Storage
import attestgate.Timekeeper
import java.io.IOException
import java.math.BigInteger
import java.net.SocketTimeoutException
import java.net.UnknownHostException
import java.security.interfaces.ECPublicKey
import java.security.spec.ECPoint
import kotlin.random.Random
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.delay
import okhttp3.Request
import okhttp3.Response

internal enum class Fault {
    KEYSTORE_THROWS,
    KEYSTORE_BUSY,
    CANNOT_ATTEST,
    PLAY_FAILS,
    PLAY_THROWS,
    PLAY_HANGS,
    READ_FAILS,
    WRITE_FAILS,
    OFFLINE,
    REPLY_LOST,
    NETWORK_HANGS,
    PORTAL,
    ENROLMENT_502,
    STORE_DOWN,
    GOOGLE_DOWN,
    PACED,
    PAUSED,
    API_DOWN,
    KEYS_LOST,
    STORAGE_CORRUPTED,
    EPOCH_CHANGED,
    INSTALL_DELETED,
    CLOCK_JUMPED,
}

/** What outlasts a launch: the device, its gateway, and the faults of both. */
internal class FaultyPhone(val time: SimulatedTime, val random: Random, private val injected: MutableMap<Fault, Int>) {
    val gateway = ModelGateway { time.now }
    val keys = HashMap<String, Boolean>()
    val stored = LinkedHashMap<String, String>()
    var clockError = 0L
    var faults = emptySet<Fault>()
    var faultsEnd = 0L
    var likelihood = 1.0
    var retryAfterEnd = 0L

    /** Paths of the app's requests that were handed to the network, with the time; and those that a fault then hit. */
    val firstSent = HashMap<String, Long>()
    val disturbed = HashSet<String>()

    fun has(fault: Fault): Boolean =
        (fault in faults && time.now < faultsEnd && random.nextDouble() < likelihood).also {
            if (it) injected.merge(fault, 1, Int::plus)
        }

    /** Faults that happen at one moment, between the app's requests. */
    fun strike() {
        if (has(Fault.KEYS_LOST)) keys.clear()
        if (has(Fault.STORAGE_CORRUPTED) && stored.isNotEmpty()) stored[stored.keys.random(random)] = "\u0000 damaged"
        if (has(Fault.EPOCH_CHANGED)) gateway.changeEpoch()
        if (has(Fault.INSTALL_DELETED)) gateway.forgetInstalls()
        if (has(Fault.CLOCK_JUMPED))
            clockError += listOf(60_000L, 86_400_000, 100_000_000_000).random(random) * listOf(-1, 1).random(random)
    }

    suspend fun send(request: Request): Response {
        val path = request.url.encodedPath
        val isOwn = path.startsWith("/attest/v1")
        fun hit(fault: Fault) = has(fault).also { if (it) disturbed += path }
        fun later(code: String, action: String, seconds: Int) =
            request.refuse(code, action, seconds).also {
                retryAfterEnd = maxOf(retryAfterEnd, time.now + seconds * 1000)
            }
        firstSent.putIfAbsent(path, time.now)
        if (hit(Fault.OFFLINE)) throw UnknownHostException()
        delay(random.nextLong(20, 200))
        if (hit(Fault.NETWORK_HANGS))
            if (isOwn) awaitCancellation() else throw SocketTimeoutException().also { delay(10_000) }
        if (isOwn && hit(Fault.PORTAL)) return request.reply(listOf(200, 404).random(random), "<html>")
        if (path.endsWith("enroll") && hit(Fault.ENROLMENT_502)) return request.reply(502)
        if (!path.startsWith("/observed") && hit(Fault.STORE_DOWN)) return later("store_unavailable", "retry", 1)
        if (path.endsWith("challenge") && hit(Fault.PACED)) return later("rate_limited", "retry", random.nextInt(1, 90))
        if (path.endsWith("challenge") && hit(Fault.PAUSED))
            return later("attestation_paused", "pause", random.nextInt(30, 300))
        gateway.isGoogleDown = isOwn && has(Fault.GOOGLE_DOWN)
        val response = gateway.answer(request)
        if (hit(Fault.REPLY_LOST)) throw IOException("the reply was lost")
        return if (!isOwn && response.code == 200 && hit(Fault.API_DOWN))
            request.refuse("upstream_timeout", "retry_if_safe")
        else response
    }
}

/** The phone as one launch sees it. Once that is killed, nothing that it does has any effect. */
internal class Process(private val phone: FaultyPhone) : SessionKeys, Integrity, Storage, Timekeeper {
    var isKilled = false

    private fun failOn(fault: Fault) {
        if (isKilled || phone.has(fault))
            throw listOf(IOException(), IllegalStateException(), NullPointerException(), AssertionError())
                .random(phone.random)
    }

    private fun finds(alias: String) =
        failOn(Fault.KEYSTORE_THROWS).let { alias in phone.keys && !phone.has(Fault.KEYSTORE_BUSY) }

    override fun generate(alias: String, challenge: ByteArray): List<ByteArray> {
        failOn(Fault.KEYSTORE_THROWS)
        phone.keys[alias] = !phone.has(Fault.CANNOT_ATTEST)
        return if (phone.keys.getValue(alias)) listOf(challenge) else emptyList()
    }

    override fun isAttested(alias: String) = failOn(Fault.KEYSTORE_THROWS).let { phone.keys[alias] ?: true }

    override fun publicKey(alias: String): ECPublicKey? =
        object : ECPublicKey {
                override fun getW() = ECPoint(BigInteger(1, alias.takeLast(32).toByteArray()), BigInteger.ONE)

                override fun getParams() = null

                override fun getAlgorithm() = "EC"

                override fun getFormat() = null

                override fun getEncoded() = null
            }
            .takeIf { finds(alias) }

    override fun sign(alias: String, message: ByteArray) =
        byteArrayOf(0x30, 6, 2, 1, 1, 2, 1, 1).takeIf { finds(alias) }

    override fun delete(alias: String) {
        failOn(Fault.KEYSTORE_THROWS)
        phone.keys.remove(alias)
    }

    override val isClassic = false

    override suspend fun token(binding: String): String {
        delay(phone.random.nextLong(100, 1500))
        failOn(Fault.PLAY_THROWS)
        if (phone.has(Fault.PLAY_HANGS)) awaitCancellation()
        if (phone.has(Fault.PLAY_FAILS))
            throw IntegrityException(listOf(-3, -8, -9, -12, -18, -19, -100).random(phone.random))
        return binding
    }

    override fun invalidate() = Unit

    override fun read(name: String) = failOn(Fault.READ_FAILS).let { phone.stored[name] }

    override fun write(name: String, value: String?) {
        failOn(Fault.WRITE_FAILS)
        if (value == null) phone.stored.remove(name) else phone.stored[name] = value
    }

    override fun elapsed() = phone.time.now

    override fun date() = 1_800_000_000_000 + phone.time.now + phone.clockError

    override suspend fun sleep(milliseconds: Long) = delay(milliseconds)

    suspend fun send(request: Request) = if (isKilled) throw UnknownHostException() else phone.send(request)
}
