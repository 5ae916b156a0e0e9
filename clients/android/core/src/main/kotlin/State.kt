package attestgate

import java.io.IOException

/** What the client is doing, for an app's own UI and logs. */
public sealed interface State {
    /** Nothing has been asked of it yet, or it is switched off. */
    public data object Idle : State

    /** It is attesting a new key. */
    public data object Enrolling : State

    /** It is getting a token for a key that the gateway knows. */
    public data object Renewing : State

    /** It will try again after [milliseconds]. */
    public data class Waiting(val milliseconds: Long) : State

    /** It has a token of this [tier], which is `unproven` for an install without evidence. */
    public data class Ready(val tier: String) : State

    /** The last attempt to get a token failed with [error]. */
    public data class Failed(val error: IOException) : State
}

/** Hears of each [State], on a background thread. */
public fun interface AttestGateStateListener {
    /** Called with the present state, and then with each change. */
    public fun onState(state: State)
}

/**
 * One thing that the client did, for an app's metrics. It holds no secret. [detail] is a tier, reason or code, as
 * [kind] says.
 */
public data class AttestGateEvent(val kind: Kind, val detail: String?, val durationMillis: Long) {
    /** What happened. */
    public enum class Kind {
        /** A token was loaded, renewed or enrolled for. The detail is its tier. */
        TOKEN_OBTAINED,

        /** No token could be had. The detail is the reason. */
        TOKEN_FAILED,

        /** A request was signed. */
        REQUEST_SIGNED,

        /** A request goes with `X-Attest-Unavailable`. The detail is the reason. */
        REQUEST_UNSIGNED,

        /** The gateway refused a request. The detail is the code. */
        REQUEST_REFUSED,

        /** Play gave no verdict. The detail is its error code. */
        PLAY_FAILED,
    }
}

/** Hears of each [AttestGateEvent]. */
public fun interface AttestGateEventListener {
    /** Called on any thread. It must return quickly. */
    public fun onEvent(event: AttestGateEvent)
}
