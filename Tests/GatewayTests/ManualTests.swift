import TestSupport
import Testing

struct ManualTests {
    private func page(_ name: String) throws -> String { try File.read("\(projectRoot)/docs/\(name).md").text }

    private func missing(_ names: [String], from text: String) -> [String] {
        names.filter { !text.contains("`\($0)`") }
    }

    @Test func everyCodeMetricAndAlertIsInTheManual() throws {
        let refusals = try page("refusals")
        for code in RefusalCode.allCases {
            #expect(
                refusals.contains("| `\(code.rawValue)` | \(code.answer.status) | `\(code.answer.action.rawValue)` |"))
        }
        #expect(missing(Metric.allCases.map(\.rawValue), from: try page("metrics")) == [])
        #expect(missing(AlertCause.allCases.map(\.rawValue), from: try page("operations")) == [])
    }

    @Test func everyCommandIsInTheManual() async throws {
        let lines = try await attestgate("--help").output.pieces("\n").filter { $0.hasPrefix("  ") }
        let names = lines.map { $0.trimmed.split(separator: "  ")[0] }
        let text = try page("commands")
        #expect(names.count > 20 && names.filter { !text.contains("`attestgate \($0)") } == [])
    }

    /// The loader says which keys it looked for, so a key that the example lacks is found.
    @Test func theManualsPolicyLoadsAndShowsEveryKey() throws {
        let text = try page("policy")
        let blocks = text.split(separator: "```yaml\n").dropFirst().map { String($0.split(separator: "```")[0]) }
        let inputs = PolicyInputs { _ in "a value from the environment" }
        _ = try Policy.load(blocks[0].bytes, path: "policy.md", inputs: inputs)
        let keys = Set(try Policy.vocabulary(of: blocks[0].bytes).keyPaths.compactMap { $0.pieces(".").last })
        let facts = Fact.allCases.map(\.rawValue)
        #expect(keys.count > 100 && keys.filter { !facts.contains($0) && !blocks[0].contains($0 + ":") } == [])
        #expect(missing(facts, from: text) == [])
        #expect(blocks.contains { $0.trimmed == Tiers.standardYAML })
    }
}
