# Keeps crash reports and logs readable.
-keepnames public class attestgate.** extends java.io.IOException
