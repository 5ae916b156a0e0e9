// From the manual of the first release. It must compile unchanged.
import android.content.Context
import attestgate.*
import attestgate.android.startAttestGate
import okhttp3.OkHttpClient
import okhttp3.Request

class Api(context: Context) {
    val gate = startAttestGate(context, Configuration("https://api.example.com"), cloudProjectNumber = 123456789012)
    val http = OkHttpClient.Builder().attestGate(gate).build()

    fun pay(payment: Request.Builder): Boolean =
        try {
            http.newCall(payment.attested().build()).execute().use { it.isSuccessful }
        } catch (_: StepUpRequiredException) {
            false // Ask for the second factor, then pay again.
        }

    suspend fun headersForPlayer(video: Request) = gate.headers(video, reusable = true)
}
