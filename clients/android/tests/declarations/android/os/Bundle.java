// Only what the client calls, for type checking without the SDK.
package android.os;

public final class Bundle {}
