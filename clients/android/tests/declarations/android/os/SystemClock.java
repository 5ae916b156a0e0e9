// Only what the client calls, for type checking without the SDK.
package android.os;

public final class SystemClock {
    public static native long elapsedRealtime();
}
