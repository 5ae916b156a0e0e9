// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.http.content

sealed class OutgoingContent {
    open val contentType: io.ktor.http.ContentType? = null
    open val contentLength: Long? = null
    open val headers: io.ktor.http.Headers = TODO()

    abstract class NoContent : OutgoingContent()

    abstract class ByteArrayContent : OutgoingContent() {
        abstract fun bytes(): ByteArray
    }

    abstract class ReadChannelContent : OutgoingContent() {
        abstract fun readFrom(): io.ktor.utils.io.ByteReadChannel
    }

    abstract class WriteChannelContent : OutgoingContent() {
        abstract suspend fun writeTo(channel: io.ktor.utils.io.ByteWriteChannel)
    }

    abstract class ContentWrapper : OutgoingContent() {
        fun delegate(): OutgoingContent = TODO()

        abstract fun copy(delegate: OutgoingContent): ContentWrapper
    }
}
