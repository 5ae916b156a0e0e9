package attestgate.recipes

import attestgate.AttestGate
import attestgate.OutgoingRequest
import attestgate.PreparedRequest
import attestgate.RefusedException
import attestgate.Resend
import attestgate.Resolution
import attestgate.SignedBody
import io.ktor.client.HttpClient
import io.ktor.client.plugins.HttpSend
import io.ktor.client.plugins.plugin
import io.ktor.client.request.HttpRequestBuilder
import io.ktor.client.request.HttpSendPipeline
import io.ktor.client.request.setBody
import io.ktor.http.URLBuilder
import io.ktor.http.content.OutgoingContent
import io.ktor.http.takeFrom
import io.ktor.util.AttributeKey
import io.ktor.utils.io.ByteReadChannel
import io.ktor.utils.io.ByteWriteChannel
import io.ktor.utils.io.copyTo
import io.ktor.utils.io.readRemaining
import io.ktor.utils.io.writeFully
import io.ktor.utils.io.writer
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.io.readByteArray
import okhttp3.HttpUrl.Companion.toHttpUrl

/**
 * Signs every request of a Ktor 3 client, on any engine, after all of its plugins. An upload is kept in memory and
 * signed if it ends within [maximumSignedBody]. A longer one is sent once, unsigned, which only `dpop` routes allow.
 */
fun HttpClient.signWith(gate: AttestGate, maximumSignedBody: Long = 1L shl 20) {
    suspend fun HttpRequestBuilder.held(content: Any): OutgoingContent =
        if (signing.streams) content as OutgoingContent
        else (content as OutgoingContent).held(maximumSignedBody, CoroutineScope(executionContext + Dispatchers.IO))

    plugin(HttpSend).intercept { request ->
        // Before a plugin wraps the body anew for each attempt.
        request.setBody(request.held(request.body))
        val signing = request.signing.apply { after = null }
        var call = execute(request)
        while (true) {
            val refusal = RefusedException.from { call.response.headers[it] } ?: break
            when (val resolution = gate.resolve(refusal, signing.sent ?: break)) {
                is Resend -> signing.after = resolution
                is Resolution.Fail -> throw resolution.error
                Resolution.Deliver -> break
            }
            call = execute(request)
        }
        call
    }

    // The last phase before the engine.
    sendPipeline.intercept(HttpSendPipeline.Monitoring) { given ->
        val signing = context.signing
        if (signing.hasLeftOrigin) return@intercept
        val content = context.held(given)
        val body = content.signed()
        val outgoing =
            OutgoingRequest(
                context.method.value,
                context.url.escape(),
                context.headers.getAll("Authorization")?.joinToString(","),
                body,
                canBeResent = body !== SignedBody.UNSIGNED,
            )
        val prepared = gate.prepare(outgoing, signing.after)
        signing.hasLeftOrigin = prepared.headers.isEmpty()
        signing.sent = prepared
        for ((name, value) in prepared.headers) context.headers[name] = value
        try {
            proceedWith(content)
        } finally {
            // Ktor makes a redirect from this request.
            for (name in prepared.headers.keys) context.headers.remove(name)
        }
    }
}

/** Streams the body without reading it first, as a duplex one needs. Only `dpop` routes allow that. */
fun HttpRequestBuilder.unsignedBody() {
    attributes.put(STREAMS, Unit)
}

/** What the attempts and redirects of one call share. */
private class Signing(val streams: Boolean) {
    var after: Resend? = null
    var sent: PreparedRequest? = null

    /** Another origin must not get to choose what is signed. */
    var hasLeftOrigin = false
}

private val SIGNING = AttributeKey<Signing>("attestgate signing")
private val STREAMS = AttributeKey<Unit>("attestgate streams")

private val HttpRequestBuilder.signing: Signing
    get() = attributes.computeIfAbsent(SIGNING) { Signing(attributes.contains(STREAMS)) }

/** Ktor leaves spaces and the like for the engine to escape. Done here, the URL that is given back is the one sent. */
private fun URLBuilder.escape(): String {
    val scheme = protocol.name
    fun withHttp() = buildString().replaceFirst(Regex("^ws"), "http")
    val escaped = withHttp().toHttpUrl().toString()
    encodedParameters.clear()
    takeFrom(scheme + "://" + escaped.substringAfter("://"))
    return withHttp()
}

private fun OutgoingContent.signed(): SignedBody =
    when (this) {
        is OutgoingContent.NoContent -> SignedBody.EMPTY
        is OutgoingContent.ByteArrayContent -> SignedBody.of(bytes())
        is OutgoingContent.ContentWrapper -> delegate().signed()
        else -> SignedBody.UNSIGNED
    }

/** The same content as bytes, if it ends within [limit]. */
private suspend fun OutgoingContent.held(limit: Long, scope: CoroutineScope): OutgoingContent {
    val original = this
    if (this is LongContent || (contentLength ?: 0) > limit) return this
    val source =
        when (this) {
            is OutgoingContent.ContentWrapper -> return copy(delegate().held(limit, scope))
            is OutgoingContent.ReadChannelContent -> readFrom()
            is OutgoingContent.WriteChannelContent -> scope.writer { writeTo(channel) }.channel
            else -> return this
        }
    val start = source.readRemaining(limit + 1).readByteArray()
    // A body that fails must not pass for one that has ended.
    source.closedCause?.let { throw it }
    if (start.size > limit) return LongContent(original, start, source)
    return object : OutgoingContent.ByteArrayContent() {
        override val contentType = original.contentType
        override val contentLength = start.size.toLong()
        override val headers = original.headers

        override fun bytes() = start
    }
}

private class LongContent(original: OutgoingContent, private val start: ByteArray, private val rest: ByteReadChannel) :
    OutgoingContent.WriteChannelContent() {
    override val contentType = original.contentType
    override val headers = original.headers
    private var isSpent = false

    override suspend fun writeTo(channel: ByteWriteChannel) {
        check(!isSpent) { "the body can be read only once" }
        isSpent = true
        channel.writeFully(start)
        rest.copyTo(channel)
        rest.closedCause?.let { throw it }
    }
}
