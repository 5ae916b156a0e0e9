import GraphQL
import HTTP

extension FuzzTarget {
    /// The input is a line with the URL's query, a line with the content type, and then the body.
    static var graphQL: FuzzTarget {
        get throws {
            let persisted = try PersistedDocuments(json: #"{"known": "mutation { pay }"}"#)
            let document = #"""
                query A($a: [Int!] = [1, -2.5e3] @d) { x: a(b: {c: "\u00e9\"", d: """e"""}) { ...F } } # f
                mutation B { ...F ... on Mutation @skip(if: $a) { pay } } fragment F on Mutation { y: pay ...F }
                """#
            let hash = #"{"persistedQuery": {"version": 1, "sha256Hash": "known"}}"#
            let parts = [
                ("operations", #"{"query": "{a}"}"#), ("map", #"{"0": ["variables.f"]}"#),
                ("0\"; filename=\"a; name=b", "file"),
            ]
            let upload = parts.map { "--b\r\nContent-Disposition: form-data; name=\"\($0)\"\r\n\r\n\($1)\r\n" }
            let seeds = [
                "\napplication/graphql\n\(document)", "query=%7Ba+b%7D&variables=[{},{}]\n\n",
                "\napplication/json; charset=utf-8\n[{\"query\": \"{a}\"}, {\"extensions\": \(hash)}]",
                "a=1;b\napplication/x-www-form-urlencoded\ndoc_id=known",
                "\nmultipart/form-data; boundary=b\n\(upload.joined())--b--\r\n",
            ]
            func read(query: ByteSlice = .nothing, type: String, body: Bytes) -> GraphQLReading {
                let headers = Headers([("Content-Type", type)])
                let head = RequestHead(method: "POST", target: "/?".slice + query, headers: headers)
                return GraphQLRequest.read(head, body: body, persisted: persisted)
            }
            return FuzzTarget(name: "graphql", seeds: seeds.map(\.bytes)) { bytes in
                let lines = bytes.split(separator: 10, maxSplits: 2, omittingEmptySubsequences: false)
                guard lines.count == 3 else { return false }
                let reading = read(query: lines[0], type: lines[1].text, body: Bytes(lines[2]))
                let head = RequestHead(
                    method: "POST", target: "/".slice, headers: Headers([("Content-Type", lines[1].text)]))
                if lines[0].isEmpty, case .rootFields = reading,
                    var large = GraphQLRequest.read(
                        head, startOfUpload: Bytes(lines[2].prefix(200)), persisted: persisted),
                    case .rootFields = large.reading, lines[2].allSatisfy({ large.check.admits([$0]) }),
                    large.check.isComplete
                {
                    try require(large.reading == reading, "an upload reads otherwise from its start")
                }
                guard case .rootFields(let fields, _) = reading else { return false }
                try require(fields.values.allSatisfy { $0 > 0 }, "a field is listed that never runs")
                if lines[0].isEmpty, lines[1].text == "application/graphql" {
                    let json = JSON.of(["query": lines[2].text]).encoded
                    try require(read(type: "application/json", body: json) == reading, "it reads otherwise in JSON")
                }
                return true
            }
        }
    }
}
