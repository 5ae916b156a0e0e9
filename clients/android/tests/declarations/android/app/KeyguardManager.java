// Only what the sample calls, for type checking without the SDK.
package android.app;

public class KeyguardManager {
    public native boolean isKeyguardLocked();
}
