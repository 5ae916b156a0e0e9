package attestgate.android

import android.os.Build
import android.security.KeyStoreException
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
import javax.crypto.Cipher
import javax.crypto.KeyGenerator
import javax.crypto.SecretKey
import javax.crypto.spec.GCMParameterSpec

/** Android's Keystore. The core turns whatever this throws into an IOException. */
internal class KeystoreKeys(private val usesStrongBox: Boolean) : SessionKeys {
    private val store: KeyStore by lazy { KeyStore.getInstance(PROVIDER).apply { load(null) } }

    /** In StrongBox if chosen, else in the TEE, else without attestation. The core replaces such a key later. */
    override fun generate(alias: String, challenge: ByteArray): List<ByteArray> {
        if (usesStrongBox && Build.VERSION.SDK_INT >= Build.VERSION_CODES.P) {
            runCatching {
                return attest(alias, challenge) { setIsStrongBoxBacked(true) }
            }
        }
        for (pause in if (Build.VERSION.SDK_INT >= Build.VERSION_CODES.N) PAUSES else emptyList()) {
            Thread.sleep(pause)
            try {
                return attest(alias, challenge) {}
            } catch (failure: ProviderException) {
                if (failure.isTransient == false) break
                // A key without attestation would lower the tier for a fault that Android says will pass.
                if (failure.isTransient == true && pause == PAUSES.last() && !failure.awaitsRestart)
                    throw IOException(failure)
            }
        }
        create(alias) {}
        return emptyList()
    }

    private fun attest(
        alias: String,
        challenge: ByteArray,
        more: KeyGenParameterSpec.Builder.() -> Unit,
    ): List<ByteArray> {
        // These name the maker and the model, and no single device. Many phones cannot attest them.
        val hasProperties =
            Build.VERSION.SDK_INT >= Build.VERSION_CODES.S &&
                runCatching {
                        create(alias) {
                            setAttestationChallenge(challenge).setDevicePropertiesAttestationIncluded(true).more()
                        }
                    }
                    .isSuccess
        if (!hasProperties) create(alias) { setAttestationChallenge(challenge).more() }
        return store.getCertificateChain(alias).orEmpty().map { it.encoded }
    }

    private fun create(alias: String, more: KeyGenParameterSpec.Builder.() -> Unit) {
        val spec =
            KeyGenParameterSpec.Builder(alias, KeyProperties.PURPOSE_SIGN)
                .setAlgorithmParameterSpec(ECGenParameterSpec("secp256r1"))
                .setDigests(KeyProperties.DIGEST_SHA256)
                .apply(more)
                .build()
        KeyPairGenerator.getInstance(KeyProperties.KEY_ALGORITHM_EC, PROVIDER)
            .apply { initialize(spec) }
            .generateKeyPair()
    }

    /** A key without attestation has one certificate, which it signed itself. */
    override fun isAttested(alias: String): Boolean = store.getCertificateChain(alias)?.size != 1

    override fun publicKey(alias: String): ECPublicKey? = persistently {
        store.getCertificate(alias)?.publicKey as? ECPublicKey
    }

    override fun sign(alias: String, message: ByteArray): ByteArray? = persistently { signOnce(alias, message) }

    /** A busy Keystore looks like a dead key, so it takes three failures. */
    private fun <Value> persistently(ask: () -> Value?): Value? = PAUSES.firstNotNullOfOrNull { pause ->
        if (pause > 0) Thread.sleep(pause)
        ask()
    }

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
            val isKeyAtFault = failure is InvalidKeyException || failure is UnrecoverableKeyException
            if (isKeyAtFault && failure.isTransient != true) null else throw IOException(failure)
        } catch (failure: ProviderException) {
            throw IOException(failure)
        }

    override fun delete(alias: String) = store.deleteEntry(alias)

    override fun encrypt(plain: ByteArray): ByteArray {
        val cipher = Cipher.getInstance(CIPHER)
        try {
            cipher.init(Cipher.ENCRYPT_MODE, store.getKey(TOKEN_KEY, null) ?: makeTokenKey())
        } catch (_: GeneralSecurityException) {
            // The key protects only tokens, which can be requested again.
            cipher.init(Cipher.ENCRYPT_MODE, makeTokenKey())
        }
        return cipher.iv + cipher.doFinal(plain)
    }

    override fun decrypt(encrypted: ByteArray): ByteArray =
        Cipher.getInstance(CIPHER).run {
            init(Cipher.DECRYPT_MODE, store.getKey(TOKEN_KEY, null), GCMParameterSpec(128, encrypted, 0, IV_SIZE))
            doFinal(encrypted, IV_SIZE, encrypted.size - IV_SIZE)
        }

    private fun makeTokenKey(): SecretKey {
        val spec =
            KeyGenParameterSpec.Builder(TOKEN_KEY, KeyProperties.PURPOSE_ENCRYPT or KeyProperties.PURPOSE_DECRYPT)
                .setBlockModes(KeyProperties.BLOCK_MODE_GCM)
                .setEncryptionPaddings(KeyProperties.ENCRYPTION_PADDING_NONE)
                .build()
        return KeyGenerator.getInstance(KeyProperties.KEY_ALGORITHM_AES, PROVIDER).apply { init(spec) }.generateKey()
    }

    private companion object {
        const val PROVIDER = "AndroidKeyStore"
        const val TOKEN_KEY = "attestgate-tokens"
        const val CIPHER = "AES/GCM/NoPadding"
        const val IV_SIZE = 12
        val PAUSES = listOf(0L, 200L, 1000L)
    }
}

/** Null before Android 13, or if the Keystore does not say. */
private val Throwable.isTransient: Boolean?
    get() = if (Build.VERSION.SDK_INT >= Build.VERSION_CODES.TIRAMISU) keystoreCause?.isTransientFailure else null

/** The fault lasts until a restart, which is too long to go without a key. */
private val Throwable.awaitsRestart: Boolean
    get() =
        Build.VERSION.SDK_INT >= Build.VERSION_CODES.TIRAMISU &&
            keystoreCause?.retryPolicy == KeyStoreException.RETRY_AFTER_NEXT_REBOOT

private val Throwable.keystoreCause: KeyStoreException?
    get() = generateSequence(this) { it.cause }.take(8).filterIsInstance<KeyStoreException>().firstOrNull()
