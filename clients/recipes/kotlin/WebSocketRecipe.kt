package attestgate.recipes

import attestgate.AttestGate
import attestgate.OutgoingRequest
import attestgate.RefusedException
import attestgate.Resend
import attestgate.Resolution
import okhttp3.Authenticator
import okhttp3.Interceptor
import okhttp3.OkHttpClient
import okhttp3.Request
import okhttp3.Response
import okhttp3.WebSocket

/**
 * Opens WebSockets, whose handshake passes no network interceptor. It signs after this client's interceptors, and again
 * after its authenticator. It follows no redirect, which would carry the token along.
 */
fun OkHttpClient.signedWebSockets(gate: AttestGate): WebSocket.Factory =
    newBuilder()
        .followRedirects(false)
        .authenticator(Authenticator.NONE)
        .addInterceptor { chain ->
            val response = handshake(gate, chain, chain.request())
            // A copy without the credentials, which were made for the old login.
            val unsigned = response.newBuilder().request(chain.request()).build()
            val loggedIn = if (response.code == 401) authenticator.authenticate(null, unsigned) else null
            if (loggedIn == null) response else handshake(gate, chain, loggedIn.also { response.close() })
        }
        .build()

private fun handshake(gate: AttestGate, chain: Interceptor.Chain, request: Request): Response {
    val outgoing = OutgoingRequest("GET", request.url.toString(), request.headers("Authorization").joinToString(", "))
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
