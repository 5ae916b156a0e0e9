// Only what the sample calls, for type checking without the SDK.
package android.widget;

public class ScrollView extends android.view.ViewGroup {
    public ScrollView(android.content.Context context) {}
}
