// Only what the client calls, for type checking without the SDK.
package android.security;

public class KeyStoreException extends Exception {
    public static final int RETRY_AFTER_NEXT_REBOOT = 4;
    public native boolean isTransientFailure();
    public native int getRetryPolicy();
}
