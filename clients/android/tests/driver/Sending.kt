package attestgate.driver

import attestgate.*
import attestgate.recipes.AttestGateGrpcInterceptor
import attestgate.recipes.signedWebSockets
import io.grpc.CallCredentials
import io.grpc.CallOptions
import io.grpc.Metadata
import io.grpc.MethodDescriptor
import io.grpc.StatusRuntimeException
import io.grpc.netty.NettyChannelBuilder
import io.grpc.stub.ClientCalls
import io.grpc.stub.MetadataUtils
import java.io.File
import java.io.IOException
import java.io.InputStream
import java.io.InterruptedIOException
import java.net.UnknownHostException
import java.util.concurrent.CompletableFuture
import java.util.concurrent.Executor
import kotlin.concurrent.thread
import kotlinx.coroutines.runBlocking
import okhttp3.Call
import okhttp3.Callback
import okhttp3.Request
import okhttp3.RequestBody
import okhttp3.RequestBody.Companion.asRequestBody
import okhttp3.RequestBody.Companion.toRequestBody
import okhttp3.Response
import okhttp3.WebSocket
import okhttp3.WebSocketListener
import okio.BufferedSink
import okio.source

/** One `send` command. What an app may call from its main thread is called from a thread of that name. */
class Sending(private val app: App, private val phone: SimulatedPhone, private val command: Fields) {
    val outcome = CompletableFuture<Fields>()
    private val gate = app.gate
    private val file = command["file"]?.let(::File)
    private val request = request()
    private var call: Call? = null

    init {
        when (command["via"]) {
            "headers" -> onMain { gate.headers(request) }
            "token" -> onMain { gate.headers(request, reusable = true) }
            "grant" ->
                onMain {
                    if (file == null)
                        gate.grant(request, null, command["lifetime"]?.toLong(), command["uses"]?.toInt() ?: 1)
                    else gate.grantForFile(request, file)
                }
            "core" -> onMain { sendThroughCore() }
            "java" -> onMain { JavaApp.send(gate, request) }
            "grpc" -> onMain { callGrpc() }
            "websocket" -> openWebSocket()
            "sample" ->
                onMain {
                    mapOf("outcome" to app.checks(command.getValue("url"))[command.getValue("check").toInt() - 1].run())
                }
            else -> enqueue()
        }
    }

    fun cancel() = call?.cancel()

    private fun onMain(work: suspend () -> Fields) =
        thread(name = "main") {
            phone.note("caller")
            try {
                outcome.complete(runBlocking { work() })
            } catch (failure: IOException) {
                fail(failure)
            }
        }

    private fun fail(failure: Throwable) {
        val name =
            when (failure) {
                is StepUpRequiredException -> "step_up"
                is UpgradeRequiredException -> "upgrade"
                is RefusedException -> "refused ${failure.code}"
                is UnavailableException ->
                    if (failure.reason in setOf("keystore", "storage")) "device" else "unavailable ${failure.reason}"
                is PossiblyCarriedOutException -> "possibly_carried_out"
                is InterruptedIOException -> "timeout"
                is UnknownHostException -> "offline"
                else -> if (failure.message == "Canceled") "cancelled" else "network"
            }
        val remedy = (failure as? RefusedException)?.remedy ?: (failure as? UnavailableException)?.remedy
        val playError =
            (failure as? RefusedException)?.playErrorCode ?: (failure as? UnavailableException)?.playErrorCode
        outcome.complete(
            mapOf(
                "error" to name,
                "remedy" to remedy?.name?.lowercase().orEmpty(),
                "play_error" to playError?.toString().orEmpty(),
                "detail" to "$failure",
            )
        )
    }

    private fun Response.fields() = use { mapOf("status" to code.toString(), "body" to body!!.string()) }

    private fun request(): Request {
        val body =
            when (command["body"]) {
                "bytes" -> file!!.readBytes().toRequestBody()
                "file" -> file!!.asRequestBody()
                null -> null
                else -> StreamBody(file!!, command.getValue("body"), phone)
            }
        val builder =
            Request.Builder()
                .url(command.getValue("url"))
                .method(command.getValue("method"), body)
                .header("Authorization", "Bearer user")
        if (command["attested"] == "1") builder.attested()
        if (command["safe"] == "1") builder.safeToRepeat()
        return builder.build()
    }

