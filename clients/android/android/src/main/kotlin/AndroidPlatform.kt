package attestgate.android

import android.content.Context
import android.content.pm.ApplicationInfo
import android.os.SystemClock
import attestgate.AttestGate
import attestgate.Configuration
import attestgate.Platform
import attestgate.Storage
import attestgate.Timekeeper
import java.io.File
import java.io.IOException
import kotlinx.coroutines.delay

/**
 * A client on this device's Keystore and Play services, which starts in the background. With [cloudProjectNumber]
 * it makes standard Play Integrity requests, and without it classic ones.
 */
public fun startAttestGate(context: Context, configuration: Configuration, cloudProjectNumber: Long? = null): AttestGate {
    val app = context.applicationContext
    val integrity = if (cloudProjectNumber == null) ClassicIntegrity(app) else StandardIntegrity(app, cloudProjectNumber)
    val isDebuggable = app.applicationInfo.flags and ApplicationInfo.FLAG_DEBUGGABLE != 0
    val storage = FileStorage(File(app.noBackupFilesDir, "attestgate"))
    return AttestGate(configuration, Platform(app.packageName, KeystoreKeys, integrity, storage, DeviceTime, isDebuggable)).start()
}

/** Outside backups, since the keys that it names cannot be restored. */
private class FileStorage(private val directory: File) : Storage {
    override fun read(name: String): String? = File(directory, name).takeIf(File::exists)?.readText()

    override fun write(name: String, value: String?) {
        val file = File(directory.apply { mkdirs() }, name)
        val isDone = if (value == null) !file.exists() || file.delete() else File(directory, "$name.new").apply { writeText(value) }.renameTo(file)
        if (!isDone) throw IOException("cannot write $file")
    }
}

private object DeviceTime : Timekeeper {
    override fun elapsed(): Long = SystemClock.elapsedRealtime()

    override fun date(): Long = System.currentTimeMillis()

    override suspend fun sleep(milliseconds: Long) = delay(milliseconds)
}
