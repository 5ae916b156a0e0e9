# The client asks a request body these two questions by name.
-keepclassmembers class okhttp3.RequestBody {
    public boolean isOneShot();
    public boolean isDuplex();
}
-keepclassmembers class * extends okhttp3.RequestBody {
    public boolean isOneShot();
    public boolean isDuplex();
}

# Keeps crash reports and logs readable.
-keepnames public class attestgate.** extends java.io.IOException
