package attestgate.driver;

import attestgate.*;
import java.io.Closeable;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import okhttp3.OkHttpClient;
import okhttp3.Request;
import okhttp3.Response;

/** The client as a Java app uses it. */
public final class JavaApp {
    public static Configuration configuration() {
        return new Configuration.Builder("https://api.example.com").pathsThatNeverWait(List.of("/status")).eventListener(System.err::println).build();
    }

    /** What the app's own tests would throw. */
    public static List<IOException> errors() {
        return List.of(new RefusedException("install_revoked", "stop"), new StepUpRequiredException(), new UpgradeRequiredException(), new UnavailableException("paused"));
    }

    public static Map<String, String> send(AttestGate gate, Request request) throws IOException {
        BlockingAttestGate client = gate.blocking();
        CompletableFuture<String> tier = new CompletableFuture<>();
        CompletableFuture<Map<String, String>> headers = new CompletableFuture<>();
        try (Closeable listening = gate.addStateListener(state -> { if (state instanceof State.Ready) tier.complete(((State.Ready) state).getTier()); })) {
            client.awaitReady();
            client.headers(request, true, new BlockingAttestGate.Callback<Map<String, String>>() {
                @Override public void onResult(Map<String, String> value) { headers.complete(value); }
                @Override public void onFailure(IOException error) { headers.completeExceptionally(error); }
            });
            PreparedRequest prepared = client.prepare(new OutgoingRequest("GET", request.url().toString()));
            boolean isFinal = client.resolve((RefusedException) errors().get(0), prepared) instanceof Resolution.Fail;
            try (Response response = client.addTo(new OkHttpClient.Builder()).build().newCall(request).execute()) {
                String detail = tier.join() + " " + headers.join().keySet() + " " + isFinal + " " + configuration().getUsesStrongBox();
                return Map.of("status", "" + response.code(), "body", response.body().string(), "detail", detail);
            }
        }
    }
}
