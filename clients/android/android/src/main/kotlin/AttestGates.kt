package attestgate.android

import android.app.Activity
import android.content.Context
import attestgate.AttestGate
import attestgate.Configuration
import attestgate.Remedy
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.launch
import okhttp3.OkHttpClient

/** This package's functions, for Java. */
public object AttestGates {
    /** Hears how a dialog ended, on a background thread. */
    public fun interface RemedyListener {
        /** If [isRepaired], send the refused request again. */
        public fun onClosed(isRepaired: Boolean)
    }

    /** As [startAttestGate]. */
    @JvmStatic
    @JvmOverloads
    public fun start(
        context: Context,
        configuration: Configuration,
        cloudProjectNumber: Long? = null,
        http: OkHttpClient = OkHttpClient(),
    ): AttestGate = startAttestGate(context, configuration, cloudProjectNumber, http)

    /** As [attestgate.android.showRemedy]. */
    @JvmStatic
    public fun showRemedy(gate: AttestGate, activity: Activity, remedy: Remedy, listener: RemedyListener) {
        CoroutineScope(Dispatchers.Default).launch { listener.onClosed(gate.showRemedy(activity, remedy)) }
    }
}
