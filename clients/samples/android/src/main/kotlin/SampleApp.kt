package attestgate.sample

import android.app.Application
import android.app.KeyguardManager
import attestgate.Configuration
import attestgate.android.startAttestGate
import attestgate.attestGate
import okhttp3.OkHttpClient

// Set these, and the applicationId in build.gradle.kts.
private const val GATEWAY = "https://api.example.com"
private const val ROUTE = "$GATEWAY/items"
private val CLOUD_PROJECT_NUMBER: Long? = null

/** Holds the one client, for as long as the process lives. */
class SampleApp : Application() {
    lateinit var checks: List<Check>
        private set

    override fun onCreate() {
        super.onCreate()
        val http = OkHttpClient()
        val endpoints = EndpointLog()
        val configuration = Configuration.Builder(GATEWAY).build()
        val gate =
            startAttestGate(
                this,
                configuration,
                CLOUD_PROJECT_NUMBER,
                http.newBuilder().addInterceptor(endpoints).build(),
            )
        val isLocked = { getSystemService(KeyguardManager::class.java)?.isKeyguardLocked == true }
        checks = Checks(gate, http.newBuilder().attestGate(gate).build(), ROUTE, endpoints, isLocked).all
    }
}
