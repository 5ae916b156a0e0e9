package attestgate.recipes

import attestgate.AttestGate
import attestgate.OutgoingRequest
import attestgate.RefusedException
import attestgate.SignedBody
import io.ktor.client.HttpClient
import io.ktor.client.call.HttpClientCall
import io.ktor.client.plugins.HttpSend
import io.ktor.client.plugins.plugin
import io.ktor.client.request.HttpRequestBuilder
import io.ktor.http.content.OutgoingContent

/** Signs every request of a Ktor client, on any engine. A streamed body is sent once, unsigned. */
fun HttpClient.signWith(gate: AttestGate) {
    plugin(HttpSend).intercept { request ->
        val body =
            when (val content = request.body) {
                is OutgoingContent.NoContent -> SignedBody.EMPTY
                is OutgoingContent.ByteArrayContent -> SignedBody.of(content.bytes())
                else -> SignedBody.UNSIGNED
            }
        // Ktor writes a WebSocket's URL with `ws` or `wss`.
        val url = request.url.buildString().replaceFirst(Regex("^ws"), "http")
        val outgoing =
            OutgoingRequest(
                request.method.value,
                url,
                request.headers["Authorization"],
                body,
                canBeResent = body !== SignedBody.UNSIGNED,
            )
        // A copy is signed, so that a redirect, which Ktor makes from the original, carries no credentials.
        val send: suspend (Map<String, String>) -> HttpClientCall = { credentials ->
            execute(
                HttpRequestBuilder().takeFromWithExecutionContext(request).apply {
                    for ((name, value) in credentials) headers[name] = value
                }
            )
        }
        gate.perform(outgoing, send = send) { call -> RefusedException.from { call.response.headers[it] } }
    }
}
