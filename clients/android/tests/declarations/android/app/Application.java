// Only what the client and the sample call, for type checking without the SDK.
package android.app;

public class Application extends android.content.Context {
    public native void onCreate();
    public interface ActivityLifecycleCallbacks {
        void onActivityCreated(Activity activity, android.os.Bundle savedInstanceState);
        void onActivityStarted(Activity activity);
        void onActivityResumed(Activity activity);
        void onActivityPaused(Activity activity);
        void onActivityStopped(Activity activity);
        void onActivitySaveInstanceState(Activity activity, android.os.Bundle outState);
        void onActivityDestroyed(Activity activity);
    }
    public native void registerActivityLifecycleCallbacks(ActivityLifecycleCallbacks callback);
}
