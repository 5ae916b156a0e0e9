// Only what the client calls, for type checking without the SDK.
package android.content.pm;

public class PackageInfo {
    @Deprecated public int versionCode;
    public native long getLongVersionCode();
}
