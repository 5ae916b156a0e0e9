// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.client.plugins

import io.ktor.client.call.HttpClientCall
import io.ktor.client.request.HttpRequestBuilder

interface Sender {
    suspend fun execute(requestBuilder: HttpRequestBuilder): HttpClientCall
}

class HttpSend {
    fun intercept(block: suspend Sender.(HttpRequestBuilder) -> HttpClientCall): Unit = TODO()

    companion object Plugin
}

fun io.ktor.client.HttpClient.plugin(plugin: HttpSend.Plugin): HttpSend = TODO()
