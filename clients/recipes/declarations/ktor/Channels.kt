// The parts of Ktor that the recipe calls, for type checking.
package io.ktor.utils.io

interface ByteReadChannel {
    val closedCause: Throwable?
}

interface ByteWriteChannel

class WriterScope(val channel: ByteWriteChannel)

class WriterJob(val channel: ByteReadChannel)

fun kotlinx.coroutines.CoroutineScope.writer(block: suspend WriterScope.() -> Unit): WriterJob = TODO()

suspend fun ByteReadChannel.readRemaining(max: Long): kotlinx.io.Source = TODO()

suspend fun ByteReadChannel.copyTo(channel: ByteWriteChannel): Long = TODO()

suspend fun ByteWriteChannel.writeFully(value: ByteArray): Unit = TODO()
