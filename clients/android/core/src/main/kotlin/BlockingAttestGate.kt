package attestgate

import java.io.File
import java.io.IOException
import kotlinx.coroutines.launch
import okhttp3.OkHttpClient
import okhttp3.Request

/**
 * The client for Java, and for interceptors that cannot suspend. Methods that throw [IOException] block, so keep them
 * off the main thread.
 */
public class BlockingAttestGate internal constructor(private val gate: AttestGate) {
    /** Hears how a call in the background ended, on a background thread. */
    public interface Callback<Value> {
        /** It succeeded. */
        public fun onResult(value: Value)

        /** It failed. */
        public fun onFailure(error: IOException)
    }

    /** As [attestGate]. */
    public fun addTo(builder: OkHttpClient.Builder): OkHttpClient.Builder = builder.attestGate(gate)

    /** As [AttestGate.awaitReady]. */
    @Throws(IOException::class) public fun awaitReady(): Unit = block { gate.awaitReady() }

    /** As [AttestGate.awaitReset]. */
    @Throws(IOException::class) public fun awaitReset(): Unit = block { gate.awaitReset() }

    /** As [AttestGate.installId]. */
    @Throws(IOException::class) public fun installId(): String? = block { gate.installId() }

    /** As [AttestGate.prepare]. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun prepare(request: OutgoingRequest, after: Resend? = null): PreparedRequest = block {
        gate.prepare(request, after)
    }

    /** As [AttestGate.resolve]. */
    @Throws(IOException::class)
    public fun resolve(refusal: RefusedException, prepared: PreparedRequest): Resolution = block {
        gate.resolve(refusal, prepared)
    }

    /** As [AttestGate.headers]. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun headers(request: Request, reusable: Boolean = false): Map<String, String> = block {
        gate.headers(request, reusable)
    }

    /** The same without blocking, so that the main thread may call it. */
    public fun headers(request: Request, reusable: Boolean, callback: Callback<Map<String, String>>) {
        gate.scope.launch {
            runCatching { gate.headers(request, reusable) }
                .fold(callback::onResult) { callback.onFailure(it as? IOException ?: IOException(it)) }
        }
    }

    /** As [AttestGate.grant]. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun grant(
        request: Request,
        bodySha256: ByteArray? = null,
        lifetimeSeconds: Long? = null,
        uses: Int = 1,
    ): Map<String, String> = block { gate.grant(request, bodySha256, lifetimeSeconds, uses) }

    /** As [AttestGate.grantForFile]. */
    @JvmOverloads
    @Throws(IOException::class)
    public fun grantForFile(
        request: Request,
        file: File,
        lifetimeSeconds: Long? = null,
        uses: Int = 1,
    ): Map<String, String> = block { gate.grantForFile(request, file, lifetimeSeconds, uses) }

    private fun <Value> block(work: suspend () -> Value): Value = gate.scheduler.block({ false }, work)
}
