// Only what the client and the sample call, for type checking without the SDK.
package android.app;

public class Activity extends android.content.Context {
    protected native void onCreate(android.os.Bundle savedInstanceState);
    protected native void onDestroy();
    public final native Application getApplication();
    public final native void runOnUiThread(Runnable action);
    public native void setContentView(android.view.View view);
}
