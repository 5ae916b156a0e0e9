package attestgate

import java.io.IOException
import java.util.UUID
import kotlin.math.abs
import kotlin.random.Random
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.runInterruptible
import kotlinx.coroutines.withTimeoutOrNull
import okhttp3.HttpUrl
import okhttp3.MediaType
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody

/** What lets requests be signed. */
internal class Session(val token: String, val signer: Signer, val tier: String, val renewAt: Long, val expiresAt: Long)

internal fun post(base: HttpUrl, endpoint: String, body: Map<String, Any?>): Request =
    Request.Builder()
        .url(base.newBuilder().addPathSegments("attest/v1/$endpoint").build())
        .post(RequestBody.create(MediaType.parse("application/json"), json(body)))
        .build()

/** Gets a session for one user: renewing if there is an install, enrolling if not, and recovering on the way. */
internal class Enroller(
    private val configuration: Configuration,
    private val platform: Platform,
    private val http: OkHttpClient,
    user: String?,
    private val report: (State) -> Unit,
) {
    private val credential: String? = configuration.debugCredential.takeIf { platform.isDebuggable }
    private val slot: String = "${configuration.gateway} ${credential != null} ${user.orEmpty()}".sha256().base64Url()

    /** Stored before the enrolment is sent, since it may succeed without our hearing of it. */
    private var alias: String?
        get() = platform.storage.read("key-$slot")
        set(value) = platform.storage.write("key-$slot", value)

    /** When Play last failed to give this install a verdict. It is asked again an hour later. */
    private var playFailedAt: Long?
        get() = platform.storage.read("play-$slot")?.toLongOrNull()
        set(value) = platform.storage.write("play-$slot", value?.toString())

    fun forget() {
        alias?.let(platform.keys::delete)
        alias = null
        playFailedAt = null
    }

    suspend fun obtainSession(needsEvidence: Boolean): Session {
        var withEvidence = needsEvidence
        var isGoogleDown = false
        var step = 0
        while (true) {
            val known = alias
            report(if (known == null) State.Enrolling else State.Renewing)
            val triesPlayAgain = known != null && playFailedAt?.let { abs(platform.time.date() - it) > HOUR } == true
            try {
                if (known != null) return renew(known, withEvidence || triesPlayAgain)
                val session = enroll(withVerdict = !isGoogleDown)
                if (!isGoogleDown) return session
                // A key can enrol only once, but renew often. So during an outage it enrols on its chain alone,
                // and its token is not used, since the tier would be an outage's verdict.
                playFailedAt = 0
            } catch (failure: IOException) {
                val refusal = failure as? RefusedException
                if (++step >= STEPS || failure is UnavailableException) throw failure
                isGoogleDown = isGoogleDown || known == null && refusal?.code == "vendor_unavailable"
                val isVerdictUnusable = refusal?.code in setOf("evidence_invalid", "app_mismatch", "vendor_unavailable".takeIf { playFailedAt != 0L })
                when {
                    // Nobody asked for this verdict, so the key alone still renews.
                    triesPlayAgain && !withEvidence && refusal != null && isVerdictUnusable -> playFailedAt = platform.time.date()
                    failure is DeadKeyException || refusal?.action == "enroll" -> forget()
                    refusal?.action == "reattest" && !withEvidence -> withEvidence = true
                    refusal == null || refusal.action.startsWith("retry") -> pause(backOff(step - 1, refusal?.retryAfterMillis))
                    else -> {
                        if (known == null) forget()
                        throw failure
                    }
                }
            }
        }
    }

    private suspend fun pause(milliseconds: Long) {
        report(State.Waiting(milliseconds))
        platform.time.sleep(milliseconds)
    }

    private suspend fun enroll(withVerdict: Boolean): Session {
        // The challenge comes first, so that a paced gateway costs no key.
        val challenge = challenge("enroll")
        if (credential == null) countNewKey()
        val fresh = "attestgate-${UUID.randomUUID()}"
        val chain = platform.keys.generate(fresh, "enroll.$challenge".sha256())
        alias = fresh
        val signer = Signer(platform, fresh)
        if (credential != null) return session("enroll", mapOf("platform" to "debug", "credential" to credential), challenge, signer)

        val token = if (withVerdict || chain.isEmpty()) verdictOrNull("enroll.$challenge.${signer.thumbprint}") else null
        if (token == null && chain.isEmpty()) {
            forget()
            throw UnavailableException("unsupported")
        }
        if (token == null) playFailedAt = platform.time.date()
        val body = mapOf("platform" to "android", "package" to platform.packageName, "integrity_token" to token, "key_attestation" to chain.map { it.base64Url() })
        return try {
            session("enroll", body, challenge, signer)
        } catch (refusal: RefusedException) {
            // With neither piece of evidence to its name, this is a phone that Google does not certify.
            if (token != null || refusal.code != "evidence_invalid" || !withVerdict) throw refusal
            forget()
            throw UnavailableException("unsupported")
        }
    }

    private fun countNewKey() {
        val now = platform.time.date()
        val recent = platform.storage.read("new-keys").orEmpty().split(" ").mapNotNull(String::toLongOrNull).filter { abs(now - it) < 24 * HOUR }
        if (recent.size >= configuration.newKeysPerDay) throw UnavailableException("key_limit")
        platform.storage.write("new-keys", (recent + now).joinToString(" "))
    }

    private suspend fun renew(known: String, withEvidence: Boolean): Session {
        val signer = Signer(platform, known)
        val challenge = challenge("session")
        val asks = withEvidence && credential == null
        val token = if (asks) verdictOrNull("session.$challenge.${signer.thumbprint}") else null
        if (asks && token == null) playFailedAt = platform.time.date()
        val body = mapOf("install_id" to signer.thumbprint, "integrity_token" to token)
        val session = session("session", body, challenge, signer, unavailable = "play".takeIf { token == null && playFailedAt != null })
        if (token != null) playFailedAt = null
        return session
    }

    private suspend fun verdictOrNull(binding: String): String? =
        try {
            evidence(binding)
        } catch (_: UnavailableException) {
            null
        }

    /** An integrity token over [binding], with the retries that Google asks for. */
    suspend fun evidence(binding: String): String {
        if (credential != null) return credential
        val integrity = platform.integrity ?: throw UnavailableException("unsupported")
        val passing = setOf(-3, -8, -12, -100, if (integrity.isClassic) -17 else -18)
        var failures = 0
        while (true) {
            try {
                // Play does not promise an answer.
                return withTimeoutOrNull(60_000) { integrity.token(binding.sha256().base64Url()) } ?: throw IntegrityException(-100)
            } catch (failure: IntegrityException) {
                when {
                    failures < 3 && failure.code == PROVIDER_INVALID -> integrity.invalidate()
                    failures < 3 && failure.code in passing -> platform.time.sleep((5000L shl failures) + Random.nextLong(500))
                    else -> throw UnavailableException("play_${-failure.code}")
                }
                failures++
            }
        }
    }

    suspend fun challenge(purpose: String): String = call(post(configuration.gateway, "challenge", mapOf("purpose" to purpose))).member("challenge")

    private suspend fun session(endpoint: String, body: Map<String, Any?>, challenge: String, signer: Signer, unavailable: String? = null): Session {
        val bare = post(configuration.gateway, endpoint, body)
        val request = bare.newBuilder().header("X-Attest-DPoP", signer.proof("POST", bare.url(), mapOf("nonce" to challenge)))
        if (unavailable != null) request.header("X-Attest-Unavailable", unavailable)
        val asked = platform.time.elapsed()
        val answer = call(request.build())
        val life = (answer.member("expires_in").toLongOrNull() ?: 0) * 1000
        return Session(answer.member("access_token"), signer, answer.member("tier"), asked + (life * Random.nextDouble(0.7, 0.85)).toLong(), asked + life * 97 / 100)
    }

    private suspend fun call(request: Request): String =
        runInterruptible(Dispatchers.IO) {
            http.newCall(request).execute().use { response ->
                response.refusal()?.let { throw it }
                response.peekBody(65536).string()
            }
        }

    private companion object {
        const val STEPS = 7
        const val HOUR = 3_600_000L
        const val PROVIDER_INVALID = -19
    }
}
