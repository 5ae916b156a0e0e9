import Gateway
import HTTP
import Policy
import Primitives

/// What is traced and where it goes: the policy's `telemetry`, filled up from OpenTelemetry's standard variables.
package struct TraceSettings: Sendable {

    package let url: String
    package private(set) var headers: [(name: String, value: String)] = []
    package private(set) var resource: [String: String] = [:]
    /// From 0 to 1.
    package private(set) var share: Double = 1
    /// A trusted proxy's decision to trace or not is followed.
    package private(set) var followsParent: Bool = false
    package let timeout: TimeSpan
    package let delay: TimeSpan
    package let queueSize: Int
    package let batchSize: Int

    /// The settings are nil when tracing is off. A faulty variable is passed over with a warning, as the standard asks.
    package static func read(_ policy: Policy.Telemetry, version: String, environment: @escaping (String) -> String?)
        -> (settings: TraceSettings?, warnings: [String])
    {
        let variables = Variables(environment)
        return (TraceSettings(policy, version: version, variables), variables.warnings)
    }

    private init?(_ policy: Policy.Telemetry, version: String, _ variables: Variables) {
        let exporters = variables["OTEL_TRACES_EXPORTER"]?.lowercased().pieces(",").map(\.trimmed)
        guard variables["OTEL_SDK_DISABLED"]?.lowercased() != "true", exporters != ["none"] else { return nil }
        let collector = policy.collector.map(Self.tracesURL)
        guard let url = collector ?? Self.collector(in: variables, exporters: exporters) else {
            if policy.sample != nil { variables.warn("`telemetry` has no `otlp`, so nothing is traced") }
            return nil
        }
        self.url = url
        timeout = .milliseconds(variables.number(variables.exporterName("TIMEOUT"), upTo: 60000) ?? 10000)
        delay = .milliseconds(variables.number("OTEL_BSP_SCHEDULE_DELAY", upTo: 600_000) ?? 5000)
        queueSize = variables.number("OTEL_BSP_MAX_QUEUE_SIZE", upTo: 65536) ?? 2048
        batchSize = min(variables.number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", upTo: 65536) ?? 512, queueSize)

        // The variables' headers may hold the key of the variables' collector.
        let isForOther =
            variables[variables.exporterName("ENDPOINT")].map { HTTPURL($0)?.origin != HTTPURL(url)?.origin } ?? false
        let given =
            isForOther
            ? [] : variables.pairs(variables.exporterName("HEADERS")) { $0.slice.isToken && $1.isHeaderValue }
        let taken = ["content-type"] + policy.headers.map { $0.name.lowercased() }
        headers = given.filter { !taken.contains($0.name.lowercased()) } + policy.headers
        resource = ["service.name": "attestgate", "service.version": version]
        for (name, value) in variables.pairs("OTEL_RESOURCE_ATTRIBUTES") { resource[name] = value }
        if let name = policy.serviceName ?? variables["OTEL_SERVICE_NAME"] { resource["service.name"] = name }
        readSampler(variables)
        share = policy.sample ?? share
    }

    private static func collector(in variables: Variables, exporters: [String]?) -> String? {
        let name = variables.exporterName("ENDPOINT")
        guard exporters?.contains("otlp") != false, let url = variables.read(name, as: "an http(s) URL", HTTPURL.init)
        else { return nil }
        let protocolName = variables.exporterName("PROTOCOL")
        guard variables[protocolName]?.lowercased() != "grpc" else {
            variables.warn("\(protocolName) is grpc, so nothing is traced; set `telemetry.otlp` to the OTLP/HTTP port")
            return nil
        }
        return name.contains("_TRACES_") ? url.description : tracesURL(at: url)
    }

    private static func tracesURL(at base: HTTPURL) -> String {
        let path = base.target.hasSuffix("/") ? String(base.target.dropLast()) : base.target
        return base.origin + path + (path.hasSuffix("/v1/traces") ? "" : "/v1/traces")
    }

    private mutating func readSampler(_ variables: Variables) {
        let kinds = ["always_on", "always_off", "traceidratio"]
        let sampler = variables.read("OTEL_TRACES_SAMPLER", as: "a sampler that the gateway has") { text in
            kinds.flatMap { [$0, "parentbased_" + $0] }.first { $0 == text.lowercased() }
        }
        guard let sampler else { return }
        followsParent = sampler.hasPrefix("parentbased_")
        if sampler.hasSuffix("always_off") { share = 0 }
        guard sampler.hasSuffix("traceidratio") else { return }
        let ratio = variables.read("OTEL_TRACES_SAMPLER_ARG", as: "a number from 0 to 1") { text in
            Double(text).flatMap { (0...1).contains($0) ? $0 : nil }
        }
        share = ratio ?? 1
    }
}

/// Reads variables, and notes the faulty ones. Their values may be secrets, and are never repeated.
private final class Variables {
    private(set) var warnings: [String] = []
    private let environment: (String) -> String?

    init(_ environment: @escaping (String) -> String?) { self.environment = environment }

    /// An empty one counts as unset.
    subscript(name: String) -> String? { environment(name).map(\.trimmed).flatMap { $0.isEmpty ? nil : $0 } }

    func warn(_ message: String) { warnings.append(message) }

    /// The variable for traces wins over the one for all signals.
    func exporterName(_ setting: String) -> String {
        let own = "OTEL_EXPORTER_OTLP_TRACES_" + setting
        return self[own] == nil ? "OTEL_EXPORTER_OTLP_" + setting : own
    }

    func read<Value>(_ name: String, as expected: String, _ parse: (String) -> Value?) -> Value? {
        guard let text = self[name] else { return nil }
        let value = parse(text)
        if value == nil { warn("\(name) is not \(expected), and is ignored") }
        return value
    }

    func number(_ name: String, upTo most: Int) -> Int? {
        read(name, as: "a whole number from 1 to \(most)") { Int($0).flatMap { (1...most).contains($0) ? $0 : nil } }
    }

    func pairs(_ name: String, where isSound: (String, String) -> Bool = { key, _ in !key.isEmpty }) -> [(
        name: String, value: String
    )] {
        let found = read(name, as: "a list such as a=1,b=2") { text -> [(name: String, value: String)]? in
            let parts = text.pieces(",").filter { !$0.trimmed.isEmpty }
            let pairs = parts.compactMap { $0.cut(at: "=") }.map { ($0.trimmed, $1.trimmed.percentDecoded.text) }
            return pairs.count == parts.count && pairs.allSatisfy(isSound) ? pairs : nil
        }
        return found ?? []
    }
}
