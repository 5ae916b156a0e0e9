// Only what the client calls, for type checking without the SDK.
package com.google.android.gms.tasks;

import java.util.concurrent.Executor;

public abstract class Task<T> {
    public interface OnSuccessListener<T> { void onSuccess(T result); }
    public interface OnFailureListener { void onFailure(Exception exception); }
    public abstract boolean isComplete();
    public abstract boolean isSuccessful();
    public abstract Task<T> addOnSuccessListener(Executor executor, OnSuccessListener<? super T> listener);
    public abstract Task<T> addOnFailureListener(Executor executor, OnFailureListener listener);
}
