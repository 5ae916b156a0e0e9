// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity;

public interface IntegrityManager {
    abstract class IntegrityTokenResponse { public abstract String token(); }
    com.google.android.gms.tasks.Task<IntegrityTokenResponse> requestIntegrityToken(IntegrityTokenRequest request);
}
