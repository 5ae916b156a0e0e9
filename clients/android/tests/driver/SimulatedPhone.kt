package attestgate.driver

import attestgate.FileStorage
import attestgate.Integrity
import attestgate.IntegrityException
import attestgate.SessionKeys
import attestgate.Storage
import attestgate.Timekeeper
import java.io.File
import java.io.IOException
import java.net.UnknownHostException
import java.security.KeyPair
import java.security.KeyPairGenerator
import java.security.Signature
import java.security.interfaces.ECPublicKey
import java.util.Base64
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.ConcurrentLinkedQueue
import java.util.concurrent.atomic.AtomicInteger
import java.util.concurrent.atomic.AtomicLong
import kotlinx.coroutines.delay
import okhttp3.Interceptor
import okhttp3.OkHttpClient
import okhttp3.Protocol
import okhttp3.Request
import okhttp3.Response
import okhttp3.ResponseBody.Companion.toResponseBody

val plain = OkHttpClient()

/** An Android phone whose every call is logged, and fails as the scenario says. Sleeping only moves its clock. */
class SimulatedPhone(private val simulator: String, val directory: File) :
    SessionKeys, Integrity, Storage, Timekeeper, Interceptor {
    class Fault(val error: String, val times: AtomicInteger)

    val pairs = ConcurrentHashMap<String, KeyPair>()
    val faults = ConcurrentHashMap<String, Fault>()
    val calls = ConcurrentLinkedQueue<String>()
    val callsOnMain = ConcurrentLinkedQueue<String>()
    val events = ConcurrentLinkedQueue<String>()
    val skipped = AtomicLong()
    val clockError = AtomicLong()
    val files = FileStorage { directory }
    @Volatile var kind = "usual"
    private val unattested = ConcurrentHashMap.newKeySet<String>()

    /** Logs the call, and gives the error that it is to have. */
    fun note(call: String): String? {
        calls += call
        if (Thread.currentThread().name == "main") callsOnMain += call
        return faults[call]?.takeIf { it.times.getAndDecrement() > 0 }?.error
    }

    /** The same, but a call that is to stall waits until its fault is healed, and one that is to crash does. */
    private fun enter(call: String): String? =
        when (val error = note(call)) {
            "stall" -> null.also { while (faults.containsKey(call)) Thread.sleep(5) }
            "crash" -> throw IllegalStateException("simulated")
            else -> error
        }

    private fun ask(target: String) =
        plain.newCall(Request.Builder().url("$simulator/device/$target").build()).execute().use { it.body!!.string() }

    private fun ByteArray.encoded() = Base64.getUrlEncoder().withoutPadding().encodeToString(this)

    override fun generate(alias: String, challenge: ByteArray): List<ByteArray> {
        enter("key")
        check(kind != "broken")
        val pair = KeyPairGenerator.getInstance("EC").apply { initialize(256) }.generateKeyPair()
        pairs[alias] = pair
        if (enter("attest") != null || kind in setOf("weak", "unsupported"))
            return emptyList<ByteArray>().also { unattested += alias }
        return ask("chain?kind=$kind&key=${pair.public.encoded.encoded()}&hash=${challenge.encoded()}")
            .lines()
            .map(Base64.getDecoder()::decode)
    }

    override fun isAttested(alias: String) = alias !in unattested

    override fun publicKey(alias: String) = pairs[alias]?.public as ECPublicKey?

    override fun sign(alias: String, message: ByteArray): ByteArray? {
        check(kind != "broken")
        val pair = pairs[alias].takeIf { enter("sign") == null } ?: return null
        return Signature.getInstance("SHA256withECDSA")
            .apply { initSign(pair.private) }
            .apply { update(message) }
            .sign()
    }

    override fun delete(alias: String) {
        enter("delete")
        pairs.remove(alias)
    }

    override fun encrypt(plain: ByteArray) = plain.reversedArray().also { check(kind != "broken") }

    override fun decrypt(encrypted: ByteArray) = encrypted.reversedArray()

    override val isClassic = false

    override suspend fun token(binding: String): String {
        when (val error = note("evidence") ?: "-6".takeIf { kind in setOf("unsupported", "untrusted") }) {
            null -> Unit
            "stall" -> while (faults.containsKey("evidence")) delay(5)
            "crash" -> throw NoClassDefFoundError("simulated")
            else -> throw IntegrityException(error.toIntOrNull() ?: -12)
        }
        return ask("verdict?kind=$kind&hash=$binding")
    }

    override fun invalidate() {
        note("invalidate")
    }

    override fun read(name: String) = enter("read").let { files.read(name) }

    override fun write(name: String, value: String?) = enter("write").let { files.write(name, value) }

    override fun tryLock(name: String) = enter("lock").let { files.tryLock(name) }

    override fun elapsed() = System.nanoTime() / 1_000_000 + skipped.get()

    override fun date() = System.currentTimeMillis() + skipped.get() + clockError.get()

    override suspend fun sleep(milliseconds: Long) {
        skipped.addAndGet(milliseconds)
        delay(1)
    }

    /** The phone's faults, in front of the real network. */
    override fun intercept(chain: Interceptor.Chain): Response {
        val request = chain.request().newBuilder().header("X-App-Client", "own").build()
        val path = request.url.encodedPath
        request.header("X-Attest-DPoP")?.let { events += "proof:$path:$it" }
        return when (val error = enter(path)) {
            null -> chain.proceed(request)
            "offline" -> throw UnknownHostException("simulated")
            "lost" -> throw IOException("the reply was lost").also { chain.proceed(request).close() }
            else ->
                Response.Builder()
                    .request(request)
                    .protocol(Protocol.HTTP_1_1)
                    .code(error.toInt())
                    .message("")
                    .body("".toResponseBody())
                    .build()
        }
    }
}
