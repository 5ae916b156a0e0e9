package attestgate

import java.math.BigInteger
import java.util.UUID
import okhttp3.HttpUrl

/** Makes proofs with one session key. */
internal class Signer(private val platform: Platform, val alias: String) {
    private val jwk: Map<String, String> =
        guarded("keystore") {
            val point = (platform.keys.publicKey(alias) ?: throw DeadKeyException()).w
            mapOf("crv" to "P-256", "kty" to "EC", "x" to fixed(point.affineX).base64Url(), "y" to fixed(point.affineY).base64Url())
        }
    private val header: String = json(mapOf("typ" to "dpop+jwt", "alg" to "ES256", "jwk" to jwk)).toByteArray().base64Url()
    val thumbprint: String = json(jwk).sha256().base64Url()

    fun proof(method: String, url: HttpUrl, claims: Map<String, String?>): String {
        val usual = mapOf("jti" to UUID.randomUUID().toString(), "htm" to method, "htu" to url.origin + url.encodedPath(), "iat" to platform.time.date() / 1000)
        val input = header + "." + json(usual + claims).toByteArray().base64Url()
        return input + "." + sign(input.toByteArray()).base64Url()
    }

    /** As 64 raw bytes. */
    fun sign(message: ByteArray): ByteArray =
        guarded("keystore") {
            val der = platform.keys.sign(alias, message) ?: throw DeadKeyException()
            // SEQUENCE { INTEGER r, INTEGER s }, each with a one-byte length.
            val split = 4 + der[3]
            fixed(BigInteger(1, der.copyOfRange(4, split))) + fixed(BigInteger(1, der.copyOfRange(split + 2, der.size)))
        }

    private fun fixed(number: BigInteger): ByteArray = (ByteArray(32) + number.toByteArray()).let { it.copyOfRange(it.size - 32, it.size) }
}
