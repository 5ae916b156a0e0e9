import TestSupport
import Testing

struct TraceSettingsTests {
    private let endpoint = ["OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:9"]

    private func read(_ telemetry: String = "{}", _ variables: [String: String]) throws -> (
        settings: TraceSettings?, warnings: [String]
    ) {
        let policy = try load(smallestPolicy + "routes: [{path: /a}]\ntelemetry: \(telemetry)")
        return TraceSettings.read(policy.telemetry, version: "1") { variables[$0] }
    }

    private func read(adding variables: [String: String]) throws -> (settings: TraceSettings?, warnings: [String]) {
        try read("{}", endpoint.merging(variables) { $1 })
    }

    @Test func theStandardsDefaultsHold() throws {
        let found = try #require(try read(adding: [:]).settings)
        #expect(found.url == "http://127.0.0.1:9/v1/traces" && found.share == 1 && !found.followsParent)
        #expect([found.timeout, found.delay] == [.seconds(10), .seconds(5)])
        #expect([found.queueSize, found.batchSize] == [2048, 512] && found.resource["service.name"] == "attestgate")
    }

    @Test func eachVariableIsRead() throws {
        let (settings, warnings) = try read(adding: [
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:9/in", "OTEL_EXPORTER_OTLP_TIMEOUT": "300",
            "OTEL_EXPORTER_OTLP_HEADERS": "a=b%20c, d = e=,", "OTEL_SERVICE_NAME": "gate",
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=other,region=eu", "OTEL_BSP_SCHEDULE_DELAY": "40",
            "OTEL_TRACES_SAMPLER": "ParentBased_TraceIdRatio", "OTEL_TRACES_SAMPLER_ARG": "0.25",
            "OTEL_BSP_MAX_QUEUE_SIZE": "100", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        ])
        let found = try #require(settings)
        #expect(warnings == [] && found.url == "http://127.0.0.1:9/in" && found.share == 0.25)
        #expect(found.headers.map { "\($0):\($1)" } == ["a:b c", "d:e="] && found.followsParent)
        #expect(found.resource == ["service.name": "gate", "service.version": "1", "region": "eu"])
        #expect([found.timeout.milliseconds, found.delay.milliseconds, found.batchSize] == [300, 40, 100])
    }

    @Test(arguments: ["", "/", "/v1/traces"]) func thePolicyWins(path: String) throws {
        let variables = endpoint.merging([
            "OTEL_TRACES_SAMPLER": "always_on", "OTEL_SERVICE_NAME": "b", "OTEL_EXPORTER_OTLP_HEADERS": "key=b",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        ]) { $1 }
        let telemetry = "{otlp: \"http://127.0.0.1:7\(path)\", sample: 0.5%, service_name: a, headers: {Key: a}}"
        let found = try #require(try read(telemetry, variables).settings)
        #expect(found.url == "http://127.0.0.1:7/v1/traces" && found.share == 0.005 && !found.followsParent)
        #expect(found.resource["service.name"] == "a" && found.headers.map(\.value) == ["a"])
    }

    @Test(arguments: [
        ("OTEL_SDK_DISABLED", "TRUE", false, false), ("OTEL_TRACES_EXPORTER", "none", false, false),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "", false, false), ("OTEL_EXPORTER_OTLP_ENDPOINT", "hunter2:1", false, true),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", false, true), ("OTEL_TRACES_SAMPLER", "xray", true, true),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=hunter2%0d%0ab", true, true), ("OTEL_BSP_MAX_QUEUE_SIZE", "0", true, true),
    ])
    func noVariableStopsTheGateway(name: String, value: String, isOn: Bool, isWarned: Bool) throws {
        let (settings, warnings) = try read(adding: [name: value])
        #expect((settings != nil) == isOn && settings?.headers.first == nil)
        #expect(warnings.map { $0.hasPrefix(name) && !$0.contains("hunter2") } == (isWarned ? [true] : []))
    }

    @Test(arguments: [
        ("00-T-S-01", "00-T-S-01"), ("00-T-S-fe", "00-T-S-02"), ("cc-T-S-01-more", "00-T-S-01"), ("ff-T-S-01", nil),
        ("00-T-S-01-more", nil), ("cc-T-S-01.", nil), ("00-T-0000000000000000-01", nil), ("00-T-S-0A", nil),
        ("00-00000000000000000000000000000000-S-01", nil), ("00-S-T-01", nil), ("", nil),
    ])
    func aTraceParentIsReadAsTheStandardSays(given: String, passedOn: String?) {
        func filled(_ text: String) -> String {
            text.replacing("T", with: "0af7651916cd43dd8448eb211c80319c").replacing("S", with: "b7ad6b7169203331")
        }
        #expect(TraceParent(filled(given).slice)?.header == passedOn.map(filled))
    }
}
