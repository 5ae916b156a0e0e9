// Only what the client calls, for type checking without the SDK.
package android.content;

public abstract class Context {
    public abstract Context getApplicationContext();
    public abstract android.content.pm.ApplicationInfo getApplicationInfo();
    public abstract java.io.File getNoBackupFilesDir();
    public abstract String getPackageName();
    public abstract android.content.pm.PackageManager getPackageManager();
    public abstract <T> T getSystemService(Class<T> serviceClass);
}
