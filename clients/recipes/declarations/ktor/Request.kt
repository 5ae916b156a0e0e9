// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.client.request

class HttpRequestBuilder {
    val url: io.ktor.http.URLBuilder = TODO()
    val method: io.ktor.http.HttpMethod = TODO()
    val headers: io.ktor.http.HeadersBuilder = TODO()
    val body: Any = TODO()

    fun takeFromWithExecutionContext(builder: HttpRequestBuilder): HttpRequestBuilder = TODO()
}
