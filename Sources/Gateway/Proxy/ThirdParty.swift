import HTTP
import Policy
import Primitives

/// Keeps from a third party what says who or where a client is, and keeps its reply from speaking for the API.
struct ThirdParty {
    /// A header with one of these among the words of its name is withheld.
    private static let privateWords: Set<String> = [
        "attest", "dpop", "auth", "authorization", "authentication", "authenticated", "authtoken", "cookie", "cookie2",
        "token", "jwt", "oidc", "key", "apikey", "secret", "password",
        "credential", "credentials", "signature", "session", "sessionid", "csrf", "csrftoken", "xsrf", "appcheck",
        "assertion", "cert", "user", "userid", "username", "email", "device",
        "forwarded", "ip", "addr", "address", "via", "from", "referer", "original", "rewrite", "geo",
        "cf", "cloudfront", "amzn", "envoy", "azure", "akamai", "fastly", "appengine",
        "traceparent", "tracestate", "baggage",
    ]
    private static let harmlessNames: Set<String> = ["user-agent", "idempotency-key", "sec-websocket-key"]

    private let kept: [HeaderName]
    /// Those in which the policy's callers bring credentials.
    private let credentials: [HeaderName]

    init(_ upstream: UpstreamPolicy, callers: [Caller]) {
        kept = (upstream.headers.keep + (upstream.sendsFacts ? ["X-Attest-Facts"] : [])).map(HeaderName.init)
        credentials = (callers.flatMap(\.conditions).compactMap(\.header) + ["X-Timestamp"]).map(HeaderName.init)
    }

    func withhold(from headers: inout Headers) {
        headers.removeAll { name in
            guard !kept.contains(where: { $0.matches(name) }) else { return false }
            return credentials.contains { $0.matches(name, loosely: true) } || Self.isPrivate(name)
        }
    }

    private static func isPrivate(_ name: Span<UInt8>) -> Bool {
        let text = name.indices.map { name[$0].lowercased }
        return !harmlessNames.contains(text.text)
            && text.split { !$0.isLetter && !$0.isDigit }.contains { privateWords.contains($0.text) }
    }

    /// The reply comes from the gateway's own origin, so these would act for that origin.
    static func distrust(_ headers: inout Headers) {
        headers.removeAll {
            $0.isAttestHeader || $0.equalsIgnoringCase("set-cookie") || $0.equalsIgnoringCase("alt-svc")
                || $0.equalsIgnoringCase("clear-site-data") || $0.equalsIgnoringCase("strict-transport-security")
                || $0.equalsIgnoringCase("x-accel-redirect")
        }
    }
}
