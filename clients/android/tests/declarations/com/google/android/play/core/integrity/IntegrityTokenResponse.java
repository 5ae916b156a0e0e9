// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity;

public abstract class IntegrityTokenResponse {
    public abstract String token();
}
