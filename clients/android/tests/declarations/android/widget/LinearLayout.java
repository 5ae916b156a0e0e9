// Only what the sample calls, for type checking without the SDK.
package android.widget;

public class LinearLayout extends android.view.ViewGroup {
    public static final int VERTICAL = 1;
    public LinearLayout(android.content.Context context) {}
    public native void setOrientation(int orientation);
}