    /** Asynchronously, because that is how an unchecked exception would end the app. */
    private fun enqueue() {
        val callback =
            object : Callback {
                override fun onFailure(call: Call, e: IOException) = fail(e)

                override fun onResponse(call: Call, response: Response) {
                    outcome.complete(response.fields())
                }
            }
        call = app.http.newCall(request).apply { enqueue(callback) }
    }

    /** As another HTTP stack would, or with `rh` a bridge that keeps the body to itself. */
    private suspend fun sendThroughCore(): Fields {
        val body = command["rh"]?.let(SignedBody::requestHash) ?: file?.let { SignedBody.of(it) } ?: SignedBody.EMPTY
        val outgoing =
            OutgoingRequest(
                request.method,
                command.getValue("url"),
                "Bearer user",
                body,
                isAttested = command["attested"] == "1",
            )
        val http = plain.newBuilder().addInterceptor(phone).build()
        val send: suspend (Fields) -> Response = { headers ->
            http.newCall(request.newBuilder().apply { headers.forEach { header(it.key, it.value) } }.build()).execute()
        }
        return gate
            .perform(outgoing, send = send) { response -> RefusedException.from { response.header(it) } }
            .fields()
    }

    private fun openWebSocket() {
        val listener =
            object : WebSocketListener() {
                override fun onMessage(webSocket: WebSocket, text: String) {
                    outcome.complete(mapOf("status" to "101", "body" to text))
                    webSocket.cancel()
                }

                override fun onFailure(webSocket: WebSocket, t: Throwable, response: Response?) = fail(t)
            }
        app.http.signedWebSockets(gate).newWebSocket(request, listener)
    }

    private fun callGrpc(): Fields {
        val url = request.url
        val text =
            object : MethodDescriptor.Marshaller<String> {
                override fun stream(value: String) = value.byteInputStream()

                override fun parse(stream: InputStream) = String(stream.readBytes())
            }
        val method =
            MethodDescriptor.newBuilder(text, text)
                .setType(MethodDescriptor.MethodType.UNARY)
                .setFullMethodName(url.encodedPath.drop(1))
                .build()
        val login =
            Metadata().apply { put(Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer user") }
        val credentials =
            object : CallCredentials() {
                override fun applyRequestMetadata(info: RequestInfo, executor: Executor, applier: MetadataApplier) =
                    applier.apply(login)

                override fun thisUsesUnstableApi() = Unit
            }
        val options =
            when (command["grpc"]) {
                "credentials" -> CallOptions.DEFAULT.withCallCredentials(credentials)
                "gzip" -> CallOptions.DEFAULT.withCompression("gzip")
                else -> CallOptions.DEFAULT
            }
        val channel =
            NettyChannelBuilder.forAddress(url.host, url.port)
                .usePlaintext()
                // The interceptor that is added first runs last.
                .intercept(
                    MetadataUtils.newAttachHeadersInterceptor(if (options.credentials == null) login else Metadata())
                )
                .intercept(AttestGateGrpcInterceptor(gate, "http://${url.host}:${url.port}"))
                .build()
        try {
            return mapOf("status" to "200", "body" to ClientCalls.blockingUnaryCall(channel, method, options, "hello"))
        } catch (failure: StatusRuntimeException) {
            throw failure.cause as? IOException ?: IOException(failure)
        } finally {
            channel.shutdownNow()
        }
    }
}

/** A body that writes nothing the second time, as a spent stream does. [kind] says what it tells OkHttp. */
class StreamBody(private val file: File, private val kind: String, private val phone: SimulatedPhone) : RequestBody() {
    private val source = file.source()

    override fun contentType() = null

    override fun contentLength() = if (kind == "sized_stream") file.length() else -1

    override fun isDuplex() = kind == "duplex"

    override fun writeTo(sink: BufferedSink) {
        phone.note("body")
        sink.writeAll(source)
        // OkHttp leaves it to a duplex body to end itself.
        if (kind == "duplex") sink.close()
        if (kind == "broken_stream") throw IOException("simulated").also { sink.close() }
    }
}
