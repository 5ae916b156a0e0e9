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
import io.grpc.CompositeCallCredentials
import io.grpc.ForwardingClientCall.SimpleForwardingClientCall
import io.grpc.ForwardingClientCallListener.SimpleForwardingClientCallListener
import io.grpc.Metadata
import io.grpc.MethodDescriptor
import io.grpc.Status
import java.util.concurrent.Executor
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.launch

/**
 * For grpc-java and grpc-kotlin, on `dpop` routes. [origin] is where the channel connects, as an `https` URL. Messages
 * are not signed. A refusal is cured and becomes the cause of the call's status, and the app may then call again.
 */
class AttestGateGrpcInterceptor(private val gate: AttestGate, private val origin: String) : ClientInterceptor {
    override fun <Input, Output> interceptCall(
        method: MethodDescriptor<Input, Output>,
        options: CallOptions,
        next: Channel,
    ): ClientCall<Input, Output> {
        val signing =
            Signing(
                OutgoingRequest(
                    "POST",
                    "$origin/${method.fullMethodName}",
                    body = SignedBody.UNSIGNED,
                    canBeResent = false,
                )
            )
        val credentials = options.credentials?.let { CompositeCallCredentials(it, signing) } ?: signing
        return object :
            SimpleForwardingClientCall<Input, Output>(next.newCall(method, options.withCallCredentials(credentials))) {
            override fun start(listener: Listener<Output>, headers: Metadata) =
                super.start(Resolving(listener, signing), headers)
        }
    }

    /** Call credentials may take their time, so no thread of the app's waits for a token. */
    private inner class Signing(private val request: OutgoingRequest) : CallCredentials() {
        @Volatile var prepared: PreparedRequest? = null

        override fun applyRequestMetadata(info: RequestInfo, executor: Executor, applier: MetadataApplier) {
            CoroutineScope(Dispatchers.Default).launch {
                val signed =
                    runCatching { gate.prepare(request) }
                        .getOrElse {
                            return@launch applier.fail(Status.UNAVAILABLE.withCause(it))
                        }
                prepared = signed
                applier.apply(Metadata().apply { for ((name, value) in signed.headers) put(key(name), value) })
            }
        }

        override fun thisUsesUnstableApi() = Unit
    }

    private inner class Resolving<Output>(private val app: ClientCall.Listener<Output>, private val signing: Signing) :
        SimpleForwardingClientCallListener<Output>(app) {
        override fun onClose(status: Status, trailers: Metadata) {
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
