// Only what the client calls, for type checking without the SDK.
package android.os;

public class Build {
    public static String MANUFACTURER, MODEL;
    public static class VERSION { public static int SDK_INT; public static String RELEASE; }
    public static class VERSION_CODES { public static final int N = 24, P = 28, S = 31, TIRAMISU = 33; }
}
