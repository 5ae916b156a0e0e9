// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity;

public class IntegrityServiceException extends com.google.android.gms.common.api.ApiException {
    public native boolean isRemediable();
}
