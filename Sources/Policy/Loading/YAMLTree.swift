import Primitives

/// A YAML value. Scalars stay text, so `1.10` and `no` mean what their key says they mean.
struct Node {
    enum Content {
        case null
        case scalar(String)
        case list([Node])
        case map([(key: String, position: Position, value: Node)])
    }

    let content: Content
    let position: Position
    /// How many values this stands for once its aliases are written out.
    var weight: Int = 1
}

/// Builds the tree of one document, with limits that stop an alias bomb before it is expanded.
struct YAMLTree {
    struct Limits {
        static let policy: Limits = Limits(size: 4 << 20, depth: 32, weight: 400_000)

        let size: Int
        let depth: Int
        let weight: Int
    }

    private let events: YAMLEvents
    private let limits: Limits
    private var anchors: [String: Node] = [:]
    private var errors: PolicyError

    /// Repeated keys are added to `errors`; anything that stops the reading is thrown.
    static func read(_ bytes: Bytes, file: String, limits: Limits = .policy, errors: inout PolicyError)
        throws(PolicyError) -> Node
    {
        var tree = YAMLTree(events: YAMLEvents(bytes, file: file), limits: limits, errors: errors)
        let start = Position(file: file, line: 1, column: 1)
        do {
            guard bytes.count <= limits.size else {
                throw tree.fail("the file is larger than \(limits.size >> 20) MiB; name the policy file", at: start)
            }
            let node = try tree.document() ?? Node(content: .null, position: start)
            errors = tree.errors
            return node
        } catch let error as YAMLEvents.SyntaxError {
            throw tree.fail(explain(error, in: bytes), at: error.position)
        } catch { throw tree.errors }
    }

    private mutating func fail(_ text: String, at position: Position) -> PolicyError {
        errors.add(text, at: position)
        return errors
    }

    private mutating func document() throws -> Node? {
        var found: Node?
        while true {
            let (event, position, _) = try events.next()
            if case .streamEnd = event { return found }
            guard case .documentStart = event, let node = try node(depth: 0) else { continue }
            if case .null = node.content { continue }
            guard found == nil else {
                throw fail("a second document begins here; keep one in a file", at: position)
            }
            found = node
        }
    }

    /// Nil at the end of the enclosing list or map.
    private mutating func node(depth: Int) throws -> Node? {
        let (event, position, anchor) = try events.next()
        guard depth <= limits.depth else {
            throw fail("values nest deeper than \(limits.depth); flatten them", at: position)
        }
        let node: Node
        switch event {
        case .scalar(let text, let isPlain):
            let isNull = isPlain && ["", "~", "null"].contains(text.lowercased())
            node = Node(content: isNull ? .null : .scalar(text), position: position, weight: 1 + text.utf8.count / 64)
        case .alias(let name):
            guard let target = anchors[name] else {
                throw fail(
                    "no anchor is named `\(name.clipped())`; define it earlier, or put a value that starts with * in quotes",
                    at: position)
            }
            node = target
        case .listStart, .mapStart:
            var children = [Node]()
            var weight = 1
            while let child = try self.node(depth: depth + 1) {
                children.append(child)
                weight += child.weight
                guard weight <= limits.weight else {
                    throw fail("this expands to more than \(limits.weight) values; use fewer aliases", at: position)
                }
            }
            let content: Node.Content = if case .listStart = event { .list(children) } else { map(of: children) }
            node = Node(content: content, position: position, weight: weight)
        default: return nil
        }
        if let anchor { anchors[anchor] = node }
        return node
    }

    /// Pairs keys with values, and takes in what `<<` merges.
    private mutating func map(of children: [Node]) -> Node.Content {
        var entries = [(key: String, position: Position, value: Node)]()
        var merged = [Node]()
        var lines = [String: Int]()
        for index in stride(from: 0, to: children.count - 1, by: 2) {
            let key = children[index]
            let value = children[index + 1]
            guard case .scalar(let name) = key.content else {
                errors.add("a key must be a word; put it in quotes", at: key.position)
                continue
            }
            if name == "<<" {
                if case .list(let sources) = value.content { merged += sources } else { merged.append(value) }
            } else if let first = lines.updateValue(key.position.line, forKey: name) {
                errors.add("`\(name.clipped())` is repeated from line \(first); keep one", at: key.position)
            } else {
                entries.append((name, key.position, value))
            }
        }
        for source in merged {
            guard case .map(let others) = source.content else {
                errors.add("only a map can be merged; give `<<` the alias of a map", at: source.position)
                continue
            }
            entries += others.filter { lines.updateValue(0, forKey: $0.key) == nil }
        }
        return .map(entries)
    }

    private static func explain(_ error: YAMLEvents.SyntaxError, in bytes: Bytes) -> String {
        if error.context == "encoding" { return "the file is not UTF-8 text (\(error.problem)); save it as UTF-8" }
        let lines = bytes.filter { $0 != 0 }.split(separator: 10, omittingEmptySubsequences: false)
        let line = lines.dropFirst(error.position.line - 1).first ?? []
        if line.prefix(while: \.isBlank).contains(9) || error.problem.contains("tab") {
            return line.allSatisfy(\.isBlank)
                ? "this blank line holds a tab; take it out" : "a tab is used for indentation; indent with spaces"
        }
        // A line that is no key and no comment runs on into the next, and the parser stops only there.
        let nearby = lines.prefix(error.position.line).suffix(2).map(\.text)
        let fix =
            if nearby.contains(where: { $0.contains("\u{a0}") }) {
                "replace the no-break spaces with plain ones"
            } else if line.text.contains("```") {
                "take out the Markdown fence"
            } else if nearby.contains(where: { $0.trimmed.hasPrefix("//") }) {
                "take out the // comment"
            } else if line.text.contains("${") {
                "put ${NAME} in quotes inside [ ] or { }"
            } else if error.context.contains("alias") || error.context.contains("block scalar") {
                "put a value that starts with * or > in quotes"
            } else { "check the indentation, brackets and quotes here" }
        let format = error.position.file.lowercased().hasSuffix(".json") ? "JSON" : "YAML"
        return "this is not valid \(format) (\(error.problem)); \(fix)"
    }
}
