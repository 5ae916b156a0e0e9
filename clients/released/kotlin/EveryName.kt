// Every public name of the first release. It must compile unchanged.
package released

import android.content.Context
import attestgate.*
import attestgate.android.startAttestGate
import java.io.IOException
import java.security.interfaces.ECPublicKey
import kotlinx.coroutines.flow.StateFlow
import okhttp3.*

// A new name that OkHttp also has would make these ambiguous.
val shared = listOf(EventListener::class, Callback::class, Call::class, Headers::class, Response::class, Route::class)

object Device : SessionKeys, Integrity, Storage, Timekeeper {
    override val isClassic = true
    override fun generate(alias: String, challenge: ByteArray): List<ByteArray> = emptyList()
    override fun publicKey(alias: String): ECPublicKey? = null
    override fun sign(alias: String, message: ByteArray): ByteArray? = null
    override fun delete(alias: String) = Unit
    override suspend fun token(binding: String): String = throw IntegrityException(IntegrityException(code = -1).code)
    override fun invalidate() = Unit
    override fun read(name: String): String? = null
    override fun write(name: String, value: String?) = Unit
    override fun elapsed() = 0L
    override fun date() = 0L
    override suspend fun sleep(milliseconds: Long) = Unit
}

suspend fun use(context: Context, request: Request.Builder): List<Any?> {
    val configuration = Configuration(
        gateway = "https://api.example.com", otherOrigins = emptyList(), user = "user", sendsUnavailable = true, debugCredential = null,
        timeoutMillis = 1, newKeysPerDay = 1, maximumSignedBody = 1,
    )
    val platform = Platform(packageName = "app", keys = Device, integrity = Device, storage = Device, time = Device, isDebuggable = false)
    val gate: AttestGate = AttestGate(configuration = configuration, platform = platform, http = OkHttpClient()).start()
    val state: StateFlow<State> = gate.state
    gate.setUser(user = null)
    gate.reset()
    gate.awaitReady()
    return listOf(
        configuration.run { listOf(user, sendsUnavailable, debugCredential, timeoutMillis, newKeysPerDay, maximumSignedBody) },
        platform.run { listOf(packageName, keys, integrity, storage, time, isDebuggable) },
        AttestGate(Configuration("https://api.example.com"), platform),
        startAttestGate(context, configuration),
        startAttestGate(context = context, configuration = configuration, cloudProjectNumber = 1),
        OkHttpClient.Builder().attestGate(gate = gate),
        gate.headers(request.attested().build()),
        gate.headers(request = request.build(), reusable = true),
        gate.grant(request.build()),
        gate.grant(request = request.build(), bodySha256 = ByteArray(32), lifetimeSeconds = 1, uses = 1),
        describe(state.value),
    )
}

// This has no `else`, so a new state would break it.
fun describe(state: State): Any? =
    when (state) {
        State.Idle, State.Enrolling, State.Renewing -> state
        is State.Waiting -> State.Waiting(state.milliseconds)
        is State.Ready -> State.Ready(state.tier)
        is State.Failed -> describe(State.Failed(state.error).error)
    }

fun describe(error: IOException): Any? =
    when (error) {
        is StepUpRequiredException -> error.code
        is RefusedException -> error.run { listOf(code, action, requestId, retryAfterMillis, mayHaveBeenCarriedOut) }
        is UnavailableException -> error.reason
        else -> null
    }
