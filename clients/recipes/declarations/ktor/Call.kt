// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.client.call

class HttpClientCall(val response: io.ktor.client.statement.HttpResponse)
