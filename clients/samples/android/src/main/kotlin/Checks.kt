package attestgate.sample

import attestgate.AttestGate
import attestgate.State
import attestgate.attested
import java.io.IOException
import java.net.ConnectException
import java.net.UnknownHostException
import java.util.concurrent.CopyOnWriteArrayList
import kotlin.time.Duration.Companion.seconds
import kotlin.time.measureTimedValue
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.delay
import kotlinx.coroutines.withContext
import kotlinx.coroutines.withTimeoutOrNull
import okhttp3.Interceptor
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.Response

/** The gateway's endpoints that have answered the library with 200 since the launch. */
class EndpointLog : Interceptor {
    private val names = CopyOnWriteArrayList<String>()

    fun count(name: String): Int = names.count { it == name }

    override fun intercept(chain: Interceptor.Chain): Response =
        chain.proceed(chain.request()).also { if (it.code == 200) names += it.request.url.pathSegments.last() }
}

class Check(val title: String, val instruction: String, private val work: suspend () -> String) {
    suspend fun run(): String =
        try {
            "Passed: " + withContext(Dispatchers.IO) { work() }
        } catch (failure: IOException) {
            "Failed: ${failure.message}"
        }
}

/** The manual's checks for the first device, as far as the phone can see them. [url] is a route that answers a GET. */
class Checks(
    private val gate: AttestGate,
    private val http: OkHttpClient,
    private val url: String,
    private val endpoints: EndpointLog,
    private val isLocked: () -> Boolean,
) {
    private var lastSeenInstall: String? = null

    val all: List<Check> =
        listOf(
            Check("Enrol and call", "Then look for \"outcome\":\"verified\" in the gateway's log.") { call() },
            Check("The install", "Run the command that this shows, and read the facts.") {
                "attestgate installs show " + (gate.installId() ?: throw IOException("it has not enrolled"))
            },
            Check("Relaunch", "End the app and open it again: at once, and after ten minutes.") {
                call()
                expect(endpoints.count("enroll") == 0, "this launch has enrolled")
                "no enrolment, and ${endpoints.count("session")} calls to /attest/v1/session"
            },
            Check("Attested request", "It brings a fresh verdict from Play.") { call(isAttested = true) },
            Check("Locked phone", "Run this, and lock the phone within a minute.") {
                withTimeoutOrNull(60.seconds) { while (!isLocked()) delay(200) }
                expect(isLocked(), "the phone was not locked")
                call()
            },
            Check("Deleted install", "After check 1, run attestgate installs delete ID. Then run this.") {
                val deleted = lastSeenInstall ?: throw IOException("run check 1 first")
                // An observed route refuses nothing, so it is a renewal that finds the install gone.
                gate.reattest()
                call()
                expect(lastSeenInstall != deleted, "the install is still $deleted")
                "enrolled again as $lastSeenInstall"
            },
            Check("Reinstall", "Remove the app, install it again, and run this.") {
                call().also { expect(endpoints.count("enroll") == 1, "${endpoints.count("enroll")} enrolments, not 1") }
            },
            Check("Flight mode", "Turn it on, relaunch, and run this. Check 1 should pass once it is off.") {
                val (failure, time) = measureTimedValue { runCatching { send(false).close() }.exceptionOrNull() }
                expect(
                    failure is UnknownHostException || failure is ConnectException,
                    "not offline: ${failure ?: "it answered"}",
                )
                expect(time < 2.seconds, "it took $time to fail")
                "offline after ${time.inWholeMilliseconds} ms"
            },
        )

    /** An observed route also answers a request that is not signed, so this looks at what was sent. */
    private suspend fun call(isAttested: Boolean = false): String {
        gate.awaitReady()
        return send(isAttested).use { response ->
            val sent = response.networkResponse?.request ?: throw IOException("a cache answered")
            sent.header("X-Attest-Unavailable")?.let { throw IOException("sent with X-Attest-Unavailable: $it") }
            expect(sent.header("X-Attest-DPoP") != null, "${sent.url} is not behind the gateway")
            expect(!isAttested || sent.header("X-Attest-Evidence") != null, "sent without evidence")
            expect(response.isSuccessful, "signed, but the API answered ${response.code}")
            lastSeenInstall = gate.installId()
            "signed, with the tier ${(gate.state.value as? State.Ready)?.tier}"
        }
    }

    private fun send(isAttested: Boolean): Response =
        http.newCall(Request.Builder().url(url).apply { if (isAttested) attested() }.build()).execute()

    private fun expect(holds: Boolean, otherwise: String) {
        if (!holds) throw IOException(otherwise)
    }
}
