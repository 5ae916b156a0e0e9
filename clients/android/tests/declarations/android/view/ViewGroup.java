// Only what the sample calls, for type checking without the SDK.
package android.view;

public abstract class ViewGroup extends View {
    public native void addView(View child);
}
