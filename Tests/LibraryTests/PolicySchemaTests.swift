import TestSupport
import Testing

/// Holds docs/policy.schema.json to the loader, in both directions.
struct PolicySchemaTests {
    private let schema = try! JSON(parsing: File.read("\(projectRoot)/docs/policy.schema.json"))

    /// The node, and every schema that may apply to its value or to an item of it.
    private func alternatives(_ node: JSON, seen: Set<String> = []) -> [JSON] {
        var found =
            [node]
            + ((node["anyOf"].array ?? []) + [node["items"]]).filter { $0 != .null }.flatMap {
                alternatives($0, seen: seen)
            }
        if let name = node["$ref"].string?.pieces("/").last, !seen.contains(name) {
            found += alternatives(schema["definitions"][name], seen: seen.union([name]))
        }
        return found
    }

    /// The keys under a node, with `*` for a name of the operator's choosing. A `not` holds no further one.
    private func children(_ node: JSON, at path: [String]) -> [JSON.Member] {
        guard path.last != "not" else { return [] }
        var names: Set<String> = []
        return alternatives(node).flatMap { alternative in
            let named = alternative["additionalProperties"]
            return (alternative["properties"].members ?? []) + (named.members == nil ? [] : [JSON.Member("*", named)])
        }
        .filter { names.insert($0.name).inserted }
    }

    private func nodes(_ node: JSON, at path: [String] = []) -> [(path: String, node: JSON)] {
        children(node, at: path).flatMap { child in
            [((path + [child.name]).joined(separator: "."), child.value)] + nodes(child.value, at: path + [child.name])
        }
    }

    /// A policy with every key of the schema, which leads the loader into every section. Its values need not be sound.
    private func sample(_ node: JSON, at path: [String] = []) -> JSON {
        let members = children(node, at: path).map { child in
            JSON.Member(child.name == "*" ? "name" : child.name, sample(child.value, at: path + [child.name]))
        }
        return members.isEmpty ? node["examples"].array?.first ?? .string("x") : .object(members)
    }

    private func loaderVocabularies() throws -> [PolicyVocabulary] {
        let manual = try File.read("\(projectRoot)/docs/policy.md").text
        let example = manual.split(separator: "```yaml\n")[1].split(separator: "```")[0]
        return try [sample(schema).encoded, String(example).bytes].map { try Policy.vocabulary(of: $0) }
    }

    @Test func theSchemaHasTheLoadersKeysAndNoOthers() throws {
        let loader = Set(try loaderVocabularies().flatMap(\.keyPaths))
        let published = Set(nodes(schema).map(\.path).filter { !$0.hasSuffix("*") })
        #expect(published.count > 200)
        for key in loader.subtracting(published).sorted() { Issue.record("add `\(key)` to docs/policy.schema.json") }
        for key in published.subtracting(loader).sorted() {
            Issue.record("the loader does not read `\(key)`, which docs/policy.schema.json has")
        }
    }

    @Test func theSchemasWordsAreTheLoaders() throws {
        let loader = try loaderVocabularies()[0].choices
        var compared = 0
        for (path, node) in nodes(schema) {
            let published = Set(alternatives(node).flatMap { $0["enum"].strings })
            guard let accepted = loader[path], !published.isEmpty else { continue }
            #expect(published == accepted, "the values of `\(path)` in docs/policy.schema.json")
            compared += 1
        }
        #expect(compared > 20)
    }

    @Test func everyReferenceLeadsSomewhereAndNoSectionTakesUnknownKeys() {
        for (path, node) in [("policy", schema)] + nodes(schema) {
            for alternative in alternatives(node) {
                #expect(alternative != .null, "a $ref of `\(path)` leads nowhere")
                #expect(
                    alternative["properties"] == .null || alternative["additionalProperties"] == .bool(false),
                    "`\(path)` lacks \"additionalProperties\": false")
            }
        }
    }
}
