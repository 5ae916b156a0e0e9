package attestgate.android

import android.content.Context
import attestgate.Integrity
import attestgate.IntegrityException
import com.google.android.gms.common.api.ApiException
import com.google.android.gms.tasks.Task
import com.google.android.play.core.integrity.IntegrityManagerFactory
import com.google.android.play.core.integrity.IntegrityTokenRequest
import com.google.android.play.core.integrity.StandardIntegrityManager.PrepareIntegrityTokenRequest
import com.google.android.play.core.integrity.StandardIntegrityManager.StandardIntegrityTokenProvider
import com.google.android.play.core.integrity.StandardIntegrityManager.StandardIntegrityTokenRequest
import kotlin.coroutines.resume
import kotlin.coroutines.resumeWithException
import kotlinx.coroutines.suspendCancellableCoroutine
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock

/** Warms up when the first token is needed and not at launch, because each warm-up counts against the daily quota. */
internal class StandardIntegrity(private val context: Context, private val cloudProjectNumber: Long) : Integrity {
    override val isClassic: Boolean = false
    private val warming = Mutex()

    @Volatile private var provider: StandardIntegrityTokenProvider? = null

    override suspend fun token(binding: String): String {
        val ready = warming.withLock { provider ?: warmUp().also { provider = it } }
        return ready.request(StandardIntegrityTokenRequest.builder().setRequestHash(binding).build()).await().token()
    }

    private suspend fun warmUp(): StandardIntegrityTokenProvider {
        val request = PrepareIntegrityTokenRequest.builder().setCloudProjectNumber(cloudProjectNumber).build()
        return IntegrityManagerFactory.createStandard(context).prepareIntegrityToken(request).await()
    }

    override fun invalidate() {
        provider = null
    }
}

internal class ClassicIntegrity(private val context: Context) : Integrity {
    override val isClassic: Boolean = true

    override suspend fun token(binding: String): String =
        IntegrityManagerFactory.create(context).requestIntegrityToken(IntegrityTokenRequest.builder().setNonce(binding).build()).await().token()

    override fun invalidate() = Unit
}

/** Both of Play's exceptions are an ApiException whose status code is the error code. */
private suspend fun <Value> Task<Value>.await(): Value = suspendCancellableCoroutine { waiting ->
    addOnSuccessListener { waiting.resume(it) }
    addOnFailureListener { waiting.resumeWithException(IntegrityException((it as? ApiException)?.statusCode ?: -100)) }
}
