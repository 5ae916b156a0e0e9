package attestgate

import java.math.BigInteger
import java.security.interfaces.ECPublicKey
import java.util.UUID
import okhttp3.HttpUrl

/** Makes proofs with one session key. */
internal class Signer(private val platform: Platform, val alias: String) {
    private val jwk: Map<String, String> =
        guarded("keystore") { (platform.keysOf(alias).publicKey(alias) ?: throw DeadKeyException()).jwk() }
    private val header: String =
        json(mapOf("typ" to "dpop+jwt", "alg" to "ES256", "jwk" to jwk)).toByteArray().base64Url()
    val thumbprint: String = json(jwk).sha256().base64Url()

    /** A proof's middle segment: these claims, and those that every proof has. */
    fun payload(method: String, url: HttpUrl, claims: Map<String, Any?>): String {
        val usual =
            mapOf(
                "jti" to UUID.randomUUID().toString(),
                "htm" to method,
                "htu" to url.origin + url.encodedPath,
                "iat" to platform.time.date() / 1000,
            )
        return json(usual + claims).toByteArray().base64Url()
    }

    fun proof(method: String, url: HttpUrl, claims: Map<String, Any?>): String {
        val input = header + "." + payload(method, url, claims)
        return input + "." + sign(input.toByteArray()).base64Url()
    }

    /** As 64 raw bytes. */
    fun sign(message: ByteArray): ByteArray =
        guarded("keystore") {
            val der = platform.keysOf(alias).sign(alias, message) ?: throw DeadKeyException()
            // SEQUENCE { INTEGER r, INTEGER s }, each with a one-byte length.
            val split = 4 + der[3]
            fixed(BigInteger(1, der.copyOfRange(4, split))) + fixed(BigInteger(1, der.copyOfRange(split + 2, der.size)))
        }

    companion object {
        /** One that has just been seen to work. */
        fun working(platform: Platform, alias: String): Signer = Signer(platform, alias).apply { sign(ByteArray(1)) }
    }
}

internal fun ECPublicKey.jwk(): Map<String, String> =
    mapOf("crv" to "P-256", "kty" to "EC", "x" to fixed(w.affineX).base64Url(), "y" to fixed(w.affineY).base64Url())

private fun fixed(number: BigInteger): ByteArray =
    (ByteArray(32) + number.toByteArray()).let { it.copyOfRange(it.size - 32, it.size) }
