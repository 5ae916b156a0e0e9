import HTTP
import Primitives

/// The GraphQL requests in an HTTP body.
struct RequestBody {
    /// One for each entry of a batch, and otherwise one.
    private(set) var entries: [Parameters] = [Parameters()]
    private(set) var isBatch: Bool = false
    /// The fields of an upload beside `operations`, which a server may apply to any entry.
    private(set) var shared: Parameters = Parameters()

    init(_ body: Bytes, head: RequestHead) throws(Unreadable) {
        guard body.count == head.contentLength ?? body.count else { throw Unreadable("the body is not at hand") }
        guard !body.isEmpty else { return }
        guard !head.headers.hasContentEncoding else { throw Unreadable("the body has a content encoding") }
        let types = head.headers.values(spelledLike: "content-type")
        guard types.count == 1 else { throw Unreadable("the body does not have exactly one Content-Type") }
        // Some servers read a body with no type as a form.
        guard !head.headers.connectionNames("content-type")
        else { throw Unreadable("the Connection header names Content-Type") }
        let type = try HeaderValue(types[0], allowing: ["charset", "boundary"])
        try type.requireUTF8()
        switch (type.kind, type.parameters["boundary"]) {
        case ("application/json", nil), ("application/graphql+json", nil):
            let json = try JSON(request: body, outlining: "variables")
            entries = try Self.entries(in: json)
            isBatch = json.array != nil
        case ("application/graphql", nil):
            entries = [try Parameters([JSON.Member("query", .string(body.slice.requestText()))])]
        case ("application/x-www-form-urlencoded", nil):
            guard body.count <= Limits.text else { throw Unreadable("the form is too large") }
            entries = [try Parameters(form: body.slice)]
        case ("multipart/form-data", let boundary?):
            try read(Part.all(in: body, boundary: boundary))
        default:
            throw Unreadable("the Content-Type is not one of GraphQL's")
        }
    }

    private static func entries(in json: JSON) throws(Unreadable) -> [Parameters] {
        let items = json.array ?? [json]
        guard (1...Limits.items).contains(items.count) else { throw Unreadable("the batch is empty or too long") }
        var entries: [Parameters] = []
        for item in items {
            guard let members = item.members else { throw Unreadable("the request is not a JSON object") }
            entries.append(try Parameters(members))
        }
        return entries
    }

    private mutating func read(_ parts: [Part]) throws(Unreadable) {
        var fields: [JSON.Member] = []
        var seen: Set<String> = []
        for part in parts {
            if part.name == "operations" || part.name == "map" {
                guard seen.insert(part.name).inserted else { throw Unreadable("a parameter is repeated") }
                let json = try JSON(request: part.text(), outlining: part.name == "map" ? nil : "variables")
                if part.name == "map" { try Self.check(map: json) } else { entries = try Self.entries(in: json) }
            } else {
                fields.append(JSON.Member(part.name, Parameters.reads(part.name) ? .string(try part.text()) : .null))
            }
        }
        shared = try Parameters(fields)
    }

    /// The map says where in `operations` each file goes. One that went anywhere else could become the document.
    private static func check(map: JSON) throws(Unreadable) {
        func leadsToVariable(_ path: JSON) -> Bool {
            var steps = (path.string ?? "").slice.split(separator: UInt8(ascii: "."), omittingEmptySubsequences: false)[
                ...]
            if steps.first?.decimal != nil { steps = steps.dropFirst() }
            return steps.count > 1 && steps.first?.text == "variables"
                && !steps.contains { $0.text == "__proto__" || $0.text == "prototype" }
        }
        guard map.members?.allSatisfy({ $0.value.array?.allSatisfy(leadsToVariable) == true }) == true else {
            throw Unreadable("the upload's map puts a file elsewhere than in a variable")
        }
    }
}
