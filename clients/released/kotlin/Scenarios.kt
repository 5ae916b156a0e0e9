// Runs one scenario of clients/released/scenarios.txt. Tests/Interop/test_client_libraries.py starts the gateway, and does
// what a scenario asks for on standard output.
package attestgate.tests

import attestgate.*
import com.sun.net.httpserver.HttpServer
import java.io.IOException
import java.net.InetSocketAddress
import java.util.concurrent.Callable
import java.util.concurrent.CopyOnWriteArrayList
import java.util.concurrent.Executors
import kotlin.system.exitProcess
import kotlinx.coroutines.runBlocking
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody

fun main(arguments: Array<String>) {
    val status = runCatching { Scenario(arguments[1], arguments[2], arguments[3], arguments[4]).run(arguments[0]) }.onFailure { it.printStackTrace() }
    exitProcess(if (status.isSuccess) 0 else 1)
}

class Scenario(private val url: String, simulator: String, private val api: String, private val credential: String) {
    private val device = SimulatedPlatform(simulator)
    private val threads = Executors.newCachedThreadPool()
    private val gate = launch()
    private val keys get() = device.count("generate")
    private val tokens get() = device.count("token")
    private val renewals get() = device.count("/attest/v1/session")

    private fun launch(configuration: Configuration = Configuration(url), isDebuggable: Boolean = false) =
        AttestGate(configuration, Platform("com.example.shop", device, device, device, device, isDebuggable), device.network)

    private fun ask(action: String) = println(action).also { readln() }

    private fun same(found: Any?, vararg expected: Any?) {
        val wanted = if (expected.size == 1) expected[0] else expected.toList()
        check(found == wanted) { "expected $wanted, saw $found" }
    }

    private fun eventually(holds: () -> Boolean) = check((1..1500).any { holds() || false.also { Thread.sleep(10) } }) { "gave up waiting" }

    private fun request(path: String, method: String = "GET", headers: Map<String, String> = emptyMap()) =
        Request.Builder().url(url + path).method(method, if (method == "GET") null else RequestBody.create(null, byteArrayOf(-1, 0)))
            .apply { headers.forEach { (name, value) -> header(name, value) } }.build()

    private fun client(gate: AttestGate) = OkHttpClient.Builder().attestGate(gate)
        .addInterceptor { it.proceed(it.request().newBuilder().header("Authorization", "Bearer user").build()) }.build()

    /** A header as the API saw it, or the error. */
    private fun outcome(call: okhttp3.Call, seeing: String = "x-attest-proof") =
        try {
            call.execute().use { it.header("X-Attest-Error") ?: Regex("\"$seeing\":\"([^\"]*)").find(it.body()!!.string())?.groupValues?.get(1) ?: "absent" }
        } catch (failure: IOException) {
            if (failure is StepUpRequiredException) "step up" else if (failure is RefusedException) "refused ${failure.code}" else failure.message
        }

    private fun call(gate: AttestGate, path: String = "/a%20b?c=d", method: String = "GET", headers: Map<String, String> = emptyMap(), seeing: String = "x-attest-proof") =
        outcome(client(gate).newCall(request(path, method, headers)), seeing)

    private fun many(count: Int, gate: AttestGate, path: String = "/a", method: String = "GET"): Set<String?> {
        val shared = client(gate)
        return threads.invokeAll(List(count) { Callable { outcome(shared.newCall(request(path, method))) } }).map { it.get() }.toSet()
    }

    private fun bare(request: Request) = outcome(device.network.newCall(request))

    private fun serve(answer: (com.sun.net.httpserver.HttpExchange) -> Unit) =
        HttpServer.create(InetSocketAddress("127.0.0.1", 0), 0).apply { createContext("/") { it.requestBody.readBytes(); answer(it); it.close() } }.apply { start() }.address.port

