// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity;

public abstract class IntegrityDialogRequest {
    public static native Builder builder();
    public abstract static class Builder {
        public abstract Builder setActivity(android.app.Activity activity);
        public abstract Builder setTypeCode(int code);
        public abstract Builder setIntegrityResponse(IntegrityResponse response);
        public abstract IntegrityDialogRequest build();
    }
    public abstract static class IntegrityResponse {
        public static final class TokenResponse extends IntegrityResponse { public TokenResponse(IntegrityTokenResponse token) {} }
        public static final class ExceptionDetails extends IntegrityResponse { public ExceptionDetails(IntegrityServiceException exception) {} }
    }
}
