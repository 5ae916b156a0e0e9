package attestgate

import java.io.Closeable
import java.security.interfaces.ECPublicKey

/** P-256 keys that stay in hardware. */
public interface SessionKeys {
    /**
     * Makes a key under [alias], and gives its attestation chain, leaf first; empty if the device has none. An
     * IOException means a fault that will pass.
     */
    public fun generate(alias: String, challenge: ByteArray): List<ByteArray>

    /** Null when the key is gone. */
    public fun publicKey(alias: String): ECPublicKey?

    /** ECDSA with SHA-256, as DER. Null when the key is gone for good. */
    public fun sign(alias: String, message: ByteArray): ByteArray?

    /** Does nothing if there is no such key. */
    public fun delete(alias: String)

    /** False for a key that was made without attestation. The client replaces it once the device can attest. */
    public fun isAttested(alias: String): Boolean = true

    /** Protects a token for storage. By default it is left as it is. */
    public fun encrypt(plain: ByteArray): ByteArray = plain

    /** The reverse of [encrypt]. */
    public fun decrypt(encrypted: ByteArray): ByteArray = encrypted
}

/** Play Integrity. Failures are thrown as [IntegrityException]. */
public interface Integrity {
    /** Whether it makes classic requests, whose error codes differ from those of standard ones. */
    public val isClassic: Boolean

    /** A token whose request hash or nonce is [binding]. */
    public suspend fun token(binding: String): String

    /** Drops a prepared provider, so that the next token warms up anew. */
    public fun invalidate()
}

/** [code] is one of Play's error codes. */
public class IntegrityException(public val code: Int) : Exception("Play Integrity error $code")

/** Small texts that outlast the process. */
public interface Storage {
    /** Null if there is no such text. */
    public fun read(name: String): String?

    /** Null deletes. */
    public fun write(name: String, value: String?)

    /** Takes a lock that all of the app's processes share, without waiting. Null while another holds it. */
    public fun tryLock(name: String): Closeable? = Closeable {}
}

/** The clocks, which a test can replace. */
public interface Timekeeper {
    /** Milliseconds on a clock that the user cannot set, and that counts sleep. */
    public fun elapsed(): Long

    /** Milliseconds on the user's clock, which may be wrong. */
    public fun date(): Long

    /** Waits, unless the coroutine is cancelled. */
    public suspend fun sleep(milliseconds: Long)
}

/** What kind of device this is, for the gateway's figures. It counts for no tier, and must not single out a device. */
public class Device(
    /** Such as `Google`. */
    public val manufacturer: String?,
    /** Such as `Pixel 9`. */
    public val model: String?,
    /** Such as `16`. */
    public val osVersion: String?,
)

/** Everything that the client needs from the device. */
public class Platform(
    /** The app's package. */
    public val packageName: String,
    /** Where session keys live. */
    public val keys: SessionKeys,
    /** The source of verdicts, or null to do without Play. */
    public val integrity: Integrity?,
    /** Where the install is kept. */
    public val storage: Storage,
    /** The clocks. */
    public val time: Timekeeper,
    /** A debug credential is used only if this is true. */
    public val isDebuggable: Boolean,
    /** The app's version, if it is known. */
    versionCode: () -> Long? = { null },
) {
    /** What the gateway is told of the device. Set it before the client starts. */
    public var statedDevice: Device? = null

    /** Asked for late, since it is a call to another process. */
    internal val appVersion: String? by lazy { runCatching(versionCode).getOrNull()?.toString() }
}
