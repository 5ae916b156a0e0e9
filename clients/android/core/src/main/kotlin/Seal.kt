package attestgate

import java.io.IOException
import java.math.BigInteger
import java.security.KeyFactory
import java.security.KeyPair
import java.security.KeyPairGenerator
import java.security.interfaces.ECPublicKey
import java.security.spec.ECGenParameterSpec
import java.security.spec.ECPoint
import java.security.spec.ECPublicKeySpec
import javax.crypto.Cipher
import javax.crypto.KeyAgreement
import javax.crypto.Mac
import javax.crypto.spec.GCMParameterSpec
import javax.crypto.spec.SecretKeySpec
import okio.ByteString.Companion.decodeBase64

/** Makes proofs with the key that came with one token, in place of the session key. It is never stored. */
internal class Seal(private val key: SecretKeySpec, private val methods: Set<String>) {
    @Volatile private var isDropped = false

    fun covers(method: String): Boolean = !isDropped && method in methods

    /** From now on the token's requests are signed. */
    fun drop() {
        isDropped = true
    }

    /** Null if the system cannot make one. */
    fun proof(payload: String): String? {
        val input = "$HEADER.$payload"
        return runCatching {
                input + "." + Mac.getInstance("HmacSHA256").apply { init(key) }.doFinal(input.toByteArray()).base64Url()
            }
            .getOrNull()
    }

    private companion object {
        val HEADER = """{"typ":"sealed+jwt","alg":"HS256"}""".toByteArray().base64Url()
    }
}

/** The key to which the gateway encrypts one token's seal key. It is in memory, and not in the Keystore. */
internal class SealRequest private constructor(private val keys: KeyPair) {
    private val publicKey = keys.public as ECPublicKey

    /** The proof's `epk`. */
    val jwk: Map<String, String> = publicKey.jwk()

    /** The seal in a token reply. Null if there is none or it does not open: requests are then signed. */
    fun open(answer: String): Seal? {
        val offer = OFFER.find(answer)?.value ?: return null
        val methods = METHODS.find(offer)?.groupValues?.get(1)?.split(",")?.map { it.trim().trim('"') } ?: return null
        val key = runCatching { decrypt(offer.member("key")) }.getOrNull()?.takeIf { it.size == 32 } ?: return null
        return Seal(SecretKeySpec(key, "HmacSHA256"), methods.toSet())
    }

    /** A compact JWE with `ECDH-ES` and `A256GCM`. Any other kind fails the check of its tag. */
    private fun decrypt(compact: String): ByteArray {
        val (header, _, nonce, ciphertext, tag) = compact.split(".")
        val cipher = Cipher.getInstance("AES/GCM/NoPadding")
        cipher.init(
            Cipher.DECRYPT_MODE,
            contentKey(sharedSecret(String(decode(header)))),
            GCMParameterSpec(128, decode(nonce)),
        )
        cipher.updateAAD(header.toByteArray())
        return cipher.doFinal(decode(ciphertext) + decode(tag))
    }

    private fun sharedSecret(header: String): ByteArray {
        val point = ECPoint(BigInteger(1, decode(header.member("x"))), BigInteger(1, decode(header.member("y"))))
        val agreement = KeyAgreement.getInstance("ECDH")
        agreement.init(keys.private)
        agreement.doPhase(KeyFactory.getInstance("EC").generatePublic(ECPublicKeySpec(point, publicKey.params)), true)
        return agreement.generateSecret()
    }

    /** RFC 7518, 4.6.2: round one, the secret, the algorithm's name, two empty parties, and the key's size in bits. */
    private fun contentKey(secret: ByteArray): SecretKeySpec {
        val input =
            byteArrayOf(0, 0, 0, 1) +
                secret +
                byteArrayOf(0, 0, 0, 7) +
                "A256GCM".toByteArray() +
                ByteArray(8) +
                byteArrayOf(0, 0, 1, 0)
        return SecretKeySpec(input.sha256(), "AES")
    }

    private fun decode(text: String): ByteArray =
        text.decodeBase64()?.toByteArray() ?: throw IOException("not base64url")

    companion object {
        private val OFFER = Regex(""""seal"\s*:\s*\{[^\}]*\}""")
        private val METHODS = Regex(""""methods"\s*:\s*\[([^\]]*)\]""")

        /** Null if the system cannot make the key. */
        fun make(): SealRequest? =
            runCatching {
                    SealRequest(
                        KeyPairGenerator.getInstance("EC")
                            .apply { initialize(ECGenParameterSpec("secp256r1")) }
                            .generateKeyPair()
                    )
                }
                .getOrNull()
    }
}
