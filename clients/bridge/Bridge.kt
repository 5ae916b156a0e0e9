package attestgate.bridge

import attestgate.AttestGate
import attestgate.AttestGateEvent
import attestgate.Configuration
import attestgate.OutgoingRequest
import attestgate.PreparedRequest
import attestgate.RefusedException
import attestgate.Remedy
import attestgate.Resend
import attestgate.Resolution
import attestgate.SignedBody
import attestgate.State
import attestgate.UnavailableException
import attestgate.grant
import attestgate.grantForFile
import attestgate.headers
import java.io.File
import java.io.IOException
import java.io.InterruptedIOException
import java.util.Collections
import kotlinx.coroutines.CancellationException
import kotlinx.coroutines.channels.BufferOverflow
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.flow.MutableSharedFlow
import kotlinx.coroutines.flow.first
import kotlinx.coroutines.flow.map
import okhttp3.HttpUrl.Companion.toHttpUrlOrNull
import okhttp3.Request
import okhttp3.RequestBody.Companion.toRequestBody
import okio.ByteString.Companion.decodeBase64

/** What crosses the bridge, in either direction. */
typealias Fields = Map<String, String>

/** What the bridge needs of Android, or of a test. */
interface Host {
    /** Makes and starts the process's client. */
    fun start(configuration: Configuration, cloudProjectNumber: Long?): AttestGate

    /** Shows Play's dialog, and says whether the phone is repaired. */
    suspend fun showRemedy(gate: AttestGate, remedy: Remedy): Boolean
}

/** The Kotlin library as React Native and Flutter call it. README.md beside this file has the methods. */
class Bridge {
    private class PendingRequest(val request: OutgoingRequest, val prepared: PreparedRequest)

    @Volatile private var gate: AttestGate? = null
    private val events = RecentEvents()

    /** A script that is reloaded never finishes its requests, so the oldest are dropped. */
    private val requests: MutableMap<String, PendingRequest> =
        Collections.synchronizedMap(
            object : LinkedHashMap<String, PendingRequest>() {
                override fun removeEldestEntry(eldest: MutableMap.MutableEntry<String, PendingRequest>): Boolean =
                    size > 1024
            }
        )

    /** Throws only for a call that the scripts never make, or for a setting that is no URL or number. */
    suspend fun call(method: String, fields: Fields, host: Host): Fields =
        try {
            if (method == "start") start(fields, host)
            else obey(method, fields, checkNotNull(gate) { "not started" }, host)
        } catch (error: IOException) {
            describe(error)
        } catch (_: CancellationException) {
            // Unless the caller is gone, the library gave the request up, as for another user.
            currentCoroutineContext().ensureActive()
            mapOf("error" to "cancelled")
        }

    @Synchronized
    private fun start(settings: Fields, host: Host): Fields {
        val after = events.count
        if (gate == null) {
            val configuration = configuration(settings).eventListener(events::add).build()
            gate = host.start(configuration, settings["cloudProjectNumber"]?.toLong())
        }
        return fieldsOf("number" to after)
    }

    private suspend fun obey(method: String, fields: Fields, gate: AttestGate, host: Host): Fields {
        when (method) {
            "prepare" -> return prepare(fields.getValue("id"), request(fields), null, gate)
            "resolve" -> return resolve(fields, gate)
            "finish" -> requests.remove(fields["id"])
            "locate" -> return mapOf("url" to fields.getValue("url").toHttpUrlOrNull()?.toString().orEmpty())
            "headers" -> return headers(fields, gate)
            "grant" -> return grant(fields, gate)
            "installId" -> return fieldsOf("id" to gate.installId())
            "state" -> return gate.state.map { describe(it) }.first { it != fields }
            "event" -> return events.firstAfter(fields.getValue("number").toLong())
            "setUser" -> gate.apply { setUser(fields["user"]) }.awaitReset()
            "setEnabled" -> gate.setEnabled(fields["enabled"].toBoolean())
            "reset" -> gate.apply { reset() }.awaitReset()
            "retryNow" -> gate.retryNow()
            "showRemedy" ->
                return mapOf(
                    "repaired" to
                        host.showRemedy(gate, Remedy.valueOf(fields.getValue("remedy").uppercase())).toString()
                )
            else -> throw IllegalArgumentException("unknown method $method")
        }
        return emptyMap()
    }

    private suspend fun prepare(id: String, request: OutgoingRequest, after: Resend?, gate: AttestGate): Fields {
        val prepared = gate.prepare(request, after)
        requests[id] = PendingRequest(request, prepared)
        return prepared.headers
    }

    private suspend fun resolve(fields: Fields, gate: AttestGate): Fields {
        val id = fields.getValue("id")
        val refusal = requireNotNull(RefusedException.from { fields[it.lowercase()] })
        val pending = requests.remove(id) ?: throw refusal
        return when (val resolution = gate.resolve(refusal, pending.prepared)) {
            is Resend -> prepare(id, pending.request, resolution, gate)
            is Resolution.Fail -> throw resolution.error
            Resolution.Deliver -> mapOf("deliver" to "true")
        }
    }

