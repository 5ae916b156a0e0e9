package attestgate.android

import android.app.Activity
import android.app.Application
import android.content.Context
import android.net.ConnectivityManager
import android.net.Network
import android.net.NetworkCapabilities
import android.net.NetworkRequest
import android.os.Bundle
import attestgate.AttestGate

/** Ends the client's back-off when the app comes to the foreground or a network appears. */
internal fun retryOnChanges(app: Context, gate: AttestGate) {
    (app as? Application)?.registerActivityLifecycleCallbacks(Foreground(gate))
    val callback =
        object : ConnectivityManager.NetworkCallback() {
            override fun onAvailable(network: Network) = gate.retryNow()
        }
    // This throws without the permission, with too many callbacks, and by a bug in Android 11. The back-off is short
    // anyway.
    runCatching {
        val request = NetworkRequest.Builder().addCapability(NetworkCapabilities.NET_CAPABILITY_INTERNET).build()
        app.getSystemService(ConnectivityManager::class.java)?.registerNetworkCallback(request, callback)
    }
}

private class Foreground(private val gate: AttestGate) : Application.ActivityLifecycleCallbacks {
    private var visible = 0

    override fun onActivityStarted(activity: Activity) {
        if (visible++ == 0) gate.retryNow()
    }

    override fun onActivityStopped(activity: Activity) {
        visible = maxOf(visible - 1, 0)
    }

    override fun onActivityCreated(activity: Activity, savedInstanceState: Bundle?) = Unit

    override fun onActivityResumed(activity: Activity) = Unit

    override fun onActivityPaused(activity: Activity) = Unit

    override fun onActivitySaveInstanceState(activity: Activity, outState: Bundle) = Unit

    override fun onActivityDestroyed(activity: Activity) = Unit
}
