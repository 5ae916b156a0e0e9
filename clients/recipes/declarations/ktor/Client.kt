// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.client

class HttpClient(val sendPipeline: io.ktor.client.request.HttpSendPipeline)
