package attestgate

import java.security.interfaces.ECPublicKey

/** P-256 keys that stay in hardware. */
public interface SessionKeys {
    /** Makes a key under [alias], and gives its attestation chain, leaf first; empty if the device has none. */
    public fun generate(alias: String, challenge: ByteArray): List<ByteArray>

    /** Null when the key is gone. */
    public fun publicKey(alias: String): ECPublicKey?

    /** ECDSA with SHA-256, as DER. Null when the key is gone for good. */
    public fun sign(alias: String, message: ByteArray): ByteArray?

    public fun delete(alias: String)
}

/** Play Integrity. Failures are thrown as [IntegrityException]. */
public interface Integrity {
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
    public fun read(name: String): String?

    /** Null deletes. */
    public fun write(name: String, value: String?)
}

public interface Timekeeper {
    /** Milliseconds on a clock that the user cannot set, and that counts sleep. */
    public fun elapsed(): Long

    /** Milliseconds on the user's clock, which may be wrong. */
    public fun date(): Long

    public suspend fun sleep(milliseconds: Long)
}

/** Everything that the client needs from the device. A debug credential is used only where [isDebuggable]. */
public class Platform(
    public val packageName: String,
    public val keys: SessionKeys,
    public val integrity: Integrity?,
    public val storage: Storage,
    public val time: Timekeeper,
    public val isDebuggable: Boolean,
)
