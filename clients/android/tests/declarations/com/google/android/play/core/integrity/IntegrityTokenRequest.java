// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity;

public abstract class IntegrityTokenRequest {
    public static native Builder builder();
    public abstract static class Builder {
        public abstract Builder setNonce(String nonce);
        public abstract IntegrityTokenRequest build();
    }
}
