// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity;

import com.google.android.gms.tasks.Task;

public interface IntegrityManager {
    Task<IntegrityTokenResponse> requestIntegrityToken(IntegrityTokenRequest request);
    Task<Integer> showDialog(IntegrityDialogRequest request);
}
