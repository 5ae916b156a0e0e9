import TestSupport
import Testing

struct LoadBalancerTests {
    private static let google = "35.191.0.0/16, 130.211.0.0/22"

    @Test(arguments: [
        (google, "", ["public address", "idle_timeout"]), (google + ", 203.0.113.9", "", ["idle_timeout"]),
        (google + ", 203.0.113.9", ", idle_timeout: 620s", []), ("10.0.0.0/8", "", []), ("0.0.0.0/0", "", []),
    ])
    func whatGooglesBalancerNeedsIsPointedOut(proxies: String, limits: String, expected: [String]) async throws {
        try await withPipeline {
            $0.top = "trusted_proxies: [\(proxies)]"
            $0.limits += limits
        } test: { fixture in
            let all = fixture.runtimes[0].configuration.policy.warnings(at: .now)
            let told = all.filter { $0.contains("Google's load balancer") }
            #expect(told.elementsEqual(expected) { $0.contains($1) }, "\(told)")
        }
    }

    /// Google's form, AWS's with ports turned on, and Azure's.
    @Test(arguments: [
        ("192.0.2.66,198.51.100.7,203.0.113.9", "198.51.100.7"), ("192.0.2.66, [2001:db8::7]:8080", "2001:db8::7"),
        ("192.0.2.66, 198.51.100.7:51234", "198.51.100.7"),
    ])
    func theClientIsFoundInEachBalancersHeader(forwarded: String, client: String) async throws {
        try await withPipeline {
            $0.top = "trusted_proxies: [\(Self.google), 203.0.113.9]"
        } test: { fixture in
            let refusal = try await fixture.client(at: "35.191.2.3").send(get("/a", ("X-Forwarded-For", forwarded)))
            #expect(try await fixture.logLine(of: refusal)["client"].string == client)
        }
    }
}
