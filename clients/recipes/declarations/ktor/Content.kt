// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.http.content

sealed class OutgoingContent {
    abstract class NoContent : OutgoingContent()

    abstract class ByteArrayContent : OutgoingContent() {
        abstract fun bytes(): ByteArray
    }
}
