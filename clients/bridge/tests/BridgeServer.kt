// The Kotlin bridge on a simulated phone, behind a loopback port: POST /METHOD, with a form each way.
// Its arguments are the port, the URL of `attestgate simulate vendors`, and a directory for the phone's files.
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
import java.util.concurrent.Executors
import kotlinx.coroutines.runBlocking

private class SimulatedHost(private val phone: SimulatedPhone) : Host {
    override fun start(configuration: Configuration, cloudProjectNumber: Long?) =
        AttestGate(configuration, Platform("com.example.shop", phone, phone, phone, phone, isDebuggable = true) { 1 })
            .start()

    override suspend fun showRemedy(gate: AttestGate, remedy: Remedy) = false
}

fun main(arguments: Array<String>) {
    val host = SimulatedHost(SimulatedPhone(arguments[1], File(arguments[2])))
    val server = HttpServer.create(InetSocketAddress(InetAddress.getLoopbackAddress(), arguments[0].toInt()), 0)
    server.executor = Executors.newCachedThreadPool()
    server.createContext("/") { exchange ->
        val form = String(exchange.requestBody.readBytes())
        // The tests read here what crosses the bridge.
        println("${exchange.requestURI.path} $form")
        val fields =
            form.split("&").filter(String::isNotEmpty).associate {
                it.substringBefore("=") to URLDecoder.decode(it.substringAfter("=", ""), "UTF-8")
            }
        val answer = runBlocking { Bridge.shared.call(exchange.requestURI.path.drop(1), fields, host) }
        exchange.sendResponseHeaders(200, 0)
        exchange.responseBody.use { body ->
            body.write(
                answer.entries.joinToString("&") { it.key + "=" + URLEncoder.encode(it.value, "UTF-8") }.toByteArray()
            )
        }
    }
    server.start()
}
