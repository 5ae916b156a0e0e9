// Only what the sample calls, for type checking without the SDK.
package android.widget;

public class TextView extends android.view.View {
    public TextView(android.content.Context context) {}
    public final native void setText(CharSequence text);
    public native void setTextIsSelectable(boolean selectable);
}