    /** The process's bridge, which outlives a reloaded script. */
    companion object {
        /** The one that the plugins use. */
        val shared: Bridge = Bridge()
    }
}

/** The latest events, numbered, so that each script can read them at its own pace. */
private class RecentEvents {
    private val kept =
        MutableSharedFlow<Pair<Long, AttestGateEvent>>(replay = 256, onBufferOverflow = BufferOverflow.DROP_OLDEST)

    @Volatile
    var count: Long = 0
        private set

    @Synchronized
    fun add(event: AttestGateEvent) {
        kept.tryEmit(++count to event)
    }

    suspend fun firstAfter(after: Long): Fields {
        val (number, event) = kept.first { it.first > after }
        return fieldsOf(
            "number" to number,
            "kind" to event.kind.name.lowercase(),
            "detail" to event.detail,
            "durationMillis" to event.durationMillis,
        )
    }
}

/** A request that cannot be resent is never sealed, so the library need not see its reply. */
private suspend fun headers(fields: Fields, gate: AttestGate): Fields =
    if (fields["reusable"].toBoolean()) gate.headers(Request.Builder().url(fields.getValue("url")).build(), true)
    else gate.prepare(request(fields - "canBeResent")).headers

private suspend fun grant(fields: Fields, gate: AttestGate): Fields {
    val method = fields.getValue("method")
    // OkHttp demands a body for some methods. The grant ignores it.
    val body = ByteArray(0).toRequestBody().takeUnless { method == "GET" || method == "HEAD" }
    val later = Request.Builder().url(fields.getValue("url")).method(method, body).build()
    val lifetime = fields["lifetimeSeconds"]?.toDouble()?.toLong()
    val uses = fields["uses"]?.toInt() ?: 1
    val file = fields["file"]?.let(::File)
    return when {
        file == null -> gate.grant(later, fields["bodySha256"]?.decodeBase64()?.toByteArray(), lifetime, uses)
        file.canRead() -> gate.grantForFile(later, file, lifetime, uses)
        else -> mapOf("error" to "file_unreadable")
    }
}

private fun request(fields: Fields): OutgoingRequest =
    OutgoingRequest(
        fields.getValue("method"),
        fields.getValue("url"),
        body = fields["rh"]?.let(SignedBody::requestHash) ?: SignedBody.UNSIGNED,
        isAttested = fields["attested"].toBoolean(),
        isSafeToRepeat = fields["safeToRepeat"].toBoolean(),
        canBeResent = fields["canBeResent"].toBoolean(),
    )

private fun configuration(settings: Fields): Configuration.Builder {
    val builder = Configuration.Builder(settings.getValue("gateway"))
    for ((name, value) in settings) {
        when (name) {
            "otherOrigins" -> builder.otherOrigins(value.lines().filter(String::isNotEmpty))
            "pathsThatNeverWait" -> builder.pathsThatNeverWait(value.lines().filter(String::isNotEmpty))
            "user" -> builder.user(value.ifEmpty { null })
            "enabled" -> builder.enabled(value.toBoolean())
            "requiresToken" -> builder.requiresToken(value.toBoolean())
            "returnsUpstreamErrors" -> builder.returnsUpstreamErrors(value.toBoolean())
            "tokenWaitMillis" -> builder.tokenWaitMillis(value.toDouble().toLong())
            "timeoutMillis" -> builder.timeoutMillis(value.toDouble().toLong())
            "retryBudget" -> builder.retryBudget(value.toInt())
            "debugCredential" -> builder.debugCredential(value)
        }
    }
    return builder
}

private fun describe(state: State): Fields =
    when (state) {
        State.Idle -> fieldsOf("state" to "idle")
        State.Enrolling -> fieldsOf("state" to "enrolling")
        State.Renewing -> fieldsOf("state" to "renewing")
        is State.Waiting -> fieldsOf("state" to "waiting", "waitMillis" to state.milliseconds)
        is State.Ready -> fieldsOf("state" to "ready", "tier" to state.tier)
        is State.Failed -> describe(state.error) + ("state" to "failed")
    }

private fun describe(error: IOException): Fields =
    when (error) {
        is RefusedException ->
            fieldsOf(
                "error" to error.code,
                "action" to error.action,
                "requestId" to error.requestId,
                "retryAfterMillis" to error.retryAfterMillis,
                "remedy" to error.remedy?.name?.lowercase(),
            )
        is UnavailableException -> fieldsOf("error" to error.reason, "remedy" to error.remedy?.name?.lowercase())
        is InterruptedIOException -> fieldsOf("error" to "timeout")
        else -> fieldsOf("error" to "network", "detail" to error)
    }

/** Leaves out what is null. */
private fun fieldsOf(vararg values: Pair<String, Any?>): Fields =
    values.filter { it.second != null }.associate { it.first to it.second.toString() }
