package attestgate.recipes

import attestgate.AttestGate
import attestgate.OutgoingRequest
import attestgate.PreparedRequest
import attestgate.RefusedException
import attestgate.Resolution
import attestgate.SignedBody
import io.grpc.CallCredentials
import io.grpc.CallOptions
import io.grpc.Channel
import io.grpc.ClientCall
import io.grpc.ClientInterceptor
import io.grpc.ForwardingClientCall.SimpleForwardingClientCall
import io.grpc.ForwardingClientCallListener.SimpleForwardingClientCallListener
import io.grpc.Metadata
import io.grpc.MethodDescriptor
import io.grpc.Status
import java.nio.ByteBuffer
import java.util.concurrent.Executor
import kotlinx.coroutines.CompletableDeferred
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.launch

/**
 * For grpc-java and grpc-kotlin. [origin] is where the channel connects, as an `https` URL. A call's one message is
 * signed, with the login in its metadata or its call credentials. A stream of messages or a compressed one is not,
 * which only `dpop` routes allow. A refusal is cured and becomes the cause of the call's status, and the app may then
 * call again.
 */
class AttestGateGrpcInterceptor(private val gate: AttestGate, private val origin: String) : ClientInterceptor {
    override fun <Input, Output> interceptCall(
        method: MethodDescriptor<Input, Output>,
        options: CallOptions,
        next: Channel,
    ): ClientCall<Input, Output> {
        val signing = Signing("$origin/${method.fullMethodName}", options.credentials)
        if (!method.type.clientSendsOneMessage()) signing.body.complete(SignedBody.UNSIGNED)
        return object :
            SimpleForwardingClientCall<Input, Output>(next.newCall(method, options.withCallCredentials(signing))) {
            override fun start(listener: Listener<Output>, headers: Metadata) {
                signing.headers = headers
                super.start(Resolving(listener, signing), headers)
            }

            override fun sendMessage(message: Input) {
                if (!signing.body.isCompleted) {
                    val bytes = method.streamRequest(message).use { it.readBytes() }
                    // On the wire, a flag for compression and the length come first.
                    val frame = ByteBuffer.allocate(5 + bytes.size).put(0).putInt(bytes.size).put(bytes)
                    signing.body.complete(SignedBody.of(frame.array()))
                }
                super.sendMessage(message)
            }

            override fun halfClose() {
                signing.body.complete(SignedBody.EMPTY)
                super.halfClose()
            }
        }
    }

    /** Call credentials run after every interceptor, and may take their time, so no thread waits for a token. */
    private inner class Signing(private val url: String, private val login: CallCredentials?) : CallCredentials() {
        val body = CompletableDeferred<SignedBody>()
        @Volatile var headers = Metadata()
        @Volatile var prepared: PreparedRequest? = null

        override fun applyRequestMetadata(info: RequestInfo, executor: Executor, applier: MetadataApplier) {
            val signer =
                object : MetadataApplier() {
                    override fun apply(added: Metadata) = sign(added, applier)

                    override fun fail(status: Status) = applier.fail(status)
                }
            if (login == null) signer.apply(Metadata()) else login.applyRequestMetadata(info, executor, signer)
        }

        private fun sign(added: Metadata, applier: MetadataApplier) {
            val logins = listOf(headers, added).flatMap { it.getAll(key("authorization")) ?: emptyList() }
            val isCompressed = headers.containsKey(key("grpc-encoding"))
            CoroutineScope(Dispatchers.Default).launch {
                val signed =
                    runCatching {
                            val covered = if (isCompressed) SignedBody.UNSIGNED else body.await()
                            gate.prepare(
                                OutgoingRequest("POST", url, logins.joinToString(", "), covered, canBeResent = false)
                            )
                        }
                        .getOrElse {
                            return@launch applier.fail(Status.UNAVAILABLE.withCause(it))
                        }
                prepared = signed
                val all = Metadata().apply { merge(added) }
                for ((name, value) in signed.headers) all.put(key(name), value)
                applier.apply(all)
            }
        }

        override fun thisUsesUnstableApi() = Unit
    }

    private inner class Resolving<Output>(private val app: ClientCall.Listener<Output>, private val signing: Signing) :
        SimpleForwardingClientCallListener<Output>(app) {
        override fun onClose(status: Status, trailers: Metadata) {
            signing.body.cancel()
            val refusal = RefusedException.from { trailers[key(it)] }
            val prepared = signing.prepared
            if (refusal == null || prepared == null) return app.onClose(status, trailers)
            // This blocks only on Android phones whose tier is too low, while Play is asked again.
            app.onClose(
                status.withCause((gate.blocking().resolve(refusal, prepared) as? Resolution.Fail)?.error ?: refusal),
                trailers,
            )
        }
    }

    private fun key(name: String) = Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER)
}
