import TestSupport
import Testing

/// Settings as people and tools really write them.
struct SettingTests {
    private static let pem = try! PrivateKey(generating: .p256).pem

    @Test(arguments: [pem, "{\"private_key\": \"\(pem.base64)\"}", pem.base64, Bytes.random(32).hex])
    func noMessageRepeatsAKeyWhereverItWasPut(secret: String) async throws {
        let places: [(String, String)] = [
            ("keys: [session.pem]", "keys: [X]"), ("google.json", "X"),
            ("limits:", "tls: {certificate: X, key: X}\nlimits:"),
            ("upstreams: {api: ", "upstreams: {b: {url: 'https://a', tls: {ca: X, certificate: X, key: X}}, api: "),
            ("app_ids:", "fraud_metric: {team_id: A, key_id: B, key: X}\n      app_ids:"),
            ("app_ids:", "fraud_metric: {team_id: A, key_id: [X], key: AuthKey.p8, rate: X}\n      app_ids:"),
            ("[apple-root.pem]", "[X]"), ("listen: 127.0.0.1:0", "listen: X"), ("proof: token", "proof: X"),
            ("path: /token/**", "path: X"), ("limits: {", "limits: {X: 1, "),
        ]
        try await withPipeline {
            $0.routes = "- {path: /token/**, proof: token, upstream: api}"
        } test: { fixture in
            for (old, new) in places {
                for (written, isVariable) in [(secret.json.serialized, false), ("\"${SECRET}\"", true)] {
                    let text = fixture.policyText(fixture.setup).replacing(old, with: new.replacing("X", with: written))
                    let error = #expect(throws: PolicyError.self) {
                        let policy = try Policy(yaml: text.bytes, path: fixture.scratch.path + "/p.yaml") { _ in secret
                        }
                        _ = try Configuration(policy, makingKey: false)
                    }
                    let message = error?.description ?? ""
                    #expect(
                        !message.contains(secret.dropFirst(30).prefix(12)) && message.contains("p.yaml:"),
                        "\(new) \(isVariable)")
                    if new == "keys: [X]" { #expect(message.contains("this looks like a key, not a path")) }
                }
            }
        }
    }

    @Test(arguments: [[0xef, 0xbb, 0xbf], [0xff, 0xfe], [0xfe, 0xff]] as [Bytes])
    func keysAndCertificatesAreReadInTheEncodingThatTheirMarkNames(mark: Bytes) async throws {
        try await withGateway(binary: true) { fixture in
            let certificates = try TestCertificates(in: fixture.scratch)
            _ = try certificates.identity(for: "127.0.0.1", file: "front")
            for name in ["google.json", "session.pem", "google-root.pem", "front.pem", "front.key"] {
                let text = try File.read(fixture.scratch.path + "/" + name).text.replacing("\n", with: "\r\n").bytes
                let encoded = mark.count == 3 ? text : text.flatMap { mark[0] == 0xff ? [$0, 0] : [0, $0] }
                try fixture.scratch.write(name, mark + encoded)
            }
            fixture.setup.top = "tls: {certificate: front.pem, key: front.key}"
            try await fixture.addGateway()
            let client = try await fixture.connect(
                to: fixture.gateway.endpoint, tls: TLSClient(authorityPath: certificates.authorityPath))
            #expect(try await SimulatedApp(SimulatedAndroid(simulation), client).enroll().tier == "strong")
        }
    }

    @Test(arguments: [
        ("https://App.example.com:443", "https://app.example.com"), ("http://localhost:80", "http://localhost"),
    ])
    func anOriginsUsualPortIsLeftOutAsBrowsersDo(written: String, sent: String) async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, cors: {origins: ['\(written)']}}"
        } test: { fixture async throws in
            let preflight = Request(
                "OPTIONS", "/a", headers: [("Origin", sent), ("Access-Control-Request-Method", "PUT")])
            #expect(try await fixture.outcome(preflight) == "204")
        }
    }

    @Test func healthChecksCarryTheUpstreamsHost() async throws {
        try await withGateway { fixture in
            try await fixture.reload {
                $0.upstream = "{url: 'http://\(fixture.api)', host: api.internal, health_check: {path: /health}}"
            }
            try await eventually("a check") { !fixture.arrivals.items.isEmpty }
            #expect(fixture.arrivals.items[0].head.host.text == "api.internal")
        }
    }

    @Test func theAdminListenerTakesATrustedProxysHeaderOrNone() async throws {
        try await withGateway {
            $0.top = "proxy_protocol: true\ntrusted_proxies: [127.0.0.1]"
        } test: { fixture in
            let check = "GET /readyz HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
            for header in ["", "PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n"] {
                #expect(
                    try await Wire.exchange(header + check, with: fixture.gateway.adminEndpoint!).hasPrefix(
                        "HTTP/1.1 200"))
            }
            _ = try? await Wire.exchange(check, with: fixture.gateway.endpoint)
            try await eventually("the log line") {
                fixture.log.contains {
                    $0["event"].string == "connection_refused" && $0["reason"].string == "proxy_header"
                }
            }
        }
    }
}
