// Only what the client calls, for type checking without the SDK.
package com.google.android.play.core.integrity.model;

public @interface IntegrityDialogResponseCode {
    int DIALOG_SUCCESSFUL = 3;
}
