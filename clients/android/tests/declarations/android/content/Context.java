// Only what the client calls, for type checking without the SDK.
package android.content;

public abstract class Context {
    public native Context getApplicationContext();
    public native android.content.pm.ApplicationInfo getApplicationInfo();
    public native java.io.File getNoBackupFilesDir();
    public native String getPackageName();
    public native android.content.pm.PackageManager getPackageManager();
    public native <T> T getSystemService(Class<T> serviceClass);
}
