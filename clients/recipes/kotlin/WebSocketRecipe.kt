package attestgate.recipes

import attestgate.AttestGate
import attestgate.OutgoingRequest
import attestgate.RefusedException
import attestgate.Resend
import attestgate.Resolution
import okhttp3.Interceptor
import okhttp3.OkHttpClient
import okhttp3.Response

/**
 * For a client that opens WebSockets, whose handshake passes no network interceptor. It follows no redirect, which
 * would carry the token along.
 */
fun OkHttpClient.Builder.signWebSockets(gate: AttestGate): OkHttpClient.Builder =
    followRedirects(false).addInterceptor { handshake(gate, it) }

private fun handshake(gate: AttestGate, chain: Interceptor.Chain): Response {
    val request = chain.request()
    val outgoing = OutgoingRequest("GET", request.url().toString(), request.header("Authorization"))
    var resend: Resend? = null
    while (true) {
        val prepared = gate.blocking().prepare(outgoing, resend)
        val response =
            chain.proceed(
                request.newBuilder().apply { for ((name, value) in prepared.headers) header(name, value) }.build()
            )
        val refusal = RefusedException.from { response.header(it) } ?: return response
        response.close()
        when (val resolution = gate.blocking().resolve(refusal, prepared)) {
            is Resend -> resend = resolution
            is Resolution.Fail -> throw resolution.error
            Resolution.Deliver -> throw refusal
        }
    }
}
