// Only what the client calls, for type checking without the SDK.
package com.google.android.gms.common.api;

public class ApiException extends Exception {
    public native int getStatusCode();
}
