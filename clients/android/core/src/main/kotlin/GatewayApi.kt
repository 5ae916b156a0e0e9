package attestgate

import java.io.IOException
import java.net.SocketTimeoutException
import kotlinx.coroutines.withTimeoutOrNull
import okhttp3.HttpUrl
import okhttp3.MediaType.Companion.toMediaType
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.RequestBody.Companion.toRequestBody
import okhttp3.Response

/** What is kept of a response from one of the gateway's endpoints. */
internal class Reply(response: Response) {
    val refusal: RefusedException? = response.refusal()
    val isSuccessful: Boolean = response.code == 200
    val body: String = response.peekBody(65536).string()
}

/** The gateway's own endpoints. */
internal class GatewayApi(
    private val configuration: Configuration,
    private val platform: Platform,
    private val scheduler: Scheduler,
    app: OkHttpClient,
) {
    // The app may pass the very client that it signs with, and these calls must not wait for their own result.
    private val http: OkHttpClient =
        app.newBuilder()
            .followRedirects(false)
            .apply {
                interceptors().removeAll { it is GatingInterceptor }
                networkInterceptors().removeAll { it is SigningInterceptor }
            }
            .addNetworkInterceptor { chain ->
                // A signed call was signed without the login that the app's own interceptors may add.
                val request = chain.request()
                val isSigned = request.header("X-Attest-Token") != null
                chain.proceed(if (isSigned) request.newBuilder().removeHeader("Authorization").build() else request)
            }
            .build()

    suspend fun challenge(purpose: String, bucket: Int): String = challengeAndOffer(purpose, bucket).first

    /** The offer is the name by which the app may enrol without evidence. */
    suspend fun challengeAndOffer(purpose: String, bucket: Int): Pair<String, QuotedText?> {
        val body =
            mapOf("purpose" to purpose, "app" to platform.packageName, "platform" to "android", "bucket" to bucket)
        val answer = call(post(configuration.gateway, "challenge", json(body)))
        return answer.member("challenge") to answer.quotedMember("unattested")
    }

    /** Asks `enroll` or `session` for a token. */
    suspend fun token(
        endpoint: String,
        body: Map<String, Any?>,
        challenge: String,
        signer: Signer,
        unavailable: String? = null,
    ): Token {
        val device =
            platform.statedDevice?.run {
                mapOf("manufacturer" to manufacturer, "model" to model, "os_version" to osVersion)
            }
        val bare = post(configuration.gateway, endpoint, json(body + ("device" to device)))
        val sealRequest = scheduler.newSealRequest()
        val proof =
            signer.proof(
                "POST",
                bare.url,
                mapOf("nonce" to challenge, "app_version" to platform.appVersion, "epk" to sealRequest?.jwk),
            )
        val request = bare.newBuilder().header("X-Attest-DPoP", proof)
        if (unavailable != null) request.header("X-Attest-Unavailable", unavailable)
        val askedAt = Timestamp(platform.time)
        val answer = call(request.build())
        val seconds = answer.member("expires_in").toIntOrNull()?.takeIf { it > 0 }
        // OkHttp throws an unchecked exception for a header that is not plain text.
        val text = answer.member("access_token").takeIf { token -> token.all { it in '!'..'~' } }
        if (seconds == null || text == null) throw IOException("the answer is not the gateway's")
        return Token(
            text,
            answer.member("tier"),
            seconds * 1000L,
            askedAt,
            signer.alias,
            platform.appVersion.orEmpty(),
            seal = sealRequest?.open(answer),
            isVerdictPending = orNull { answer.member("verdict_pending") } == "true",
        )
    }

    suspend fun send(request: Request): Reply =
        withTimeoutOrNull(20_000) { scheduler.execute(http.newCall(request)) }
            ?: throw SocketTimeoutException("the gateway did not answer")

    /** Anything but an answer or a refusal, such as a captive portal's page, counts as a network failure. */
    private suspend fun call(request: Request): String {
        val reply = send(request)
        reply.refusal?.let { throw it }
        return reply.body.takeIf { reply.isSuccessful } ?: throw IOException("the answer is not the gateway's")
    }
}

internal fun post(base: HttpUrl, endpoint: String, json: String): Request =
    Request.Builder()
        .url(base.newBuilder().addPathSegments("attest/v1/$endpoint").build())
        .post(json.toRequestBody("application/json".toMediaType()))
        .build()
