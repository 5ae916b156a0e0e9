package attestgate.android

import android.content.Context
import android.content.pm.ApplicationInfo
import android.os.Build
import android.os.SystemClock
import attestgate.AttestGate
import attestgate.Configuration
import attestgate.Device
import attestgate.FileStorage
import attestgate.Platform
import attestgate.Timekeeper
import java.io.File
import kotlinx.coroutines.delay
import okhttp3.OkHttpClient

/**
 * A client on this device's Keystore and Play services, which starts in the background. With [cloudProjectNumber] it
 * makes standard Play Integrity requests, and without it classic ones. Its own calls go through [http], so that the
 * app's certificate pinning applies.
 */
public fun startAttestGate(
    context: Context,
    configuration: Configuration,
    cloudProjectNumber: Long? = null,
    http: OkHttpClient = OkHttpClient(),
): AttestGate {
    val app = context.applicationContext ?: context
    val integrity =
        if (cloudProjectNumber == null) ClassicIntegrity(app) else StandardIntegrity(app, cloudProjectNumber)
    val isDebuggable = app.applicationInfo.flags and ApplicationInfo.FLAG_DEBUGGABLE != 0
    // Outside backups, since the keys that it names cannot be restored.
    val storage = FileStorage { File(app.noBackupFilesDir, "attestgate") }
    val platform =
        Platform(
            app.packageName,
            KeystoreKeys(configuration.usesStrongBox),
            integrity,
            storage,
            DeviceTime,
            isDebuggable,
        ) {
            app.versionCode
        }
    platform.statedDevice = Device(Build.MANUFACTURER, Build.MODEL, Build.VERSION.RELEASE)
    return AttestGate(configuration, platform, http).also { retryOnChanges(app, it) }.start()
}

@Suppress("DEPRECATION")
private val Context.versionCode: Long
    get() =
        packageManager.getPackageInfo(packageName, 0).run {
            if (Build.VERSION.SDK_INT >= Build.VERSION_CODES.P) longVersionCode else versionCode.toLong()
        }

private object DeviceTime : Timekeeper {
    override fun elapsed(): Long = SystemClock.elapsedRealtime()

    override fun date(): Long = System.currentTimeMillis()

    override suspend fun sleep(milliseconds: Long) = delay(milliseconds)
}
