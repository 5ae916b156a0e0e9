// Only what the client calls, for type checking without the SDK.
package android.net;

public class Network {}
