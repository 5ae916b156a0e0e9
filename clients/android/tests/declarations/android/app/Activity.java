// Only what the client calls, for type checking without the SDK.
package android.app;

public abstract class Activity extends android.content.Context {}
