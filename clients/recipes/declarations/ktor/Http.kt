// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.http

class HttpMethod(val value: String)

class URLBuilder {
    fun buildString(): String = TODO()
}

open class Headers {
    operator fun get(name: String): String? = TODO()
}

class HeadersBuilder : Headers() {
    operator fun set(name: String, value: String): Unit = TODO()
}
