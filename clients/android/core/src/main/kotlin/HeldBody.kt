package attestgate

import java.io.Closeable
import java.io.IOException
import java.io.InterruptedIOException
import java.net.ProtocolException
import java.util.concurrent.CountDownLatch
import java.util.concurrent.TimeUnit
import java.util.concurrent.atomic.AtomicBoolean
import kotlin.concurrent.thread
import okhttp3.MediaType
import okhttp3.RequestBody
import okhttp3.RequestBody.Companion.toRequestBody
import okio.Buffer
import okio.BufferedSink
import okio.Pipe
import okio.buffer

/** A body that has been read at most once. Send [body] in its place, so that the bytes hashed are the bytes sent. */
internal class HeldBody private constructor(val body: RequestBody?, val signed: SignedBody, val canBeResent: Boolean) :
    Closeable {
    override fun close() {
        (body as? PipedBody)?.close()
    }

    companion object {
        val NONE = HeldBody(null, SignedBody.EMPTY, canBeResent = true)

        /** Left alone, and out of the signature. One of unknown length may be a stream that does not say so. */
        fun untouched(body: RequestBody): HeldBody =
            HeldBody(body, SignedBody.UNSIGNED, canBeResent = !body.mayBeReadOnce)

        /** Keeps up to [limit] bytes in memory. A longer body is streamed, unsigned. */
        fun of(body: RequestBody, limit: Long, isCancelled: () -> Boolean): HeldBody {
            val length = body.contentLength()
            if (body is PipedBody || body.isDuplex() || length > limit) return untouched(body)
            if (length >= 0) {
                val bytes = Buffer().also(body::writeTo).readByteArray()
                if (bytes.size.toLong() != length)
                    throw ProtocolException("expected a body of $length bytes, but it wrote ${bytes.size}")
                return whole(body, bytes)
            }
            val piped = PipedBody(body, isCancelled)
            try {
                return piped.readUpTo(limit)?.let { whole(body, it) } ?: untouched(piped)
            } catch (failure: IOException) {
                piped.close()
                throw failure
            }
        }

        private fun whole(body: RequestBody, bytes: ByteArray) =
            HeldBody(bytes.toRequestBody(body.contentType()), SignedBody.of(bytes), canBeResent = true)
    }
}

internal val RequestBody.mayBeReadOnce: Boolean
    get() = contentLength() < 0 || isOneShot() || isDuplex()

/**
 * A body can only be told to write all of itself, so it writes on a thread of its own, into a pipe that can be read in
 * part.
 */
private class PipedBody(private val original: RequestBody, private val isCancelled: () -> Boolean) :
    RequestBody(), Closeable {
    private val pipe = Pipe(PIECE).apply { source.timeout().timeout(POLL_MILLISECONDS, TimeUnit.MILLISECONDS) }
    private val unsent = Buffer()
    private val written = CountDownLatch(1)
    private val isSpent = AtomicBoolean()

    @Volatile private var failure: Throwable? = null

    init {
        thread(name = "attestgate body", isDaemon = true) {
            failure = runCatching { pipe.sink.buffer().also(original::writeTo).close() }.exceptionOrNull()
            runCatching { pipe.sink.close() }
            written.countDown()
        }
    }

    /** The whole body, or null if it is longer than [limit]. */
    fun readUpTo(limit: Long): ByteArray? {
        while (unsent.size <= limit) if (!readMore()) return unsent.readByteArray()
        return null
    }

    /** False at the end. A body that fails must not pass for one that has ended. */
    private fun readMore(): Boolean {
        while (true) {
            if (isCancelled()) throw IOException("Canceled")
            try {
                if (pipe.source.read(unsent, PIECE) >= 0) return true
                if (written.await(POLL_MILLISECONDS, TimeUnit.MILLISECONDS)) break
            } catch (silence: InterruptedIOException) {
                if (Thread.currentThread().isInterrupted) throw silence
            } catch (_: InterruptedException) {
                throw InterruptedIOException()
            }
        }
        failure?.let { throw it as? IOException ?: IOException(it) }
        return false
    }

    override fun contentType(): MediaType? = original.contentType()

    override fun isOneShot(): Boolean = true

    override fun writeTo(sink: BufferedSink) {
        if (isSpent.getAndSet(true)) throw ProtocolException("the body can be read only once")
        do {
            sink.writeAll(unsent)
            sink.flush()
        } while (runCatching(::readMore).getOrElse { throw NotSentException(it as? IOException ?: IOException(it)) })
    }

    override fun close() = pipe.source.close()

    private companion object {
        const val PIECE = 64 * 1024L
        const val POLL_MILLISECONDS = 50L
    }
}
