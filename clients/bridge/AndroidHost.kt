package attestgate.bridge

import android.app.Activity
import android.content.Context
import attestgate.AttestGate
import attestgate.Configuration
import attestgate.Remedy
import attestgate.android.showRemedy
import attestgate.android.startAttestGate

/** A real phone. With no [activity] in the foreground, no dialog is shown. */
class AndroidHost(private val context: Context, private val activity: Activity?) : Host {
    override fun start(configuration: Configuration, cloudProjectNumber: Long?): AttestGate =
        startAttestGate(context, configuration, cloudProjectNumber)

    override suspend fun showRemedy(gate: AttestGate, remedy: Remedy): Boolean =
        activity != null && gate.showRemedy(activity, remedy)
}
