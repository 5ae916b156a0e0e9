import Primitives

/// A path as generators write it. OpenAPI knows only `{name}`, and frameworks let their own notations through.
struct PathTemplate {
    /// More optional parts than this are taken as given.
    private static let maximumOptional: Int = 4

    /// The paths that it stands for, the fullest first. A segment has `*` for a parameter, or `**` for one with slashes.
    private(set) var paths: [String] = [""]
    private let shapes: [String: String]
    private var optionalParts: Int = 0

    /// `shapes` has what some parameters stand for, by what the description says of them elsewhere.
    init(_ template: String, shapes: [String: String]) {
        self.shapes = shapes
        // AWS's route for all that no other takes.
        var rest = ["/$default", "$default"].contains(template) ? "/**".slice : template.slice.prefix(4096)
        // Some descriptions tell operations apart by a query or a fragment, which takes no part in routing.
        while let byte = rest.first, !byte.is("?"), !byte.is("#") {
            let startsSegment = paths[0].isEmpty || paths[0].hasSuffix("/")
            if byte.is("{") {
                add(braced: Self.group(&rest, closedBy: "}"))
            } else if byte.is("<") {
                add(Self.group(&rest, closedBy: ">").hasPrefix("path:") ? "**" : "*")
            } else if rest.starts(withText: "(/") || rest.starts(withText: "(.") {
                add(optional: Self.group(&rest, closedBy: ")"))
            } else if startsSegment, byte.is(":") || byte.is("*") {
                addUnbraced(&rest)
            } else {
                let literal = rest.prefix(1) + rest.dropFirst().prefix { !"{<(/?#".utf8.contains($0) && !byte.is("/") }
                add(literal.text)
                rest = rest.dropFirst(literal.count)
            }
        }
    }

    /// What a parameter's `pattern` stands for, if it spells out segments as `projects/[^/]+` does.
    static func shape(ofPattern pattern: String) -> String? {
        let segments = pattern.clipped(to: 1024).replacing("[^/]+", with: "*").replacing(".+", with: "**")
            .replacing(".*", with: "**").filter { $0 != "^" && $0 != "$" }.pieces("/")
        let isPlain = segments.allSatisfy { ["*", "**"].contains($0) || !$0.isEmpty && $0.utf8.allSatisfy(\.isInName) }
        return isPlain && segments.count > 1 ? segments.joined(separator: "/") : nil
    }

    /// Takes the text between an opening mark and its partner.
    private static func group(_ rest: inout ByteSlice, closedBy closing: Unicode.Scalar) -> String {
        let opening = rest.removeFirst()
        var depth = 1
        let inner = rest.prefix { byte in
            depth += byte == opening ? 1 : byte.is(closing) ? -1 : 0
            return depth > 0
        }
        rest = rest.dropFirst(inner.count + 1)
        return inner.text
    }

    private static func spansSegments(regex: String) -> Bool {
        let text = regex.replacing("\\.", with: "").replacing("^/", with: "").replacing("^\\/", with: "")
        return ["/", ".*", ".+"].contains { text.contains($0) }
    }

    private mutating func add(_ text: String) { paths = paths.map { $0 + text } }

    /// Takes the slash before it along when it is left out.
    private mutating func add(_ text: String, isOptional: Bool) {
        let without = paths.map { $0.hasSuffix("/") ? String($0.dropLast()) : $0 }
        add(text)
        guard isOptional, optionalParts < Self.maximumOptional else { return }
        optionalParts += 1
        paths += without
    }

    /// Rails's `(/:id)` and Express's `{/:id}`. A route takes its path with any suffix, so `(.:format)` adds nothing.
    private mutating func add(optional text: String) {
        guard text.hasPrefix("/") else { return }
        // RFC 6570 has a bare name there.
        let name = text.dropFirst().prefix { $0 != "*" }
        let isName = !name.isEmpty && name.utf8.allSatisfy(\.isInName)
        let segments = text.pieces("/").dropFirst().map {
            $0.contains("*") ? "**" : isName || $0.contains(":") ? "*" : $0
        }
        add("/" + segments.joined(separator: "/"), isOptional: segments != ["**"])
    }

    private mutating func add(braced text: String) {
        if text.hasPrefix("/") || text.hasPrefix(".") { return add(optional: text) }
        // RFC 6570's query, and its matrix parameters.
        if text.hasPrefix("?") || text.hasPrefix("&") || text.hasPrefix("#") || text.hasPrefix(";") { return }
        let name = text.prefix { $0 != ":" && $0 != "=" }.trimmed
        let (mark, detail) = (
            text.first { $0 == ":" || $0 == "=" }, text.drop { $0 != ":" && $0 != "=" }.dropFirst().trimmed
        )
        // Google's `{name=shelves/*}`. Without a star or a slash it is ASP.NET's default value.
        if mark == "=", detail.contains("*") || detail.contains("/") { return add(detail) }
        let spans =
            name.contains("*") || name.contains("+") || name.hasSuffix("...")
            || mark == ":" && (detail == "path" || Self.spansSegments(regex: detail))
        let isOptional = mark == "=" || name.hasSuffix("?") || detail.hasSuffix("?") && detail.first?.isLetter == true
        add(spans ? "**" : shapes[name] ?? "*", isOptional: isOptional && !spans)
    }

    /// `:id`, `:id?`, `:path+`, `:path(.*)`, `*path`, and a last `*`.
    private mutating func addUnbraced(_ rest: inout ByteSlice) {
        let isStar = rest.removeFirst().is("*")
        let name = rest.prefix(while: \.isInName)
        rest = rest.dropFirst(name.count)
        var spans = isStar && (!name.isEmpty || rest.isEmpty)
        if rest.first?.is("(") == true, !rest.starts(withText: "(/"), !rest.starts(withText: "(.:") {
            let regex = Self.group(&rest, closedBy: ")")
            spans = spans || regex == "*" || Self.spansSegments(regex: regex)
        }
        let mark = rest.first.map("*+?".utf8.contains) == true ? rest.popFirst() : nil
        let isOptional = mark?.is("?") == true
        // What follows `?` within the segment is a query.
        if isOptional, rest.first?.is("/") == false { rest = rest.suffix(0) }
        add(spans || mark != nil && !isOptional ? "**" : "*", isOptional: isOptional && !spans)
    }
}

extension UInt8 {
    fileprivate var isInName: Bool { isLetter || isDigit || self.is("_") || self.is("-") }
}
