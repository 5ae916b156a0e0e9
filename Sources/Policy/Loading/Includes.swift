import Primitives

/// Joins the files that a policy includes into its own tree. Every value keeps its place in its own file.
final class Includes {
    static let maximumFiles: Int = 1000
    static let maximumDepth: Int = 8

    private static let namedKeys: [String] = ["upstreams", "callers", "apps"]
    private static let keys: [String] = namedKeys + ["routes"]

    private let context: LoadContext
    /// The values of each key, in the order in which they count.
    private var parts: [String: [Value]] = [:]
    private var realPaths: Set<String> = []
    private var weight: Int
    private var isComplete: Bool = true

    private init(_ root: Value) {
        context = root.context
        weight = root.node.weight
    }

    /// Nil if a file could not be read, since what it lacks would look like further mistakes.
    static func joined(_ root: Value) -> Value? {
        guard case .map(var entries) = root.node.content, let include = entries.first(where: { $0.key == "include" })
        else { return root }
        let includes = Includes(root)
        includes.add(
            Value(node: include.value, name: include.key, context: root.context),
            within: [root.context.inputs.realPath(root.node.position.file)])
        guard includes.isComplete else { return nil }
        for key in keys {
            guard var parts = includes.parts[key] else { continue }
            if let own = entries.firstIndex(where: { $0.key == key }) {
                parts.append(Value(node: entries.remove(at: own).value, name: key, context: root.context))
            }
            let position = parts[parts.count - 1].node.position
            entries.append((key, position, Node(content: joined(parts, under: key), position: position)))
        }
        return Value(
            node: Node(content: .map(entries), position: root.node.position), name: root.name, context: root.context)
    }

    private static func joined(_ parts: [Value], under key: String) -> Node.Content {
        guard namedKeys.contains(key) else { return .list(parts.flatMap { $0.items(allowingNone: true).map(\.node) }) }
        var firstPlaces: [String: Position] = [:]
        var entries: [(key: String, position: Position, value: Node)] = []
        for (name, value) in parts.flatMap(\.entries) {
            guard let text = name.context.readingRules({ name.text }), case .scalar(let raw) = name.node.content
            else { continue }
            if let first = firstPlaces[text] {
                name.report(
                    "`\(value.name)` is already among the `\(key)` on \(first.described(from: name.node.position))",
                    fix: "keep one, or rename it")
            } else {
                firstPlaces[text] = name.node.position
                entries.append((raw, name.node.position, value.node))
            }
        }
        return .map(entries)
    }

    /// `chain` holds the real paths of the file that has these patterns, and of those that include it.
    private func add(_ patterns: Value, within chain: [String]) {
        for item in patterns.items(allowingNone: true) {
            for path in paths(matching: item) {
                let real = context.inputs.realPath(path)
                if chain.contains(real) {
                    fail(item, "\(path) would include itself", fix: "keep included files in a directory of their own")
                } else if chain.count > Self.maximumDepth {
                    fail(item, "includes nest deeper than \(Self.maximumDepth)", fix: "flatten them")
                } else if realPaths.count == Self.maximumFiles, !realPaths.contains(real) {
                    return fail(item, "more than \(Self.maximumFiles) files are included", fix: "join some")
                } else if realPaths.insert(real).inserted, let file = read(path, for: item) {
                    add(file: file, within: chain + [real])
                }
            }
        }
    }

    private func add(file: Value, within chain: [String]) {
        file.section { section in
            if let nested = section["include"] { add(nested, within: chain) }
            for key in Self.keys {
                if let value = section[key] { parts[key, default: []].append(value) }
            }
        }
    }

    private func paths(matching item: Value) -> [String] {
        let found = context.readingRules {
            item.parse("a file's path, or a pattern such as teams/*.yaml") { pattern -> [String]? in
                guard !pattern.isEmpty else { return nil }
                guard !pattern.contains("**") else {
                    throw Problem("** does not reach into directories here", fix: "write one */ for each level")
                }
                let paths = try context.inputs.paths(
                    File.path(pattern, from: File.pattern(matchingOnly: item.node.position.file)))
                guard !paths.isEmpty else {
                    throw Problem(
                        "\(item.quoted(pattern)) matches no file", fix: "a path starts from this file's directory")
                }
                return paths
            }
        }
        if found == nil { isComplete = false }
        return found ?? []
    }

    /// Nil also for a file that holds only comments.
    private func read(_ path: String, for item: Value) -> Value? {
        guard weight <= YAMLTree.Limits.policy.weight else { return nil }
        let node: Node
        do {
            let bytes = try context.inputs.read(path)
            // Most likely its writer failed, and its routes would be lost in silence.
            guard !bytes.isEmpty else {
                fail(item, "\(path) is empty", fix: "remove it, or keep it with a comment in it")
                return nil
            }
            context.includedDigest = (context.includedDigest + bytes).sha256
            node = try YAMLTree.read(bytes, file: path, errors: &context.errors)
        } catch let errors as PolicyError {
            context.errors = errors
            isComplete = false
            return nil
        } catch {
            fail(item, "\(error)", fix: "include only readable policy files")
            return nil
        }
        weight += node.weight
        guard weight <= YAMLTree.Limits.policy.weight else {
            fail(item, "the files hold more than \(YAMLTree.Limits.policy.weight) values", fix: "use fewer aliases")
            return nil
        }
        if case .null = node.content { return nil }
        let file = Value(node: node, name: "an included file", context: context)
        guard file.isMap else {
            fail(
                file, "this file has no keys", fix: "put its content under one of \(Self.keys.joined(separator: ", "))")
            return nil
        }
        return file
    }

    private func fail(_ value: Value, _ what: String, fix: String) {
        value.report(what, fix: fix)
        isComplete = false
    }
}
