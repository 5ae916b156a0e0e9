package attestgate

import java.security.KeyFactory
import java.security.KeyPairGenerator
import java.security.Signature
import java.security.interfaces.ECPublicKey
import java.security.spec.ECGenParameterSpec
import java.security.spec.InvalidKeySpecException
import java.security.spec.PKCS8EncodedKeySpec
import java.security.spec.X509EncodedKeySpec
import java.util.UUID
import okio.ByteString.Companion.decodeBase64

/** Keys in the app's own storage. Only an install without evidence has one, and only if the Keystore is broken. */
internal class SoftwareKeys(private val storage: Storage) : SessionKeys {
    override fun generate(alias: String, challenge: ByteArray): List<ByteArray> {
        val pair =
            KeyPairGenerator.getInstance("EC").apply { initialize(ECGenParameterSpec("secp256r1")) }.generateKeyPair()
        guarded("storage") {
            storage.write(alias, "${pair.public.encoded.base64Url()} ${pair.private.encoded.base64Url()}")
        }
        return emptyList()
    }

    override fun publicKey(alias: String): ECPublicKey? =
        read(alias, 0) { generatePublic(X509EncodedKeySpec(it)) as? ECPublicKey }

    override fun sign(alias: String, message: ByteArray): ByteArray? =
        read(alias, 1) { generatePrivate(PKCS8EncodedKeySpec(it)) }
            ?.let { key ->
                Signature.getInstance("SHA256withECDSA").run {
                    initSign(key)
                    update(message)
                    sign()
                }
            }

    override fun delete(alias: String) = storage.write(alias, null)

    /** A damaged key counts as gone. */
    private fun <Key> read(alias: String, half: Int, decode: KeyFactory.(ByteArray) -> Key?): Key? {
        val text = guarded("storage") { storage.read(alias) }?.split(" ")?.getOrNull(half) ?: return null
        return try {
            text.decodeBase64()?.let { KeyFactory.getInstance("EC").decode(it.toByteArray()) }
        } catch (_: InvalidKeySpecException) {
            null
        }
    }
}

private const val IN_SOFTWARE = "software-"

internal fun newAlias(inSoftware: Boolean = false): String =
    (if (inSoftware) IN_SOFTWARE else "attestgate-") + UUID.randomUUID()

internal fun isInSoftware(alias: String): Boolean = alias.startsWith(IN_SOFTWARE)

internal fun Platform.keysOf(alias: String): SessionKeys = if (isInSoftware(alias)) SoftwareKeys(storage) else keys
