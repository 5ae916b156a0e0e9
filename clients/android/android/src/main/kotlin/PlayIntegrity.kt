package attestgate.android

import android.app.Activity
import android.content.Context
import attestgate.AttestGate
import attestgate.Integrity
import attestgate.IntegrityException
import attestgate.Remedy
import com.google.android.gms.common.api.ApiException
import com.google.android.gms.tasks.Task
import com.google.android.play.core.integrity.IntegrityDialogRequest
import com.google.android.play.core.integrity.IntegrityDialogRequest.IntegrityResponse
import com.google.android.play.core.integrity.IntegrityManagerFactory
import com.google.android.play.core.integrity.IntegrityServiceException
import com.google.android.play.core.integrity.IntegrityTokenRequest
import com.google.android.play.core.integrity.IntegrityTokenResponse
import com.google.android.play.core.integrity.StandardIntegrityException
import com.google.android.play.core.integrity.StandardIntegrityManager.PrepareIntegrityTokenRequest
import com.google.android.play.core.integrity.StandardIntegrityManager.StandardIntegrityDialogRequest
import com.google.android.play.core.integrity.StandardIntegrityManager.StandardIntegrityDialogRequest.StandardIntegrityResponse
import com.google.android.play.core.integrity.StandardIntegrityManager.StandardIntegrityToken
import com.google.android.play.core.integrity.StandardIntegrityManager.StandardIntegrityTokenProvider
import com.google.android.play.core.integrity.StandardIntegrityManager.StandardIntegrityTokenRequest
import com.google.android.play.core.integrity.model.IntegrityDialogResponseCode
import java.util.UUID
import java.util.concurrent.Executor
import kotlin.coroutines.resume
import kotlin.coroutines.resumeWithException
import kotlinx.coroutines.currentCoroutineContext
import kotlinx.coroutines.ensureActive
import kotlinx.coroutines.suspendCancellableCoroutine
import kotlinx.coroutines.withTimeoutOrNull

/**
 * Shows Google Play's dialog for the [remedy] that a refusal named. True if the user repaired the fault; the client
 * then gets a fresh verdict, and the request can be sent again. False if the dialog was cancelled or cannot be shown.
 */
public suspend fun AttestGate.showRemedy(activity: Activity, remedy: Remedy): Boolean {
    val play = platform.integrity as? Play ?: return false
    val response =
        try {
            play.showDialog(activity, remedy.dialogCode)
        } catch (_: Exception) {
            currentCoroutineContext().ensureActive()
            return false
        }
    if (response != IntegrityDialogResponseCode.DIALOG_SUCCESSFUL) return false
    play.invalidate()
    reattest()
    return true
}

/** What both kinds of request share. */
internal abstract class Play : Integrity {
    /** A dialog needs a token object or Play's exception. A stored session has neither, so a new one is asked for. */
    abstract suspend fun showDialog(activity: Activity, code: Int): Int?

    protected abstract suspend fun request(binding: String): String

    /** Both of Play's exceptions are an ApiException whose status code is the error code. */
    final override suspend fun token(binding: String): String =
        try {
            request(binding)
        } catch (failure: ApiException) {
            throw IntegrityException(failure.statusCode)
        }

    /** The token for a dialog goes to no server, so it covers nothing. */
    protected fun anyBinding(): String = UUID.randomUUID().toString().replace("-", "")
}

/** Warms up when the first token is needed and not at launch, because each warm-up counts against the daily quota. */
internal class StandardIntegrity(private val context: Context, private val cloudProjectNumber: Long) : Play() {
    override val isClassic: Boolean = false

    /** Kept while it runs, so that a caller who gives up does not waste it. */
    private var warmUp: Task<StandardIntegrityTokenProvider>? = null
    private var warmUpStartedAt = 0L

    override suspend fun request(binding: String): String = tokenObject(binding).token()

    private suspend fun tokenObject(binding: String): StandardIntegrityToken =
        provider().await().request(StandardIntegrityTokenRequest.builder().setRequestHash(binding).build()).await()

    @Synchronized
    private fun provider(): Task<StandardIntegrityTokenProvider> {
        val now = System.nanoTime() / 1_000_000
        warmUp?.let { if (it.isSuccessful || !it.isComplete && now - warmUpStartedAt < PATIENCE) return it }
        val request = PrepareIntegrityTokenRequest.builder().setCloudProjectNumber(cloudProjectNumber).build()
        warmUpStartedAt = now
        return IntegrityManagerFactory.createStandard(context).prepareIntegrityToken(request).also { warmUp = it }
    }

    @Synchronized
    override fun invalidate() {
        warmUp = null
    }

    override suspend fun showDialog(activity: Activity, code: Int): Int? {
        val response =
            try {
                StandardIntegrityResponse.TokenResponse(
                    withTimeoutOrNull(PATIENCE) { tokenObject(anyBinding()) } ?: return null
                )
            } catch (failure: StandardIntegrityException) {
                if (failure.isRemediable) StandardIntegrityResponse.ExceptionDetails(failure) else return null
            }
        val request =
            StandardIntegrityDialogRequest.builder()
                .setActivity(activity)
                .setTypeCode(code)
                .setStandardIntegrityResponse(response)
                .build()
        return IntegrityManagerFactory.createStandard(context).showDialog(request).await()
    }
}

internal class ClassicIntegrity(private val context: Context) : Play() {
    override val isClassic: Boolean = true

    override suspend fun request(binding: String): String = tokenObject(binding).token()

    private suspend fun tokenObject(binding: String): IntegrityTokenResponse =
        IntegrityManagerFactory.create(context)
            .requestIntegrityToken(IntegrityTokenRequest.builder().setNonce(binding).build())
            .await()

    override fun invalidate() = Unit

    override suspend fun showDialog(activity: Activity, code: Int): Int? {
        val response =
            try {
                IntegrityResponse.TokenResponse(
                    withTimeoutOrNull(PATIENCE) { tokenObject(anyBinding()) } ?: return null
                )
            } catch (failure: IntegrityServiceException) {
                if (failure.isRemediable) IntegrityResponse.ExceptionDetails(failure) else return null
            }
        val request =
            IntegrityDialogRequest.builder()
                .setActivity(activity)
                .setTypeCode(code)
                .setIntegrityResponse(response)
                .build()
        return IntegrityManagerFactory.create(context).showDialog(request).await()
    }
}

/** How many milliseconds Play may stay silent. */
private const val PATIENCE = 60_000L

/** The listeners run where the task ends, since the main thread may be the one that is waiting. */
private suspend fun <Value> Task<Value>.await(): Value = suspendCancellableCoroutine { waiting ->
    val here = Executor(Runnable::run)
    addOnSuccessListener(here) { waiting.resume(it) }
    addOnFailureListener(here) { waiting.resumeWithException(it) }
}
