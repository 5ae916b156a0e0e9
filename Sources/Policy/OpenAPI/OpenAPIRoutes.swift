import Primitives

/// One named route for each operation of an OpenAPI 3 or Swagger 2 description, in an order that leaves each reachable.
package struct OpenAPIRoutes {
    package struct Entry {
        package let name: String
        /// Nil for every method.
        package let method: String?
        package let path: String
        /// The names of the operations that no route can tell from this one.
        package fileprivate(set) var alsoServes: [String] = []
    }

    /// Of all its files together.
    package static let maximumSize: Int = 64 << 20

    package private(set) var entries: [Entry] = []
    /// What the operator should know of the result.
    package private(set) var notes: [String] = []

    /// Whether no request is left for a route below these.
    package private(set) var takesEverything: Bool = false

    /// `read` gives a file's text in UTF-8. `basePath` replaces that of the description's servers.
    package init(path: String, basePath: String? = nil, reading read: @escaping (String) throws -> Bytes) throws {
        let files = OpenAPIFiles(reading: read)
        var names = RouteNames()
        var drafts: [Draft] = []
        for operation in try OpenAPIOperation.all(in: path, files: files, basePath: basePath, notes: &notes) {
            let base = operation.basePath.pieces("/").filter { !$0.isEmpty }.map { "/" + $0 }.joined()
            let template = PathTemplate(operation.template, shapes: operation.shapes)
            for path in template.paths {
                do {
                    drafts.append(try Draft(operation, base: base, path: path, name: names.claim(for: operation)))
                } catch {
                    let why = (error as? Problem)?.text.cut(at: ";")?.before ?? "\(error)"
                    notes.append("\(operation.method) \(operation.template.clipped()) has no route: \(why)")
                }
            }
        }
        guard drafts.count < RouteTable.maximumRoutes else { throw OpenAPIOperation.tooMany(in: path) }
        try keepReachable(drafts.sorted(by: Draft.goesAhead))
        if !files.flaws.isEmpty { notes += files.flaws.description.pieces("\n") }
        if case let shared = entries.reduce(0, { $0 + $1.alsoServes.count }), shared > 0 {
            notes.append("operations that share another's route: \(shared). A comment on that route names them")
        }
    }

    private mutating func keepReachable(_ drafts: [Draft]) throws {
        let selectors = drafts.map { ($0.pattern, $0.method) } + [(try PathPattern("/**"), nil)]
        let table = RouteTable(
            selectors.enumerated().map { index, selector in
                Route(
                    name: "\(index)", position: Position(file: "", line: index, column: 1), path: selector.0,
                    methods: selector.1.map { $0 == "GET" ? ["GET", "HEAD"] : [$0] }, hosts: nil,
                    requirements: Route.Requirements(), forwarding: Route.Forwarding())
            })
        takesEverything = table.shadow(of: drafts.count) != nil
        var entryOfDraft: [Int] = []
        for (index, draft) in drafts.enumerated() {
            // A GET route also takes HEAD, which is no reason to keep it.
            if let earlier = table.shadow(of: index, for: draft.method.map { [$0] }) {
                entryOfDraft.append(entryOfDraft[earlier.position.line])
                entries[entryOfDraft[index]].alsoServes.append(draft.name)
            } else {
                entryOfDraft.append(entries.count)
                entries.append(Entry(name: draft.name, method: draft.method, path: draft.pattern.text))
            }
        }
    }
}

private struct Draft {
    let name: String
    let method: String?
    let pattern: PathPattern
    /// Sorts literal paths ahead of templated ones, then by segment with a literal ahead of `*`, and `*` ahead of `**`.
    private let order: Bytes

    init(_ operation: OpenAPIOperation, base: String, path: String, name: String) throws {
        let own = (path.hasPrefix("/") ? path.dropFirst() : path[...]).pieces("/")
        let written = base.pieces("/").dropFirst() + (own == [""] && !base.isEmpty ? [] : own)
        var segments: [String] = []
        for segment in written.map(Self.segment) where segment != "**" || segments.last != "**" {
            segments.append(segment)
        }
        self.name = name
        method = operation.method == OpenAPIOperation.anyMethod ? nil : operation.method
        pattern = try PathPattern("/" + segments.joined(separator: "/"))

        let ranks: [String: Bytes] = ["*": [0xfd], "**": [0xfe]]
        let isWidened = written.contains { $0.contains("*") && ranks[$0] == nil }
        var order: Bytes = [segments.contains { ranks[$0] != nil } ? 1 : 0]
        for segment in segments where !segment.isEmpty { order += (ranks[segment] ?? segment.lowercased().bytes) + [1] }
        // With `**`, a pattern would take the requests of a longer one that starts alike.
        order.append(segments.contains("**") ? 0xff : 0)
        // A GET route takes HEAD too. Of two that share a route, the plainer gives it its name.
        order += [method == nil ? 2 : method == "HEAD" ? 0 : 1, isWidened ? 1 : 0]
        self.order = order
    }

    static func goesAhead(_ left: Draft, of right: Draft) -> Bool { left.order.lexicographicallyPrecedes(right.order) }

    /// A pattern knows only whole segments, so `{id}.json` becomes `*` as well.
    private static func segment(_ text: String) -> String {
        if text.contains("**") { return "**" }
        if text.hasPrefix(":") || text.contains("{") || text.contains("*") { return "*" }
        return text.utf8.map { byte in
            byte > 0x20 && byte < 0x7f ? [byte].text : "%" + [byte].hex.uppercased()
        }.joined()
    }
}

/// Gives each operation a name of its own that is safe in a log and a metric.
private struct RouteNames {
    private var taken: Set<String> = []
    private var repeats: [String: Int] = [:]

    mutating func claim(for operation: OpenAPIOperation) -> String {
        var stem = Self.safe(operation.id ?? "")
        if stem.isEmpty { stem = Self.safe(operation.method.lowercased() + " " + operation.template) }
        var name = stem
        while !taken.insert(name).inserted {
            repeats[stem, default: 1] += 1
            name = "\(stem.prefix(58))-\(repeats[stem, default: 1])"
        }
        return name
    }

    private static func safe(_ text: String) -> String {
        let words = text.bytes.split { !$0.isLetter && !$0.isDigit && !"._-".utf8.contains($0) }
        return String(words.map(\.text).joined(separator: "-").prefix(64))
    }
}
