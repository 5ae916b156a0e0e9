// Only what the sample calls, for type checking without the SDK.
package android.view;

public class View {
    public interface OnClickListener { void onClick(View view); }
    public native void setOnClickListener(OnClickListener listener);
    public native void setPadding(int left, int top, int right, int bottom);
    public native void setFitsSystemWindows(boolean fits);
}