    fun run(name: String) {
        when (name) {
            "first-launch" -> same(listOf(many(100, gate), keys, tokens, renewals, gate.state.value), setOf("signed"), 1, 1, 0, State.Ready("strong"))
            "relaunch" -> same(listOf(call(gate), call(launch()), keys, tokens), "signed", "signed", 1, 1)
            "expiry" -> expiry()
            "epoch-change" -> {
                runBlocking { gate.awaitReady() }
                ask("restart")
                same(listOf(many(10, gate, method = "POST"), keys, tokens, renewals), setOf("signed"), 1, 1, 1)
            }
            "restore" -> for ((index, restored) in listOf(gate, gate, launch()).withIndex()) {
                device.pairs.clear()
                same(listOf(call(restored, method = "POST"), keys), "signed", index + 1)
            }
            "lost-reply" -> {
                device.losesReply = "/attest/v1/enroll"
                same(listOf(call(gate), keys, renewals), "signed", 1, 1)
            }
            "paced-enrolment" -> {
                device.onSleep = { Thread.sleep(2000) }
                device.network.newCall(Request.Builder().url("$url/attest/v1/challenge").post(RequestBody.create(null, "{\"purpose\":\"enroll\"}")).build()).execute().close()
                same(listOf(call(gate), keys, device.sleeps.all { it > 1000 }, device.sleeps.size), "signed", 1, true, device.count("/attest/v1/challenge") - 2)
            }
            "vendor-outage" -> vendorOutage()
            "revocation" -> {
                ask("revoke " + call(gate, seeing = "x-attest-install"))
                eventually { call(gate) == "refused install_revoked" }
                same(listOf(many(20, launch()), keys, renewals), setOf("refused install_revoked"), 1, 1)
            }
            "step-up" -> {
                device.canAttestKeys = false
                same(listOf(call(gate, "/step"), call(gate, headers = mapOf("X-Sample-User" to "ann", "X-Sample-Step-Up" to "60")), call(gate, "/step")), "step up", "signed", "signed")
            }
            "wrong-clock" -> for (years in listOf(-3, 3)) {
                device.clockError = years * 365 * 86_400_000L
                same(listOf(call(gate), renewals), "signed", 0)
            }
            "redirect" -> redirect()
            "unsupported-device" -> {
                device.canAttestKeys = false
                device.playFailures += List(9) { -6 }
                val willing = launch(Configuration(url, sendsUnavailable = true))
                same(listOf(call(gate, "/open"), call(willing, "/open", seeing = "x-attest-status"), call(willing)), "this device cannot attest: unsupported", "unverified", "refused credentials_missing")
            }
            "payment" -> payment()
            "grant" -> {
                val headers = runBlocking { gate.grant(request("/up?a=1", "PUT"), lifetimeSeconds = 3600) }
                same(listOf(bare(request("/up?a=2", "PUT", headers)), bare(request("/up?a=1", "PUT", headers))), "grant_invalid", "grant")
                same(runBlocking { gate.headers(Request.Builder().url("https://elsewhere.test").build()) }, emptyMap<String, String>())
            }
            "key-cap" -> {
                repeat(8) { device.pairs.clear().also { call(launch()) } }
                same(listOf(call(launch()), keys), "this device cannot attest: key_limit", 5)
                device.clockError = 86_401_000
                same(call(launch()), "signed")
            }
            "gate" -> waiting()
            "users" -> {
                val ids = listOf("ann", "bo", "ann").map { gate.setUser(it).let { call(gate, seeing = "x-attest-install") } }
                gate.reset()
                same(listOf(call(gate, seeing = "x-attest-install") in ids, ids[0] == ids[2], keys), false, true, 3)
            }
            "debug-credential" -> {
                val configuration = Configuration(url, debugCredential = credential)
                same(listOf(true, false).map { call(launch(configuration, isDebuggable = it), seeing = "x-attest-tier") } + tokens, "debug", "strong", 1)
            }
            else -> error("no scenario is named $name")
        }
    }

    private fun expiry() {
        fun token() = runBlocking { gate.headers(request("/token/a"), reusable = true) }
        val first = token()
        device.clock.addAndGet(2700)
        same(token(), first)
        eventually { token() != first }
        eventually { bare(request("/token/a", headers = token())) == "token_expired" }
        same(listOf(many(10, gate, method = "POST"), renewals), setOf("signed"), 2)
    }

    private fun vendorOutage() {
        device.playFailures += listOf(-12, -19, -18)
        ask("google down")
        device.onSleep = { if (device.sleeps.size == 5) ask("google up") }
        same(listOf(call(gate, seeing = "x-attest-tier"), keys, device.count("invalidate")), "strong", 2, 1)

        // A phone whose Play services are broken gets by on its key, and regains its tier once they work.
        device.playFailures += -15
        val other = Configuration(url, user = "other")
        same(listOf(call(launch(other), seeing = "x-attest-tier"), call(launch(other), seeing = "x-attest-tier")), "low", "low")
        device.clockError = 3_601_000
        same(call(launch(other), seeing = "x-attest-tier"), "strong")
    }

    private fun redirect() {
        val seen = CopyOnWriteArrayList<String>()
        val port = serve { hop ->
            val isFirst = hop.requestURI.path == "/first"
            seen += "${hop.requestMethod} ${hop.requestHeaders.getFirst("X-Attest-Proof")}"
            hop.responseHeaders.add("Location", if (isFirst) "/second" else "$api/out")
            hop.sendResponseHeaders(303, -1)
        }
        ask("upstream $port")
        same(listOf(call(gate, "/first", "POST", seeing = "(?:x-attest-[a-z]+|authorization)"), seen.toList()), "absent", listOf("POST signed", "GET signed"))

        val foreign = serve { it.responseHeaders.add("Location", "$url/second"); it.sendResponseHeaders(302, -1) }
        same(outcome(client(gate).newCall(Request.Builder().url("http://127.0.0.1:$foreign/").build())), "credentials_missing")

        // The key dies between a payment and the page that it redirects to.
        seen.clear()
        ask("upstream " + serve { seen += it.requestMethod; device.pairs.clear(); it.responseHeaders.add("Location", "/paid"); it.sendResponseHeaders(303, -1) })
        same(listOf(call(gate, "/pay", "POST"), seen.toList()), "the request was carried out, but its next hop could not be signed", listOf("POST"))
    }

    private fun payment() {
        same(listOf(many(5, gate, "/attested/pay", "POST"), tokens), setOf("attested"), 6)
        val seen = CopyOnWriteArrayList<String>()
        ask("upstream " + serve { seen += it.requestMethod; if (it.requestURI.path == "/slow") it.sendResponseHeaders(408, -1) else error("hang up") })
        same(listOf(call(gate, "/pay", "POST"), call(gate, "/slow", "POST")), "refused upstream_unavailable", "the request may have been carried out, so it is not sent again")
        same(listOf(call(gate, "/pay"), seen.count { it == "POST" }, seen.count { it == "GET" } >= 4), "refused upstream_unavailable", 2, true)
    }

    private fun waiting() {
        device.isNetworkStalled = true
        val doomed = client(gate).newCall(request("/a"))
        val (cancelled, staying) = listOf(Callable { outcome(doomed) }, Callable { call(gate) }).map { threads.submit(it) }
        same(call(launch(Configuration(url, user = "other", timeoutMillis = 50))), "attestation timed out")
        doomed.cancel()
        same(cancelled.get(), "Canceled")
        device.isNetworkStalled = false
        same(staying.get(), "signed")
    }
}
