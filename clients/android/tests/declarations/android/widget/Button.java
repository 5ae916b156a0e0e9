// Only what the sample calls, for type checking without the SDK.
package android.widget;

public class Button extends TextView {
    public Button(android.content.Context context) { super(context); }
}
