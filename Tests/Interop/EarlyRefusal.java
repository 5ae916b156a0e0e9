import java.io.IOException;
import java.util.List;
import okhttp3.OkHttpClient;
import okhttp3.Protocol;
import okhttp3.Request;
import okhttp3.RequestBody;
import okhttp3.Response;

/** Uploads a body of each size to a URL over HTTP/2, and prints each answer. Usage: URL SIZE... */
public class EarlyRefusal {
    public static void main(String[] arguments) throws IOException {
        OkHttpClient client = new OkHttpClient.Builder()
            .protocols(List.of(Protocol.H2_PRIOR_KNOWLEDGE))
            .retryOnConnectionFailure(false)
            .build();
        for (String size : List.of(arguments).subList(1, arguments.length)) {
            RequestBody body = RequestBody.create(null, new byte[Integer.parseInt(size)]);
            Request request = new Request.Builder().url(arguments[0]).post(body).build();
            try (Response response = client.newCall(request).execute()) {
                response.body().bytes();
                System.out.println(response.protocol() + " " + response.code() + " " + response.header("X-Attest-Error"));
            }
        }
        client.connectionPool().evictAll();
    }
}
