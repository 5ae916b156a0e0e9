// Only what the client calls, for type checking without the SDK.
package android.net;

public final class NetworkCapabilities {
    public static final int NET_CAPABILITY_INTERNET = 12;
}
