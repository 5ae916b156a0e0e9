import Primitives

/// A node being read. A reader that finds a mistake reports it and gives nil, so that all mistakes are found at once.
struct Value {
    let node: Node
    /// The key that it stands under, for messages.
    let name: String
    let context: LoadContext
    /// As in `PolicyVocabulary`.
    var keyPath: String = ""

    var isMap: Bool { if case .map = node.content { true } else { false } }

    func report(_ what: String, fix: String) { context.errors.add("\(what); \(fix)", at: node.position) }

    /// The scalar, with `${NAME}` and `${file:PATH}` filled in.
    var text: String? {
        guard case .scalar(let raw) = node.content else {
            if case .null = node.content {
                report("`\(name)` has no value", fix: "give it one, or take the key out")
            } else {
                report("`\(name)` takes one value, not a \(isMap ? "map" : "list")", fix: "write `\(name): VALUE`")
            }
            return nil
        }
        return interpolated(raw)?.trimmed
    }

    /// Reads the scalar. `expected` completes the sentence "write …". A secret's text stays out of the message.
    func parse<Result>(_ expected: String, isSecret: Bool = false, _ read: (String) throws -> Result?) -> Result? {
        guard let text else { return nil }
        do {
            if let result = try read(text) { return result }
            let isCurly = text.contains { "“”‘’".contains($0) }
            report(
                "`\(name)` cannot be \(isSecret ? "this" : quoted(text))",
                fix: isCurly ? "replace the curly quotes with straight ones" : "write \(expected)")
        } catch  where holdsFileText && !expected.isEmpty {
            report("`\(name)` cannot be \(quoted(text))", fix: "write \(expected)")
        } catch { context.errors.add((error as? Problem)?.text ?? "\(error)", at: node.position) }
        return nil
    }

    /// The scalar's text for a message. What came from a variable or a file, or looks like a key, is not repeated.
    func quoted(_ text: String) -> String {
        if case .scalar(let raw) = node.content, raw.contains("${") {
            return raw.looksLikeSecret ? "this, which looks like a key" : "the value of `\(raw.clipped(to: 80))`"
        }
        return text.looksLikeSecret ? "this, which looks like a key" : "`\(text.clipped(to: 80))`"
    }

    /// The items of a list; anything else counts as a list of one. An empty list is a mistake unless allowed.
    func items(allowingNone: Bool = false) -> [Value] {
        guard case .list(let nodes) = node.content else { return [self] }
        if nodes.isEmpty, !allowingNone {
            report("`\(name)` is an empty list", fix: "add an item, or take the key out")
        }
        return nodes.map { Value(node: $0, name: name, context: context, keyPath: keyPath) }
    }

    /// The entries of a map whose keys the operator chooses.
    var entries: [(key: Value, value: Value)] {
        guard case .map(let entries) = node.content else {
            report(
                "`\(name)` takes keys with values",
                fix: "indent `key: value` lines under it, with a space after each colon")
            return []
        }
        return entries.map {
            (
                Value(node: Node(content: .scalar($0.key), position: $0.position), name: name, context: context),
                Value(
                    node: $0.value, name: $0.key.looksLikeSecret ? $0.key.redacted : $0.key.clipped(), context: context,
                    keyPath: keyPath(under: "*"))
            )
        }
    }

    fileprivate func keyPath(under key: String) -> String {
        context.vocabulary == nil ? "" : keyPath.isEmpty ? key : keyPath + "." + key
    }

    /// Reads a map with fixed keys. Any key that `read` did not ask for is reported.
    func section<Result>(_ read: (Section) -> Result?) -> Result? {
        let section = Section(self)
        guard isMap else { return nil }
        defer { section.reportUnknownKeys() }
        return read(section)
    }
}

/// A map with fixed keys.
final class Section {
    let whole: Value
    private let entries: [(key: Value, value: Value)]
    private var asked: [String] = []

    fileprivate init(_ whole: Value) {
        self.whole = whole
        entries = whole.entries
    }

    subscript(key: String) -> Value? {
        if !asked.contains(key) { asked.append(key) }
        let keyPath = whole.keyPath(under: key)
        whole.context.vocabulary?.keyPaths.insert(keyPath)
        var value = entries.first { $0.value.name == key }?.value
        value?.keyPath = keyPath
        return value
    }

    func require(_ key: String, example: String) -> Value? {
        // A near miss is reported as a mistyped key, which says more.
        if self[key] == nil, key.nearest(in: entries.map(\.value.name).filter { !asked.contains($0) }) == nil {
            whole.report("`\(whole.name)` lacks `\(key)`", fix: "add `\(key): \(example)`")
        } else if self[key] == nil {
            missing.append((key, example))
        }
        return self[key]
    }

    private var missing: [(key: String, example: String)] = []

    /// Overwrites a default when the key is present and sound.
    func read<Result>(_ key: String, into target: inout Result, _ read: (Value) -> Result?) {
        if let value = self[key].flatMap(read) { target = value }
    }

    fileprivate func reportUnknownKeys() {
        let unknown = entries.filter { !asked.contains($0.value.name) }
        for (key, value) in unknown {
            let fix =
                value.name.contains("\u{a0}")
                ? "replace the no-break spaces with plain ones"
                : value.name.nearest(in: asked).map { "did you mean `\($0)`?" }
                    ?? "use one of \(asked.joined(separator: ", "))"
            key.report("unknown key `\(value.name)` in `\(whole.name)`", fix: fix)
        }
        for (key, example) in missing where unknown.isEmpty {
            whole.report("`\(whole.name)` lacks `\(key)`", fix: "add `\(key): \(example)`")
        }
    }
}
