// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.client.statement

class HttpResponse(val headers: io.ktor.http.Headers)
