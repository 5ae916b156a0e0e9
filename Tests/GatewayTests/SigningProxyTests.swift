import TestSupport
import Testing

/// Whom the proxy signs for. Tests/Interop/test_call.py has what it carries.
struct SigningProxyTests {
    private func start(for fixture: GatewayFixture, at address: String) async throws -> Child {
        let credential = "ATTESTGATE_DEBUG_CREDENTIAL=" + simulation.debugCredential
        let child = try Child([credential, Child.attestgate, "call", fixture.client.url.origin, "--listen", address])
        try await eventually("the proxy") { child.output.contains("\n") || !child.isRunning }
        return child
    }

    @Test func theProxySignsForNoOtherSite() async throws {
        try await withGateway { fixture in
            let proxy = try await start(for: fixture, at: "127.0.0.1:0")
            let own = try #require(HTTPURL(proxy.output.pieces(" ")[0]))
            let (client, port) = (try await fixture.connect(to: own.endpoint), own.endpoint.port)
            for (name, value, status) in [
                ("Host", "example.com:\(port)", 403), ("Host", "127.0.0.1.example.com:\(port)", 403),
                ("Origin", "https://example.com", 403), ("Origin", "http://127.0.0.1:1", 403), ("Origin", "null", 403),
                ("Host", "[::ffff:7f00:1]:\(port)", 403),
                ("Sec-Fetch-Site", "cross-site", 403), ("Sec-Fetch-Site", "same-site", 403),
                ("Referer", "https://example.com/page", 403), ("Host", "localhost:\(port)", 200),
                ("Origin", own.origin, 200), ("Sec-Fetch-Site", "none", 200), ("Referer", own.origin + "/page", 200),
            ] {
                let outcome = try await fixture.outcome(
                    Request("GET", "/debug/a", headers: [(name, value)]), via: client)
                #expect(outcome == String(status), "\(name): \(value)")
            }
            _ = try await proxy.end(by: 15)
        }
    }
}
