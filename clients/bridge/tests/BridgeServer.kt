// The Kotlin bridge on a simulated phone, behind a loopback port: POST /METHOD, with a form each way.
// POST /phone starts over with a new phone, whose files go to `directory`, and POST /log gives the `calls` since then.
// Its arguments are the port and the URL of `attestgate simulate vendors`.
package attestgate.bridge

import attestgate.AttestGate
import attestgate.Configuration
import attestgate.Platform
import attestgate.Remedy
import attestgate.driver.SimulatedPhone
import com.sun.net.httpserver.HttpServer
import java.io.File
import java.net.InetAddress
import java.net.InetSocketAddress
import java.net.URLDecoder
import java.net.URLEncoder
import java.util.concurrent.ConcurrentLinkedQueue
import java.util.concurrent.Executors
import java.util.concurrent.atomic.AtomicReference
import kotlinx.coroutines.runBlocking

private class SimulatedHost(private val phone: SimulatedPhone) : Host {
    val bridge = Bridge()
    val calls = ConcurrentLinkedQueue<String>()

    override fun start(configuration: Configuration, cloudProjectNumber: Long?) =
        AttestGate(configuration, Platform("com.example.shop", phone, phone, phone, phone, isDebuggable = true) { 1 })
            .start()

    override suspend fun showRemedy(gate: AttestGate, remedy: Remedy) = false
}

fun main(arguments: Array<String>) {
    val current = AtomicReference<SimulatedHost>()
    val server = HttpServer.create(InetSocketAddress(InetAddress.getLoopbackAddress(), arguments[0].toInt()), 0)
    server.executor = Executors.newCachedThreadPool()
    server.createContext("/") { exchange ->
        val form = String(exchange.requestBody.readBytes())
        val fields =
            form.split("&").filter(String::isNotEmpty).associate {
                it.substringBefore("=") to URLDecoder.decode(it.substringAfter("=", ""), "UTF-8")
            }
        val host = current.get()
        val answer =
            when (val method = exchange.requestURI.path.drop(1)) {
                "phone" -> {
                    current.set(SimulatedHost(SimulatedPhone(arguments[1], File(fields.getValue("directory")))))
                    emptyMap()
                }
                "log" -> mapOf("calls" to host.calls.joinToString("\n"))
                else -> {
                    host.calls += "/$method $form"
                    runBlocking { host.bridge.call(method, fields, host) }
                }
            }
        exchange.sendResponseHeaders(200, 0)
        exchange.responseBody.use { body ->
            body.write(
                answer.entries.joinToString("&") { it.key + "=" + URLEncoder.encode(it.value, "UTF-8") }.toByteArray()
            )
        }
    }
    server.start()
}
