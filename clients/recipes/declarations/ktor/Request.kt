// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.client.request

interface HttpRequestBuilder {
    val url: io.ktor.http.URLBuilder
    val method: io.ktor.http.HttpMethod
    val headers: io.ktor.http.HeadersBuilder
    val body: Any
    val attributes: io.ktor.util.Attributes
    val executionContext: kotlinx.coroutines.Job
}

fun <T> HttpRequestBuilder.setBody(body: T): Unit = TODO()

class HttpSendPipeline {
    interface Context {
        val context: HttpRequestBuilder

        suspend fun proceedWith(subject: Any): Any
    }

    object Monitoring

    fun intercept(phase: Monitoring, block: suspend Context.(Any) -> Unit): Unit = TODO()
}
