package attestgate

import okhttp3.HttpUrl
import okhttp3.HttpUrl.Companion.toHttpUrl

/** How an app talks to its gateway. Make one with [Builder]. */
public class Configuration private constructor(builder: Builder) {
    /** Whether new keys are made in StrongBox. */
    public val usesStrongBox: Boolean = builder.usesStrongBox

    internal val gateway: HttpUrl = builder.gateway.toHttpUrl()

    /** The same for each way of writing the gateway's URL. */
    internal val gatewaySpelling: String =
        gateway
            .newBuilder()
            .username("")
            .password("")
            .query(null)
            .fragment(null)
            .encodedPath(gateway.encodedPath.trimEnd('/').ifEmpty { "/" })
            .toString()
    internal val user: String? = builder.user
    internal val namesUser: Boolean = builder.namesUser
    internal val debugCredential: String? = builder.debugCredential
    internal val isEnabled: Boolean = builder.isEnabled
    internal val requiresToken: Boolean = builder.requiresToken
    internal val tokenWaitMillis: Long = builder.tokenWaitMillis
    internal val pathsThatNeverWait: List<String> = builder.pathsThatNeverWait
    internal val timeoutMillis: Long = builder.timeoutMillis
    internal val retryBudget: Int = builder.retryBudget
    internal val returnsUpstreamErrors: Boolean = builder.returnsUpstreamErrors
    internal val maximumSignedBody: Long = builder.maximumSignedBody
    internal val storesToken: Boolean = builder.storesToken
    internal val reattestAfterMillis: Long = builder.reattestAfterMillis
    private val listener: AttestGateEventListener? = builder.listener
    private val origins: List<String> = (builder.otherOrigins + builder.gateway).map { it.toHttpUrl().origin }

    internal fun covers(url: HttpUrl): Boolean = url.origin in origins

    /** A fault in the app's metrics must not fail a request. */
    internal fun report(kind: AttestGateEvent.Kind, detail: String?, durationMillis: Long = 0) {
        runCatching { listener?.onEvent(AttestGateEvent(kind, detail, durationMillis)) }
    }

    /** Starts from the defaults, for the gateway at this public URL. */
    public class Builder(internal val gateway: String) {
        internal var otherOrigins: List<String> = emptyList()
        internal var user: String? = null
        internal var namesUser: Boolean = false
        internal var debugCredential: String? = null
        internal var isEnabled: Boolean = true
        internal var requiresToken: Boolean = false
        internal var tokenWaitMillis: Long = 3_000
        internal var pathsThatNeverWait: List<String> = emptyList()
        internal var timeoutMillis: Long = 30_000
        internal var retryBudget: Int = 10
        internal var returnsUpstreamErrors: Boolean = false
        internal var maximumSignedBody: Long = 1L shl 20
        internal var storesToken: Boolean = true
        internal var reattestAfterMillis: Long = 24 * HOUR
        internal var usesStrongBox: Boolean = false
        internal var listener: AttestGateEventListener? = null

        /** Other origins behind the same gateway. Credentials go to these and the gateway, and nowhere else. */
        public fun otherOrigins(origins: List<String>): Builder = apply { otherOrigins = origins.toList() }

        /** Names whose key to use from the start, as [AttestGate.setUser] does. By default it is the last user's. */
        public fun user(user: String?): Builder = apply {
            this.user = user
            namesUser = true
        }

        /** From `attestgate debug-credential`. An app that is not debuggable ignores it. */
        public fun debugCredential(credential: String?): Builder = apply { debugCredential = credential }

        /** Whether the client starts switched on; see [AttestGate.setEnabled]. */
        public fun enabled(isEnabled: Boolean): Builder = apply { this.isEnabled = isEnabled }

        /**
         * Fails a request that cannot be signed. Otherwise it goes with `X-Attest-Unavailable`, and the gateway
         * decides.
         */
        public fun requiresToken(requires: Boolean): Builder = apply { requiresToken = requires }

        /** How long a request waits for a token, or for evidence, before it goes without. 3 seconds by default. */
        public fun tokenWaitMillis(milliseconds: Long): Builder = apply { tokenWaitMillis = milliseconds }

        /** Requests whose path starts with one of these go at once, signed only if a token is at hand. */
        public fun pathsThatNeverWait(prefixes: List<String>): Builder = apply {
            pathsThatNeverWait = prefixes.toList()
        }

        /** How long a request may wait in all, once it is known to need a token or evidence. 30 seconds by default. */
        public fun timeoutMillis(milliseconds: Long): Builder = apply { timeoutMillis = milliseconds }

        /**
         * How many resends after an outage or overload may come in a burst, over all requests: 10 by default. One is
         * regained every ten seconds.
         */
        public fun retryBudget(resends: Int): Builder = apply { retryBudget = resends }

        /** Gives the gateway's 502 and 504 to the app as plain responses, and does not send those requests again. */
        public fun returnsUpstreamErrors(returns: Boolean): Builder = apply { returnsUpstreamErrors = returns }

        /** A larger body is left out of the signature, which only `dpop` routes allow. 1 MiB by default. */
        public fun maximumSignedBody(bytes: Long): Builder = apply { maximumSignedBody = bytes }

        /**
         * Keeps the token, encrypted by the Keystore, so that a launch within its life needs no round trip. On by
         * default.
         */
        public fun storesToken(stores: Boolean): Builder = apply { storesToken = stores }

        /**
         * The policy's `reattest_after`, a day by default. A verdict is given shortly before it is due, which saves two
         * round trips.
         */
        public fun reattestAfterMillis(milliseconds: Long): Builder = apply { reattestAfterMillis = milliseconds }

        /**
         * Makes new keys in StrongBox where the phone has it. It signs more slowly than the TEE, which is the default.
         */
        public fun usesStrongBox(uses: Boolean): Builder = apply { usesStrongBox = uses }

        /** Told what the client does, for the app's metrics. */
        public fun eventListener(listener: AttestGateEventListener?): Builder = apply { this.listener = listener }

        /** Throws [IllegalArgumentException] for a URL that is not HTTP or HTTPS. */
        public fun build(): Configuration = Configuration(this)
    }
}
