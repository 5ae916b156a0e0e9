// Launches the client again and again under seeded faults, in simulated time. Arguments: the seed and the launches.
package attestgate.faults

import attestgate.AttestGate
import attestgate.Configuration
import attestgate.GatingInterceptor
import attestgate.Platform
import attestgate.SigningInterceptor
import attestgate.attested
import java.io.IOException
import kotlin.random.Random
import kotlin.system.exitProcess
import kotlinx.coroutines.delay
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody
import okhttp3.RequestBody.Companion.toRequestBody
import okio.Buffer
import okio.BufferedSink

private const val LAUNCHES_PER_PHONE = 10
private val base = OkHttpClient()

fun main(arguments: Array<String>) {
    Thread.setDefaultUncaughtExceptionHandler { _, failure -> failure.printStackTrace().also { exitProcess(1) } }
    val injected = HashMap<Fault, Int>()
    var slowest = 0L
    var launches = 0
    for (number in 0 until arguments[1].toInt() / LAUNCHES_PER_PHONE) {
        val phone = FaultyPhone(SimulatedTime(), Random(arguments[0].toLong() * 1_000_000 + number), injected)
        repeat(LAUNCHES_PER_PHONE) { launch ->
            try {
                slowest = maxOf(slowest, Launch(phone, launch).run())
                launches++
            } catch (failure: IllegalStateException) {
                throw IllegalStateException(
                    "phone $number, launch $launch, ${phone.faults} at ${phone.likelihood}",
                    failure,
                )
            }
        }
    }
    check(injected.keys == Fault.entries.toSet()) { "never injected: ${Fault.entries - injected.keys}" }
    println("$launches launches, ${injected.values.sum()} faults, slowest recovery ${slowest / 1000} s")
}

private class Launch(private val phone: FaultyPhone, private val number: Int) {
    private val time = phone.time
    private val random = phone.random
    private val process = Process(phone)
    private val platform = Platform("app", process, process, process, process, isDebuggable = false)
    private val gate =
        AttestGate(
            Configuration.Builder("https://api.test").build(),
            platform,
            base,
            SimulatedScheduler(time, random, process::send),
        )

    // With no socket there is no place for a network interceptor, so the signing one runs just before the model.
    private val http =
        base
            .newBuilder()
            .addInterceptor(GatingInterceptor(gate))
            .addInterceptor(SigningInterceptor(gate))
            .addInterceptor { chain -> time.run { process.send(chain.request()) } }
            .build()
    private var requests = 0

    private fun pass(milliseconds: Long) = time.run { delay(milliseconds) }

    /**
     * Gives how long after its last fault the phone was verified again, leaving out waits that the gateway asked for.
     */
    fun run(): Long {
        pass(listOf(5_000L, 300_000, 3_600_000, 80_000_000).random(random))
        phone.faults = List(random.nextInt(4)) { Fault.entries.random(random) }.toSet()
        phone.likelihood = listOf(0.3, 1.0).random(random)
        phone.faultsEnd = time.now + if (phone.faults.isEmpty()) 0 else random.nextLong(1_000, 180_000)
        phone.strike()
        gate.start()
        try {
            repeat(random.nextInt(1, 5)) {
                send(listOf("observed", "enforced", "attested").random(random))
                pass(random.nextLong(20_000))
                phone.strike()
                if (random.nextInt(20) == 0) return 0
            }
            return recover()
        } finally {
            process.isKilled = true
            gate.setEnabled(false)
        }
    }

    private fun recover(): Long {
        // The app goes on asking until the faults end, which keeps the back-off at its longest.
        while (time.now < phone.faultsEnd) {
            send("enforced")
            pass(minOf(random.nextLong(5_000, 40_000), phone.faultsEnd - time.now))
        }
        val start = time.now
        while (!send("enforced")) {
            check(time.now <= maxOf(phone.faultsEnd + 60_000, phone.retryAfterEnd + 1_000)) {
                "still not verified ${(time.now - phone.faultsEnd) / 1000} s after the last fault"
            }
            pass(1_000)
        }
        // A request that starts in time may take a round of enrolment to end.
        check(time.now <= maxOf(phone.faultsEnd + 60_000, maxOf(phone.retryAfterEnd, start) + 10_000)) {
            "verified only ${(time.now - phone.faultsEnd) / 1000} s after the last fault"
        }
        return if (phone.retryAfterEnd > phone.faultsEnd) 0 else time.now - start
    }

    /** Sends one request and checks what became of it. True if the API answered. */
    private fun send(route: String): Boolean {
        val path = "/$route/$number/${requests++}"
        val method = listOf("GET", "POST", "PUT").random(random)
        val text = if (method == "GET") "" else "body of $path"
        val body =
            if (method == "GET") null else if (random.nextInt(10) == 0) OneShotBody(text) else text.toRequestBody()
        val request =
            Request.Builder().url("https://api.test$path").method(method, body).apply {
                if (route != "enforced" && random.nextInt(4) == 0) attested()
            }
        val start = time.now
        val isAnswered =
            try {
                http.newCall(request.build()).execute().use { it.isSuccessful }
            } catch (_: IOException) {
                false
            }
        val arrivals = phone.gateway.arrivals.remove(path).orEmpty()
        check(time.now - start <= 45_000) { "$path took ${time.now - start} ms" }
        check(arrivals.all { it == "$method $text" }) { "$path was changed" }
        check(method != "POST" || arrivals.size <= 1) { "$path was repeated" }
        check(!isAnswered || arrivals.isNotEmpty()) { "$path has an answer but never arrived" }
        check(route != "observed" || isAnswered || path in phone.disturbed) { "$path was lost" }
        check(route != "observed" || phone.firstSent.getValue(path) - start <= 3_000) {
            "$path was held for ${phone.firstSent.getValue(path) - start} ms"
        }
        return isAnswered
    }
}

private class OneShotBody(text: String) : RequestBody() {
    private val source = Buffer().writeUtf8(text)

    override fun contentType() = null

    override fun writeTo(sink: BufferedSink) {
        sink.writeAll(source)
    }
}
