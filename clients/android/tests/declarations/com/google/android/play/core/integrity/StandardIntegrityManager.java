// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity;

import com.google.android.gms.tasks.Task;

public interface StandardIntegrityManager {
    Task<StandardIntegrityTokenProvider> prepareIntegrityToken(PrepareIntegrityTokenRequest request);
    interface StandardIntegrityTokenProvider { Task<StandardIntegrityToken> request(StandardIntegrityTokenRequest request); }
    abstract class StandardIntegrityToken { public abstract String token(); }
    abstract class PrepareIntegrityTokenRequest {
        public static native Builder builder();
        public abstract static class Builder {
            public abstract Builder setCloudProjectNumber(long number);
            public abstract PrepareIntegrityTokenRequest build();
        }
    }
    abstract class StandardIntegrityTokenRequest {
        public static native Builder builder();
        public abstract static class Builder {
            public abstract Builder setRequestHash(String requestHash);
            public abstract StandardIntegrityTokenRequest build();
        }
    }
    Task<Integer> showDialog(StandardIntegrityDialogRequest request);
    abstract class StandardIntegrityDialogRequest {
        public static native Builder builder();
        public abstract static class Builder {
            public abstract Builder setActivity(android.app.Activity activity);
            public abstract Builder setTypeCode(int code);
            public abstract Builder setStandardIntegrityResponse(StandardIntegrityResponse response);
            public abstract StandardIntegrityDialogRequest build();
        }
        public abstract static class StandardIntegrityResponse {
            public static final class TokenResponse extends StandardIntegrityResponse { public TokenResponse(StandardIntegrityToken token) {} }
            public static final class ExceptionDetails extends StandardIntegrityResponse { public ExceptionDetails(StandardIntegrityException exception) {} }
        }
    }
}
