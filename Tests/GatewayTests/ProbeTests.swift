import TestSupport
import Testing

/// `check --connect` says `ok` only of what was shown to work.
struct ProbeTests {
    /// The statuses of the lines about `subject`, and their details.
    private func found(_ subject: String, _ fixture: GatewayFixture) async throws -> (status: String, detail: String) {
        let configuration = try Configuration(Policy(path: fixture.writePolicy()), makingKey: false)
        let lines = try await configuration.probe(on: Loops.gateway[0]).filter { $0.subject.hasPrefix(subject) }
        return (lines.map(\.status.rawValue).joined(separator: " "), lines.map(\.detail).joined(separator: " "))
    }

    @Test func aVendorsAnswerIsRead() async throws {
        try await withGateway(binary: true) {
            $0.apple = [Simulation.fraudMetricSetting, Simulation.deviceCheckSetting]
            $0.web = []
        } test: { fixture in
            let badToken = MockVendors.Fault.words(400, "Missing or badly formatted authorization token")
            let scope = #"{"error": {"details": [{"reason": "ACCESS_TOKEN_SCOPE_INSUFFICIENT"}]}}"#
            let cases: [(String, MockVendors.Service, MockVendors.Fault?, String, String)] = [
                ("Google credentials", .decode, nil, "ok", "decode"),
                ("Google credentials", .decode, .status(403), "failed", "not linked"),
                ("Google credentials", .decode, .words(403, scope), "failed", "auth/playintegrity"),
                ("Google credentials", .decode, .status(503), "failed", "503"),
                (
                    "Google credentials", .decode, .words(400, #"{"error": {"message": "App is not found."}}"#),
                    "warning", "does not know"
                ),
                ("DeviceCheck", .deviceCheck, nil, "ok", "takes"),
                ("DeviceCheck", .deviceCheck, badToken, "failed", "key_id"),
                ("DeviceCheck", .deviceCheck, .words(400, "Bad Timestamp"), "failed", "clock"),
                ("DeviceCheck", .deviceCheck, .status(403), "failed", "key_id"),
                ("DeviceCheck", .deviceCheck, .garbage, "warning", "says nothing"),
                ("Apple key", .fraud, nil, "ok", "takes"),
                ("Apple key", .fraud, badToken, "failed", "key_id"),
                ("Apple key", .fraud, .status(500), "failed", "500"),
                ("Apple key", .fraud, .garbage, "warning", "says nothing"),
                ("Turnstile", .siteverify, nil, "ok", "knows"),
                (
                    "Turnstile", .siteverify, .words(200, #"{"success": true, "cdata": "test-data"}"#), "failed",
                    "made-up"
                ),
            ]
            for (subject, service, fault, status, words) in cases {
                fixture.mock.with { $0.outages = fault.map { [service: $0] } ?? [:] }
                let line = try await found(subject, fixture)
                #expect(line.status == status && line.detail.contains(words), "\(subject): \(line)")
            }
            fixture.setup.edit = { $0.replacing(MockTurnstile.secret, with: "2x0000000000000000000000000000000AA") }
            let line = try await found("Turnstile", fixture)
            #expect(line.status == "failed" && line.detail.contains("no browser can enrol"))
        }
    }

    @Test func anUpstreamMustAnswer() async throws {
        try await withGateway(binary: true) { fixture in
            let down = try await fixture.serve { await $0.send(Response(status: 503)) }.endpoint
            let redis = try await RedisServer()
            let cases = [
                ("{url: 'http://\(fixture.api)', http2: true}", "ok"),
                ("{url: 'http://\(fixture.api)', health_check: {path: /health}}", "ok"),
                ("{url: 'http://\(down)', health_check: {path: /health}}", "failed"),
                ("'http://\(down)'", "warning"), ("'http://\(redis.endpoint)'", "failed"),
            ]
            for (upstream, status) in cases {
                fixture.setup.upstream = upstream
                let line = try await found("upstream", fixture)
                #expect(line.status == status, "\(upstream): \(line)")
            }
            try await redis.kill()
        }
    }

    @Test func appleRefusingTheGatewayIsAnOutageThatNoPhoneCanStart() async throws {
        try await withPipeline {
            $0.apple = [Simulation.deviceCheckSetting]
        } test: { fixture in
            let badToken = MockVendors.Fault.words(400, "Missing or badly formatted authorization token")
            func health() async throws -> Int? {
                try await fixture.series(.vendorUp).first { $0["vendor"].string == "device_check" }?["value"].int
            }
            for _ in 0..<6 {
                fixture.mock.with { $0.faults[.deviceCheck] = [badToken] }
                try await fixture.iPhone { $0.deviceName = "a" }.enroll()
            }
            #expect(try await health() == 1)
            fixture.mock.with { $0.outages[.deviceCheck] = badToken }
            for _ in 0..<6 { try await fixture.iPhone { $0.deviceName = "a" }.enroll() }
            #expect(try await health() == 0)
        }
    }

    @Test(arguments: [
        ("no-cache", "0", 60), ("max-age=0", "0", 60), ("public", "5000", 900), ("max-age=600", "5000", 60),
        ("max-age=600", "100", 500), ("max-age=5", "0", 5),
    ])
    func noHeaderMakesTheGatewayFetchWithoutPause(control: String, age: String, seconds: Int) {
        let reply = VendorReply(status: 200, body: []) { ["cache-control": control, "age": age][$0] }
        #expect(reply.lifetime(usual: .minutes(15), within: .seconds(1)...TimeSpan.hours(6)) == .seconds(seconds))
    }
}
