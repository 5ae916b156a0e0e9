// The parts of Retrofit that the recipe calls, for type checking.
package retrofit2;

public final class Retrofit {
    public static final class Builder {
        public native Builder baseUrl(String baseUrl);
        public native Builder client(okhttp3.OkHttpClient client);
        public native Retrofit build();
    }
    public native <T> T create(Class<T> service);
}
