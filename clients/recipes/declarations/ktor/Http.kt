// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.http

class HttpMethod(val value: String)

class ContentType

class URLProtocol(val name: String)

interface ParametersBuilder {
    fun clear()
}

class URLBuilder(val protocol: URLProtocol, val encodedParameters: ParametersBuilder) {
    fun buildString(): String = TODO()
}

fun URLBuilder.takeFrom(urlString: String): URLBuilder = TODO()

interface Headers {
    operator fun get(name: String): String?
}

interface HeadersBuilder {
    fun getAll(name: String): List<String>?

    operator fun set(name: String, value: String)

    fun remove(name: String)
}
