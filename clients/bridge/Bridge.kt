package attestgate.bridge

import attestgate.AttestGate
import attestgate.Configuration
import attestgate.OutgoingRequest
import attestgate.PreparedRequest
import attestgate.RefusedException
import attestgate.Remedy
import attestgate.Resend
import attestgate.Resolution
import attestgate.SignedBody
import attestgate.UnavailableException
import java.io.IOException
import java.io.InterruptedIOException
import java.util.Collections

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
        }

    @Synchronized
    private fun start(settings: Fields, host: Host): Fields {
        if (gate == null) gate = host.start(configuration(settings), settings["cloudProjectNumber"]?.toLong())
        return emptyMap()
    }

    private suspend fun obey(method: String, fields: Fields, gate: AttestGate, host: Host): Fields {
        when (method) {
            "prepare" -> return prepare(fields.getValue("id"), request(fields), null, gate)
            "resolve" -> return resolve(fields, gate)
            "finish" -> requests.remove(fields["id"])
            "setUser" -> gate.setUser(fields["user"])
            "setEnabled" -> gate.setEnabled(fields["enabled"].toBoolean())
            "reset" -> gate.awaitReset()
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

private fun request(fields: Fields): OutgoingRequest =
    OutgoingRequest(
        fields.getValue("method"),
        fields.getValue("url"),
        body = fields["rh"]?.let(SignedBody::requestHash) ?: SignedBody.UNSIGNED,
        isAttested = fields["attested"].toBoolean(),
        isSafeToRepeat = fields["safeToRepeat"].toBoolean(),
        canBeResent = fields["canBeResent"].toBoolean(),
    )

private fun configuration(settings: Fields): Configuration {
    val builder = Configuration.Builder(settings.getValue("gateway"))
    for ((name, value) in settings) {
        when (name) {
            "otherOrigins" -> builder.otherOrigins(value.lines().filter(String::isNotEmpty))
            "pathsThatNeverWait" -> builder.pathsThatNeverWait(value.lines().filter(String::isNotEmpty))
            "user" -> builder.user(value)
            "enabled" -> builder.enabled(value.toBoolean())
            "requiresToken" -> builder.requiresToken(value.toBoolean())
            "returnsUpstreamErrors" -> builder.returnsUpstreamErrors(value.toBoolean())
            "tokenWaitMillis" -> builder.tokenWaitMillis(value.toDouble().toLong())
            "timeoutMillis" -> builder.timeoutMillis(value.toDouble().toLong())
            "retryBudget" -> builder.retryBudget(value.toInt())
            "debugCredential" -> builder.debugCredential(value)
        }
    }
    return builder.build()
}

private fun describe(error: IOException): Fields {
    val fields =
        when (error) {
            is RefusedException ->
                mapOf(
                    "error" to error.code,
                    "action" to error.action,
                    "requestId" to error.requestId,
                    "retryAfterMillis" to error.retryAfterMillis,
                    "remedy" to error.remedy?.name?.lowercase(),
                )
            is UnavailableException -> mapOf("error" to error.reason, "remedy" to error.remedy?.name?.lowercase())
            is InterruptedIOException -> mapOf("error" to "timeout")
            else -> mapOf("error" to "network", "detail" to error)
        }
    return fields.filterValues { it != null }.mapValues { it.value.toString() }
}
