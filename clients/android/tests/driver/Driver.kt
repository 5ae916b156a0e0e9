// Runs the Kotlin client for the shared scenarios, as clients/driver.md describes.
package attestgate.driver

import attestgate.AttestGate
import attestgate.Configuration
import attestgate.Device
import attestgate.Platform
import attestgate.State
import attestgate.attestGate
import attestgate.sample.Check
import attestgate.sample.Checks
import attestgate.sample.EndpointLog
import java.io.File
import java.net.URLDecoder
import java.net.URLEncoder
import java.util.concurrent.atomic.AtomicInteger
import kotlin.system.exitProcess
import okhttp3.Cache
import okhttp3.ConnectionPool
import okhttp3.Dispatcher
import okhttp3.Interceptor
import okhttp3.OkHttpClient
import okhttp3.Protocol

typealias Fields = Map<String, String>

fun main(arguments: Array<String>) {
    // On a phone, this would end the app.
    Thread.setDefaultUncaughtExceptionHandler { _, failure -> failure.printStackTrace().also { exitProcess(1) } }
    val driver = Driver(arguments[1])
    for (line in generateSequence(::readlnOrNull)) {
        val command =
            line.split("&").associate { it.substringBefore("=") to URLDecoder.decode(it.substringAfter("="), "UTF-8") }
        println(driver.obey(command).entries.joinToString("&") { it.key + "=" + URLEncoder.encode(it.value, "UTF-8") })
    }
    exitProcess(0)
}

class App(val gate: AttestGate, val http: OkHttpClient, val checks: (url: String) -> List<Check>)

class Driver(private val simulator: String) {
    private lateinit var phone: SimulatedPhone
    private val apps = mutableListOf<App>()
    private val sendings = mutableListOf<Sending>()

    fun obey(command: Fields): Fields {
        fun milliseconds(name: String) = (command.getValue(name).toDouble() * 1000).toLong()
        val app = command["app"]?.let { apps[it.toInt()] }
        when (command["do"]) {
            "phone" -> {
                for (earlier in apps) earlier.gate.setEnabled(false)
                if (::phone.isInitialized) phone.faults.clear()
                phone = SimulatedPhone(simulator, File(command.getValue("directory")))
            }
            "device" -> phone.kind = command.getValue("kind")
            "fail" ->
                phone.faults[command.getValue("call")] =
                    SimulatedPhone.Fault(command.getValue("error"), AtomicInteger(command.getValue("times").toInt()))
            "heal" -> phone.faults.clear()
            "clock" -> {
                phone.skipped.addAndGet(milliseconds("elapsed"))
                phone.clockError.addAndGet(milliseconds("date"))
            }
            "lose" -> phone.pairs.clear()
            "log" ->
                return mapOf(
                        "calls" to phone.calls,
                        "main" to phone.callsOnMain,
                        "events" to phone.events,
                        "keys" to phone.pairs.keys,
                    )
                    .mapValues { it.value.joinToString(" ") }
            "stored" ->
                return phone.directory
                    .listFiles()
                    .orEmpty()
                    .filter { it.extension == "" }
                    // The client may delete one meanwhile.
                    .mapNotNull { runCatching { it.name to it.readText() }.getOrNull() }
                    .toMap()
            "store" -> phone.files.write(command.getValue("name"), command["value"])
            "launch" -> return mapOf("app" to apps.size.toString()).also { apps += launch(command) }
            "send" -> return mapOf("id" to sendings.size.toString()).also { sendings += Sending(app!!, phone, command) }
            "cancel" -> sendings[command.getValue("id").toInt()].cancel()
            "result" -> return sendings[command.getValue("id").toInt()].outcome.get()
            "start" -> app!!.gate.start()
            "reset" -> app!!.gate.reset()
            "user" -> app!!.gate.setUser(command["user"])
            "enable" -> app!!.gate.setEnabled(command["on"] == "1")
            "retry_now" -> app!!.gate.retryNow()
            "reattest" -> app!!.gate.reattest()
            "install_id" -> return app!!.gate.blocking().installId()?.let { mapOf("install" to it) }.orEmpty()
            "state" -> {
                val state = app!!.gate.state.value
                val tier = if (state is State.Ready) mapOf("tier" to state.tier) else emptyMap()
                return tier + ("state" to state.javaClass.simpleName.lowercase())
            }
            else -> error("unknown command $command")
        }
        return emptyMap()
    }

    private fun launch(options: Fields): App {
        val phone = phone
        val builder =
            Configuration.Builder(options.getValue("gateway")).eventListener {
                phone.events += "${it.kind.name.lowercase()}:${it.detail.orEmpty()}"
            }
        for ((name, value) in options) {
            when (name) {
                "user" -> builder.user(value)
                "enabled" -> builder.enabled(value == "1")
                "requires_token" -> builder.requiresToken(value == "1")
                "token_wait" -> builder.tokenWaitMillis((value.toDouble() * 1000).toLong())
                "timeout" -> builder.timeoutMillis((value.toDouble() * 1000).toLong())
                "never_wait" -> builder.pathsThatNeverWait(listOf(value))
                "retry_budget" -> builder.retryBudget(value.toInt())
                "plain_errors" -> builder.returnsUpstreamErrors(value == "1")
                "signed_body" -> builder.maximumSignedBody(value.toLong())
                "debug_credential" -> builder.debugCredential(value)
            }
        }
        val platform =
            Platform("com.example.shop", phone, phone, phone, phone, isDebuggable = options["debuggable"] != "0") {
                options["version"]?.toLong()
            }
        platform.statedDevice = Device("Simulated", "Phone 1", "16")
        fun login(value: String) = Interceptor {
            it.proceed(it.request().newBuilder().header("Authorization", value).build())
        }
        // As in an app, the client's own calls share the app's connections and its login.
        val endpoints = EndpointLog()
        val shared =
            plain
                .newBuilder()
                .connectionPool(ConnectionPool())
                .apply { if ("http2" in options) protocols(listOf(Protocol.H2_PRIOR_KNOWLEDGE)) }
                .build()
        val own =
            shared.newBuilder().addInterceptor(phone).addInterceptor(endpoints).addInterceptor(login("Bearer own"))
        val gate = AttestGate(builder.build(), platform, own.build())
        val http = shared.newBuilder().attestGate(gate).addInterceptor(phone).eventListener(ConnectionLog(phone))
        options["late_authorization"]?.let { http.addInterceptor(login(it)) }
        options["network_authorization"]?.let { http.addNetworkInterceptor(login(it)) }
        options["authenticator"]?.let { value ->
            http.authenticator { _, response ->
                response.request
                    .takeIf { it.header("Authorization") != value }
                    ?.newBuilder()
                    ?.header("Authorization", value)
                    ?.build()
            }
        }
        if ("cache" in options) http.cache(Cache(File(phone.directory, "http.cache"), 1L shl 20))
        val client = http.dispatcher(Dispatcher().apply { maxRequestsPerHost = 64 }).build()
        val checks = HashMap<String, List<Check>>()
        return App(gate, client) { url -> checks.getOrPut(url) { Checks(gate, client, url, endpoints) { true }.all } }
    }
}

private class ConnectionLog(private val phone: SimulatedPhone) : okhttp3.EventListener() {
    override fun connectionAcquired(call: okhttp3.Call, connection: okhttp3.Connection) {
        phone.note("connection")
    }
}
