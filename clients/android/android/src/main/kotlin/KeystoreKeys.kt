package attestgate.android

import android.os.Build
import android.security.keystore.KeyGenParameterSpec
import android.security.keystore.KeyProperties
import attestgate.SessionKeys
import java.io.IOException
import java.security.GeneralSecurityException
import java.security.InvalidKeyException
import java.security.KeyPairGenerator
import java.security.KeyStore
import java.security.PrivateKey
import java.security.ProviderException
import java.security.Signature
import java.security.UnrecoverableKeyException
import java.security.interfaces.ECPublicKey
import java.security.spec.ECGenParameterSpec

internal object KeystoreKeys : SessionKeys {
    private const val PROVIDER = "AndroidKeyStore"
    private val store: KeyStore by lazy { KeyStore.getInstance(PROVIDER).apply { load(null) } }

    /** In StrongBox, else in the TEE, else without attestation. */
    override fun generate(alias: String, challenge: ByteArray): List<ByteArray> {
        for (inStrongBox in listOf(true, false)) {
            try {
                create(alias) {
                    setAttestationChallenge(challenge)
                    if (Build.VERSION.SDK_INT >= Build.VERSION_CODES.P) setIsStrongBoxBacked(inStrongBox)
                }
                return store.getCertificateChain(alias).map { it.encoded }
            } catch (_: ProviderException) {
                // Covers StrongBoxUnavailableException, and a device that cannot attest.
                continue
            }
        }
        create(alias) {}
        return emptyList()
    }

    private fun create(alias: String, more: KeyGenParameterSpec.Builder.() -> Unit) {
        val spec =
            KeyGenParameterSpec.Builder(alias, KeyProperties.PURPOSE_SIGN)
                .setAlgorithmParameterSpec(ECGenParameterSpec("secp256r1"))
                .setDigests(KeyProperties.DIGEST_SHA256)
                .apply(more)
                .build()
        KeyPairGenerator.getInstance(KeyProperties.KEY_ALGORITHM_EC, PROVIDER).apply { initialize(spec) }.generateKeyPair()
    }

    override fun publicKey(alias: String): ECPublicKey? = persistently { store.getCertificate(alias)?.publicKey as? ECPublicKey }

    override fun sign(alias: String, message: ByteArray): ByteArray? = persistently { signOnce(alias, message) }

    /** A busy Keystore looks like a dead key, and a dead key costs the install, so it takes three failures. */
    private fun <Value> persistently(ask: () -> Value?): Value? =
        ask() ?: Thread.sleep(200).let { ask() } ?: Thread.sleep(1000).let { ask() }

    private fun signOnce(alias: String, message: ByteArray): ByteArray? =
        try {
            (store.getKey(alias, null) as? PrivateKey)?.let { key ->
                Signature.getInstance("SHA256withECDSA").run {
                    initSign(key)
                    update(message)
                    sign()
                }
            }
        } catch (failure: GeneralSecurityException) {
            if (failure is InvalidKeyException || failure is UnrecoverableKeyException) null else throw IOException(failure)
        } catch (failure: ProviderException) {
            throw IOException(failure)
        }

    override fun delete(alias: String) {
        // A key that cannot be deleted is no longer used either way.
        runCatching { store.deleteEntry(alias) }
    }
}
