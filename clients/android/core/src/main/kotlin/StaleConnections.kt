package attestgate

import java.io.IOException
import java.net.SocketTimeoutException
import okhttp3.Connection
import okhttp3.Protocol
import okhttp3.internal.http2.ConnectionShutdownException
import okhttp3.internal.http2.ErrorCode
import okhttp3.internal.http2.StreamResetException

/**
 * Closes an HTTP/1 connection that the server has given up, as in a deploy, and says whether it did. OkHttp looks only
 * after ten idle seconds. Before that it counts on sending again, which a payment must not.
 */
internal fun Connection.closeIfStale(): Boolean {
    if (protocol() != Protocol.HTTP_1_1 && protocol() != Protocol.HTTP_1_0) return false
    val socket = socket()
    try {
        val timeout = socket.soTimeout
        socket.soTimeout = 1
        try {
            // Between requests a server says nothing but farewell, so only silence is healthy.
            socket.getInputStream().read()
        } catch (_: SocketTimeoutException) {
            socket.soTimeout = timeout
            return false
        }
    } catch (_: IOException) {
        // It was reset.
    }
    orNull { socket.close() }
    return true
}

/** An HTTP/2 server that is shutting down has promised that it did nothing with the request. */
internal val IOException.provesUnprocessed: Boolean
    get() =
        this is ConnectionShutdownException || (this as? StreamResetException)?.errorCode == ErrorCode.REFUSED_STREAM
