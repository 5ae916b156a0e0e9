import Primitives

/// What one place in a request (its URL, a form or a JSON object) says about the document to run.
struct Parameters {
    private static let idNames: Set<String> = ["id", "documentId", "doc_id", "queryId", "operationId"]
    private static let names: Set<String> =
        idNames.union(["query", "operationName", "variables", "extensions", "persistedQuery"])
    /// The names above, and others that give some server a document, a batch or a character set, as `folded` has them.
    private static let reserved: Set<String> = Set(names.map(\.folded)).union([
        "operations", "map", "batchoperations", "json", "queries", "document", "sha256hash", "charset",
    ])

    private(set) var documents: [String] = []
    private(set) var ids: [String] = []
    /// The id that it gives as an automatic persisted query.
    private(set) var hash: String?
    /// Some servers run the operation once for each item when `variables` is a list.
    private(set) var runs: Int = 1

    init() {}

    init(_ members: [JSON.Member]) throws(Unreadable) { try add(members, isNested: false) }

    /// Reads a URL's query or the body of a form.
    init(form: ByteSlice) throws(Unreadable) {

        var members: [JSON.Member] = []
        for field in FormField.all(in: form, limit: Limits.items) {
            // Some servers also end a parameter at a semicolon.
            // Apple's URLs leave one that a user has typed as it is, but encode every `=`.
            let others = field.text.split(separator: UInt8(ascii: ";"), omittingEmptySubsequences: false).dropFirst()
                .filter { $0.contains(UInt8(ascii: "=")) }
            guard others.count < Limits.items, !others.contains(where: { Self.isReserved(FormField($0).name) })
            else { throw Unreadable("servers differ on a semicolon between parameters") }
            let name = field.name
            let value = Self.names.contains(name) ? try field.strictValue() : ""
            members.append(JSON.Member(name, .string(value)))
        }
        try self.init(members)
    }

    /// Whether the value of a parameter with this name is read.
    static func reads(_ name: String) -> Bool { names.contains(name) }

    /// Servers ignore case, trim names, and read `query[]` or `extensions.id` as part of a structure.
    static func isReserved(_ name: String) -> Bool {
        let stem = name.utf8.drop { "[].".utf8.contains($0) }.prefix { !"[].\0".utf8.contains($0) }
        let foldedStem = Bytes(stem).text.folded
        return reserved.contains(name.folded) || (reserved.contains(foldedStem) && foldedStem != "variables")
    }

    /// A member of `persistedQuery`. A flag, such as urql's `miss`, cannot be an id.
    private static func namesNoOtherDocument(_ member: JSON.Member) -> Bool {
        member.name == "version" || member.name == "sha256Hash" || member.value.bool != nil && !isReserved(member.name)
    }

    private mutating func add(_ members: [JSON.Member], isNested: Bool) throws(Unreadable) {
        guard members.count <= Limits.items else { throw Unreadable("the request has too many parameters") }
        var seen: Set<String> = []
        for member in members {
            // Other letters may fold to ASCII ones, and a quote or a brace lets a form pass for JSON.
            let isPlain = member.name.utf8.allSatisfy { (0x20..<0x7f).contains($0) && !"\"{%".utf8.contains($0) }
            guard isPlain, member.name.utf8.count <= 256,
                Self.names.contains(member.name) || !Self.isReserved(member.name)
            else { throw Unreadable("servers differ on the name of a parameter") }
            guard Self.names.contains(member.name) else { continue }
            guard seen.insert(member.name).inserted else { throw Unreadable("a parameter is repeated") }
            if member.value != .null, member.value != .string("") { try add(member, isNested: isNested) }
        }
    }

    private mutating func add(_ member: JSON.Member, isNested: Bool) throws(Unreadable) {
        let wrongType = Unreadable("a parameter has the wrong type")
        switch member.name {
        case "query":
            guard let text = member.value.string, !isNested else { throw wrongType }
            documents.append(text)
        case "variables":
            runs = max(runs, try member.value.unwrapped().array?.count ?? 1)
        case "extensions":
            let extensions = try member.value.unwrapped()
            // PHP writes an empty object as an empty list.
            if extensions == .null || extensions == .array([]) { return }
            guard let members = extensions.members, !isNested else { throw wrongType }
            try add(members, isNested: true)
        case "persistedQuery":
            guard isNested, let hash = member.value["sha256Hash"].string,
                member.value.members?.allSatisfy(Self.namesNoOtherDocument) == true
            else { throw Unreadable("a persisted query is not named by its sha256Hash alone") }
            ids.append(hash)
            self.hash = hash
        case let name where Self.idNames.contains(name):
            guard let id = member.value.persistedID else { throw wrongType }
            ids.append(id)
        default:
            break
        }
    }
}

extension JSON {
    init(request text: some ByteSource, outlining unread: String? = nil) throws(Unreadable) {
        guard text.slice.count <= Limits.text else { throw Unreadable("the request's JSON is too large") }
        guard let json = try? JSON(parsingTyped: text, maximumDepth: Limits.depth, outlining: unread) else {
            throw Unreadable("the request's JSON is invalid, repeats a name or nests too deeply")
        }
        self = json
    }

    /// A URL or a form carries JSON inside a string, and some servers take that in a JSON body too.
    fileprivate func unwrapped() throws(Unreadable) -> JSON {
        guard let string else { return self }
        return try JSON(request: string)
    }
}

extension String {
    /// Only the letters and digits, in lower case.
    fileprivate var folded: String { utf8.filter { $0.isLetter || $0.isDigit }.map(\.lowercased).text }
}

extension FormField {

    /// A stray `%` is refused, because some servers read `%u0022` as a quote.
    func strictValue() throws(Unreadable) -> String {
        let (sent, decoded) = (encodedValue ?? [], value ?? [])
        guard decoded.count == sent.count - 2 * sent.count(where: { $0.is("%") }),
            let text = String(validating: decoded, as: UTF8.self)
        else { throw Unreadable("a parameter is not percent-encoded UTF-8") }
        return text
    }
}
