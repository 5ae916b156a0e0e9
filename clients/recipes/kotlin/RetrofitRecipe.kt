package attestgate.recipes

import attestgate.AttestGate
import attestgate.Attested
import attestgate.attestGate
import okhttp3.OkHttpClient
import okhttp3.RequestBody
import okhttp3.ResponseBody
import retrofit2.Retrofit
import retrofit2.http.Body
import retrofit2.http.POST
import retrofit2.http.Tag

/** Retrofit needs only the OkHttp client. A tag marks one method as attested, or as `SafeToRepeat`. */
interface Payments {
    @POST("payments") suspend fun pay(@Body payment: RequestBody, @Tag attested: Attested = Attested): ResponseBody
}

/** The service at [baseUrl], signed by [gate] after the interceptors of the app's own client. */
fun payments(gate: AttestGate, baseUrl: String, http: OkHttpClient): Payments =
    Retrofit.Builder()
        .baseUrl(baseUrl)
        .client(http.newBuilder().attestGate(gate).build())
        .build()
        .create(Payments::class.java)
