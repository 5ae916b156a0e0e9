package attestgate.tests

import attestgate.*
import java.io.IOException
import java.security.KeyPair
import java.security.KeyPairGenerator
import java.security.Signature
import java.security.interfaces.ECPublicKey
import java.util.Base64
import java.util.concurrent.ConcurrentHashMap
import java.util.concurrent.CopyOnWriteArrayList
import java.util.concurrent.atomic.AtomicLong
import kotlinx.coroutines.delay
import okhttp3.OkHttpClient
import okhttp3.Request

/** An Android phone whose chains and tokens come from `attestgate simulate vendors`. Sleeping only moves its clock. */
class SimulatedPlatform(private val simulator: String) : SessionKeys, Integrity, Storage, Timekeeper {
    val pairs = ConcurrentHashMap<String, KeyPair>()
    val stored = ConcurrentHashMap<String, String>()
    val calls = CopyOnWriteArrayList<String>()
    val sleeps = CopyOnWriteArrayList<Long>()
    val playFailures = CopyOnWriteArrayList<Int>()
    val clock = AtomicLong()
    @Volatile var clockError = 0L
    @Volatile var canAttestKeys = true
    @Volatile var losesReply: String? = null
    @Volatile var isNetworkStalled = false
    @Volatile var onSleep: () -> Unit = {}

    private val plain = OkHttpClient()
    val network: OkHttpClient = plain.newBuilder().addInterceptor { chain ->
        while (isNetworkStalled) Thread.sleep(5)
        val path = chain.request().url().encodedPath()
        calls += path
        chain.proceed(chain.request()).also {
            if (losesReply == path) {
                losesReply = null
                it.close()
                throw IOException("the reply was lost")
            }
        }
    }.build()

    fun count(call: String) = calls.count { it == call }

    private fun ask(target: String) = plain.newCall(Request.Builder().url("$simulator/device/$target").build()).execute().use { it.body()!!.string() }

    private fun ByteArray.encoded() = Base64.getUrlEncoder().withoutPadding().encodeToString(this)

    override fun generate(alias: String, challenge: ByteArray): List<ByteArray> {
        calls += "generate"
        val pair = KeyPairGenerator.getInstance("EC").apply { initialize(256) }.generateKeyPair()
        pairs[alias] = pair
        if (!canAttestKeys) return emptyList()
        return ask("chain?key=${pair.public.encoded.encoded()}&hash=${challenge.encoded()}").lines().map(Base64.getDecoder()::decode)
    }

    override fun publicKey(alias: String) = pairs[alias]?.public as ECPublicKey?

    override fun sign(alias: String, message: ByteArray) = pairs[alias]?.let { pair ->
        Signature.getInstance("SHA256withECDSA").apply { initSign(pair.private) }.apply { update(message) }.sign()
    }

    override fun delete(alias: String) {
        pairs.remove(alias)
    }

    override val isClassic = false

    override suspend fun token(binding: String): String {
        calls += "token"
        if (playFailures.isNotEmpty()) throw IntegrityException(playFailures.removeAt(0))
        return ask("verdict?hash=$binding")
    }

    override fun invalidate() {
        calls += "invalidate"
    }

    override fun read(name: String) = stored[name]

    override fun write(name: String, value: String?) {
        if (value == null) stored.remove(name) else stored[name] = value
    }

    override fun elapsed() = clock.get()

    override fun date() = System.currentTimeMillis() + clockError

    override suspend fun sleep(milliseconds: Long) {
        sleeps += milliseconds
        clock.addAndGet(milliseconds)
        onSleep()
        delay(1)
    }
}
