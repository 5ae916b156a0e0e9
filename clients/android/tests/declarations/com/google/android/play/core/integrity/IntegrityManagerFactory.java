// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity;

public class IntegrityManagerFactory {
    public static native IntegrityManager create(android.content.Context context);
    public static native StandardIntegrityManager createStandard(android.content.Context context);
}
