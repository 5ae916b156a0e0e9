import GraphQL
import HTTP
import Primitives
import Testing

struct GraphQLTests {
    private static let pay = "mutation { pay }"
    private static let paid = GraphQLReading.rootFields(["mutation.pay": 1])
    private static let form = "application/x-www-form-urlencoded"

    private func read(
        _ body: String = "", type: String = "application/json", url: String = "", headers: [(String, String)] = []
    ) -> GraphQLReading {
        let head = RequestHead(
            method: body.isEmpty ? "GET" : "POST", target: "/graphql?\(url)".slice,
            headers: Headers([("Content-Type", type)] + headers))
        let persisted = try? PersistedDocuments(json: JSON.of(["7": Self.pay, "safe": "{ a }"]).serialized)
        return GraphQLRequest.read(head, body: body.bytes, persisted: persisted)
    }

    private func read(document: String) -> GraphQLReading { read(document, type: "application/graphql") }

    private func upload(_ parts: [(head: String, content: String)], end: String = "--b--\r\n") -> GraphQLReading {
        let body = parts.map { "--b\r\nContent-Disposition: form-data; \($0.head)\r\n\r\n\($0.content)\r\n" }
        return read(body.joined() + end, type: "multipart/form-data; boundary=\"b\"")
    }

    private func expect(_ reading: GraphQLReading, unreadable words: String, at line: SourceLocation = #_sourceLocation)
    {
        guard case .unreadable(let reason) = reading, reason.contains(words) else {
            Issue.record("\(reading) does not say \"\(words)\"", sourceLocation: line)
            return
        }
    }

    @Test(arguments: [
        ("mutation Safe { safe: pay }", ["mutation.pay": 1]),
        ("mutation { x: pay y: pay pay pay }", ["mutation.pay": 3]),
        ("query A { a { pay } } mutation B { pay }", ["query.a": 1, "mutation.pay": 1]),
        ("mutation { ...F ...F } fragment F on Mutation { ... { ... on M @d { pay ...F } } }", ["mutation.pay": 1]),
        ("{ a { ...F } } fragment F on A { pay }", ["query.a": 1]),
        ("\u{feff}subscription,S,{,# } é\r\n,paid @skip(if: true),}", ["subscription.paid": 1]),
        (
            #"query ($a: [I!]! = [-1.5e3] @d) { a(b: "} \" \u{1F600} #", c: {d: [$a, null]}) b }"#,
            ["query.a": 1, "query.b": 1]
        ),
        ("{ a(b: \"\"\" \" } \\ \n pay \"\"\", c: \"\") on }", ["query.a": 1, "query.on": 1]),
    ])
    func rootFieldsAreCountedAsAServerRunsThem(document: String, fields: [String: Int]) {
        #expect(read(document: document) == .rootFields(fields))
    }

    @Test(arguments: [
        ("mutation { pay", "not a valid"), ("{ }", "not a valid"), ("type A { a: B }", "not a valid"),
        ("{ a(b: 1pay) }", "not a valid"), ("{ a(b: \"\n\") }", "not a valid"), ("{ a\0 }", "not a valid"),
        (#"{ a(b: "\x") }"#, "not a valid"), ("Mutation { pay }", "not a valid"), ("{ é }", "not a valid"),
        ("{ a #\r pay\n }", "comment"), ("{ a #\u{2028} pay\n }", "comment"),
        (#"{ a(b: """ \""" """) }"#, "block string"), ("fragment F on A { a }", "no operation"),
        ("{ ...F }", "does not define"), ("{ ...F } fragment F on A { a } fragment F on A { b }", "twice"),
    ])
    func aDocumentThatServersReadDifferentlyIsUnreadable(document: String, words: String) {
        expect(read(document: document), unreadable: words)
    }

    @Test func sizeDepthAndWorkAreBounded() {
        func many(_ text: String, _ count: Int) -> String { String(repeating: text, count: count) }
        #expect(read(document: many("{a", 64) + many("}", 64)) == .rootFields(["query.a": 1]))
        for opening in [
            many("{a", 65), "{a(b:" + many("[", 9999), "{a(b:" + many("{c:", 9999), "query($a:" + many("[", 9999),
        ] {
            expect(read(document: opening), unreadable: "too deeply")
        }
        expect(read(document: "{a}" + many(" ", 1 << 20)), unreadable: "too large")
        expect(read(document: "{" + many("a ", 50_000) + "}"), unreadable: "too much work")
        expect(
            read(document: many("{...F}", 300) + "fragment F on Q{" + many("a ", 300) + "}"),
            unreadable: "too much work")
        expect(read("[" + many(#"{"id":7},"#, 256) + #"{"id":7}]"#), unreadable: "too long")
        expect(read(url: many("a&", 300) + "id=7"), unreadable: "too many")
        expect(upload(Array(repeating: ("name=a", ""), count: 257)), unreadable: "too many")
        let chain = (0..<4000).map { "fragment F\($0) on M { ...F\($0 + 1) }" }.joined()
        #expect(read(document: "mutation { ...F0 } \(chain) fragment F4000 on M { pay }") == Self.paid)
    }

    @Test func everyPlaceForADocumentCounts() {
        #expect(read(url: "query=mutation+%7Bpay%7D&operationName=&key=a;b&variables=%7B%7D") == Self.paid)
        #expect(read("query=mutation{pay}", type: Self.form) == Self.paid)
        #expect(
            read(#"{"query": "mutation{pay}", "variables": null}"#, type: "Application/JSON; charset=\"UTF-8\"")
                == Self.paid)
        #expect(
            read(#"{"query": "{a}"}"#, url: "query=mutation{pay}") == .rootFields(["query.a": 1, "mutation.pay": 1]))
        #expect(read(#"[{"query": "mutation{pay}"}, {"id": 7}]"#) == .rootFields(["mutation.pay": 2], operations: 2))
        #expect(read(#"{"id": "7", "variables": [{}, {}, {}]}"#) == .rootFields(["mutation.pay": 3], operations: 3))
        #expect(upload([("name=query", Self.pay), ("name=f; filename=\"é.png\"", "")]) == Self.paid)
        let operations = "name=\"operations\"\r\nContent-Type: application/json\r\nContent-Length: 11"
        #expect(
            upload([(operations, #"[{"id": 7}]"#), ("name=map", #"{"0": ["0.variables.f"]}"#), ("name=0", "\r\n")])
                == Self.paid)
    }

    @Test func persistedIDsAreKnownInEachSpelling() {
        for name in ["id", "documentId", "doc_id", "queryId", "operationId"] {
            #expect(read(url: "\(name)=7") == Self.paid)
            #expect(read(#"{"extensions": {"\#(name)": "sha256:7"}}"#) == Self.paid)
            expect(read(#"{"query": "{a}", "\#(name)": "8"}"#), unreadable: "unknown")
        }
        func automatic(_ hash: String, _ document: String?) -> GraphQLReading {
            let extensions = JSON.of([
                "persistedQuery": JSON.of(["version": 1, "sha256Hash": hash]), "clientLibrary": "a",
            ])
            return read(JSON.of(["query": document, "extensions": extensions]).serialized)
        }
        #expect(automatic("7", nil) == Self.paid)
        #expect(automatic(Self.pay.sha256.hex, Self.pay) == Self.paid)
        expect(automatic(Self.pay.sha256.hex, nil), unreadable: "unknown")
        expect(automatic("safe", Self.pay), unreadable: "another document")
    }

    @Test func aRequestThatServersReadDifferentlyIsUnreadable() {
        let good = #"{"query": "{a}"}"#
        for name in [
            "Query", "query%5B%5D", "+query", "query%00x", "doc.id", "extensions[id]", "_json[][query]", "%C5%BF",
        ] {
            expect(read(good, url: "\(name)=x"), unreadable: "name of a parameter")
        }
        expect(read(#"{"query": "{a}", "QUERY": "{b}"}"#), unreadable: "name of a parameter")
        expect(read(#"{"query":"{b}","x":"&query={a}&"}"#, type: Self.form), unreadable: "name of a parameter")
        expect(read(#"{"query": "{a}", "query": "{b}"}"#), unreadable: "repeats a name")
        expect(read(#"{"query": ["{a}"]}"#), unreadable: "wrong type")
        expect(read(#"{"extensions": {"persistedQuery": {"md5Hash": "a"}}}"#), unreadable: "sha256Hash")
        expect(read(url: "query={a}&query={b}"), unreadable: "repeated")
        expect(read(url: "query={a}&x=1;query={b}"), unreadable: "semicolon")
        expect(read(url: "query={a(b:%22%u0022%22)}"), unreadable: "percent-encoded")
        expect(read(good, type: "text/plain"), unreadable: "not one of")
        expect(read(good, type: "application/json; charset=utf-7"), unreadable: "character set")
        expect(read(good, headers: [("Content_Type", Self.form)]), unreadable: "exactly one")
        expect(read(good, headers: [("Content-Encoding", "gzip")]), unreadable: "content encoding")
        expect(read(url: "query={a}", headers: [("Upgrade", "WebSocket")]), unreadable: "WebSocket")
        expect(read(url: "query={a}", headers: [("Sec-WebSocket-Version", "13")]), unreadable: "WebSocket")
        expect(read(good, headers: [("Connection", "close, Content-Type")]), unreadable: "Connection")
        expect(read(), unreadable: "no document")
        expect(read("[\(good), {}]"), unreadable: "no document")
    }

    @Test func anUploadThatServersReadDifferentlyIsUnreadable() {
        let good = ("name=operations", #"{"query": "{a}"}"#)
        for path in ["query", "0.query", "variables", "variables.__proto__.query"] {
            expect(upload([good, ("name=map", #"{"0": ["\#(path)"]}"#)]), unreadable: "map")
        }
        expect(upload([good, good]), unreadable: "repeated")
        expect(upload([good, ("name=a; name=query", "")]), unreadable: "Content-Disposition")
        expect(upload([good, ("name=a; filename=\"; name=query\"", "")]), unreadable: "Content-Disposition")
        expect(upload([good, ("name=a; name*=utf-8''query", "")]), unreadable: "Content-Disposition")
        expect(upload([(good.0 + "\r\nContent-Type: text/plain; charset=utf-16", good.1)]), unreadable: "character set")
        expect(upload([(good.0 + "\r\nContent-Transfer-Encoding: quoted-printable", good.1)]), unreadable: "split")
        expect(upload([good, ("name=a", "x\n--b\nmore")]), unreadable: "split")
        expect(upload([good], end: "--b--\r\nmore"), unreadable: "split")
        expect(upload([good], end: ""), unreadable: "split")
    }

    @Test func whatClientsWriteByThemselvesIsRead() {
        let hash = Self.pay.sha256.hex
        func retry(_ id: String, _ more: String, _ document: String = Self.pay) -> GraphQLReading {
            read(#"{"query": "\#(document)", "extensions": {"persistedQuery": {"sha256Hash": "\#(id)", \#(more)}}}"#)
        }
        #expect(retry(hash, #""version": 1, "miss": true"#) == Self.paid)
        #expect(retry("7", #""miss": true"#, "mutation Pay { pay { __typename } }") == Self.paid)
        for other in [#""md5Hash": "7""#, #""id": 7"#, #""SHA256Hash": true"#] {
            expect(retry(hash, other), unreadable: "sha256Hash")
        }
    }

    @Test func variablesAreCheckedThoughNotKept() {
        let wide = (0..<40).map { #""n\#($0)": {"n\#($0)": 1}"# }.joined(separator: ",")
        for value in ["{\(wide)}", #"[{"a": 1e999}, {"a": "é\n", "query": "{other}"}]"#] {
            #expect(read(#"{"variables": {"a": \#(value), "b": 1}, "id": 7}"#) == Self.paid)
        }
        #expect(read(#"{"id": 7, "variables": [[1, 2, 3], []]}"#) == .rootFields(["mutation.pay": 2], operations: 2))
        let deep = String(repeating: "[", count: 70) + String(repeating: "]", count: 70)
        for value in [
            #"{"a": 1, "\u0061": 2}"#, #"{"a": {"b": 1}, "a": 2}"#, #"{\#(wide), "n7": 1}"#, #""\x""#, "\"\t\"", "01",
            "[1,]", "nul", "1 /* } */", deep,
        ] {
            expect(read(#"{"id": 7, "variables": {"v": \#(value)}}"#), unreadable: "invalid")
        }
    }

    @Test func whatAUserTypesChangesNothing() {
        let deep = String(repeating: "[", count: 50) + String(repeating: "]", count: 50)
        for value in [#""cut \ud83d""#, #""\ude00 cut""#, deep] {
            #expect(read(#"{"id": 7, "variables": {"a": \#(value)}}"#) == Self.paid)
        }
        expect(read(#"{"query": "{a(b: \"\ud83d\u0022)}"}"#), unreadable: "invalid")
        #expect(read(url: "id=7&variables=%7B%22a%22:%22road;%20map%22%7D") == Self.paid)
    }

    @Test(arguments: [
        "Scan; page 1.pdf", #"5\" disk.png"#, #"5" disk.png"#, "5%22 disk.png", #"C:\fakepath\a.png"#,
        "username=bob.png",
        "a\tb.png", "boundary=1.png", "query", "a.png\"; filename*=utf-8''a.png; size=\"1", "my name*.txt",
        String(repeating: "%E6%97%A5", count: 255),
        "a.mht\"\r\nContent-Type: multipart/related\r\nContent-Transfer-Encoding: binary",
    ])
    func whatAUserAttachesChangesNothing(name: String) {
        let head = "name=\"0\"; filename=\"" + name + (name.hasSuffix("binary") ? "" : "\"")
        #expect(upload([("name=operations", #"{"id": 7}"#), (head, "file")]) == Self.paid)
    }

    @Test(arguments: [
        #"a"; name="operations"#, "a; NAME = Query", #"a\"; na\me=\"map"#, "a; name*0=que; name*1=ry", "a name=%71uery",
        "a; filename=query", "a; name==?utf-8?q?query?=",
    ])
    func aFileCannotPassForAParameter(name: String) {
        let parts = [("name=operations", #"{"id": 7}"#), ("name=\"0\"; filename=\"\(name)\"", "file")]
        expect(upload(parts), unreadable: "Content-Disposition")
    }

    @Test(arguments: [
        ("\r\n--b--\r\n", true), ("\r\n--b\r\nContent-Disposition: form-data; name=1\r\n\r\nmore\r\n--b--", true),
        ("\r\n--b\r\nContent-Disposition: form-data; name=operations\r\n\r\n{}\r\n--b--", false),
        ("--b\r\nContent-Disposition: form-data; name=query\r\n\r\n{b}\r\n--b--", false),
        ("\r\n--b\r\nContent-Disposition: form-data; name=id\r\n\r\n8\r\n--b--", false),
        ("\r\n--b\nContent-Disposition: form-data; name=query\n\n{b}\r\n--b--", false), ("\r\n--b--\r\nmore", false),
        ("", false),
    ])
    func onlyFilesMayFollowTheStartOfALargeUpload(rest: String, passes: Bool) throws {
        let part = "--b\r\nContent-Disposition: form-data; name="
        let start = "\(part)operations\r\n\r\n{\"query\": \"\(Self.pay)\"}\r\n\(part)0\r\n\r\nfile".bytes
        let headers = Headers([("Content-Type", "multipart/form-data; boundary=b")])
        let head = RequestHead(method: "POST", target: "/".slice, headers: headers)
        let found = try #require(GraphQLRequest.read(head, startOfUpload: start, persisted: nil))
        #expect(found.reading == Self.paid)
        let body = start + rest.bytes
        for size in [1, 7, body.count] {
            var check = found.check
            let isAdmitted = stride(from: 0, to: body.count, by: size).allSatisfy {
                check.admits(body[$0...].prefix(size))
            }
            #expect((isAdmitted && check.isComplete) == passes)
        }
    }

    @Test(arguments: [
        #"{"format": "apollo-persisted-query-manifest", "operations": [{"id": "ID", "name": "A", "body": "PAY"}]}"#,
        #"{"version": 2, "operations": [{"signature": "ID", "document": "PAY", "metadata": {}}]}"#,
        #"{"operations": [{"name": "A", "alias": "ID", "body": "PAY"}]}"#, #"[{"id": "ID", "text": "PAY"}]"#,
        #"{"ID": "PAY"}"#, #"{"sha256:ID": "PAY"}"#, #"{"ID": {"name": "A", "source": "PAY", "type": "mutation"}}"#,
        #"{"PAY": "ID"}"#,
    ])
    func eachGeneratorsManifestIsRead(manifest: String) throws {
        let hash = "any".sha256.hex
        let persisted = try PersistedDocuments(
            json: manifest.replacing("ID", with: hash).replacing("PAY", with: Self.pay))
        for id in [hash, "sha256:" + hash, "shop~1.0~" + hash, "shop/" + hash] {
            let head = RequestHead(method: "GET", target: "/?documentId=\(id)".slice)
            #expect(GraphQLRequest.read(head, body: [], persisted: persisted) == Self.paid)
        }
        expect(read(url: "id=shop/7"), unreadable: "unknown")
    }

    @Test(arguments: [
        ("{\n  \"a1\": \"{a}\",\n  \"b2\": \"query B { b(c: \"d\") }\"\n}", "3:26: ", "put \\ before a quote"),
        ("{\r\n\"é\": \"{a}\",}", "2:12: ", "last comma"), ("{\"a\": \"{a}\"\r\"b\": 1}", "2:1: ", "add the comma"),
        ("{", "1:2: ", "cut short"), ("{'a': 1}", "1:2: ", "double quotes"), ("// a\n{}", "1:1: ", "comment"),
        ("{\"a\": \"{\na}\"}", "1:9: ", "line break"), ("{\n<<<<<<< HEAD", "2:1: ", "merge conflict"),
        ("{\"a\": \"{a}\",\n \"a\": \"{b}\"}", "2:2: ", "repeated"), (" 7", "1:2: ", "no list"),
        (#"{"x": 1}"#, "1:7: ", "\"x\" has no one text"),
        (#"{"x": {"body": "{a}", "query": "{b}"}}"#, "1:7: ", "no one"),
        (#"{"x": {"name": "A", "source": "{"}}"#, "1:31: ", "\"x\" cannot be read"),
        (#"{"v": 1, "operations": [{"body": "{a}"}]}"#, "1:25: ", "no id"),
        (#"[{"id": "x", "body": "{a}"}, {"id": "x", "body": "{b}"}]"#, "1:30: ", "twice"),
    ])
    func aMistakeInAManifestHasItsPlaceAndAFix(json: String, place: String, words: String) {
        let told = #expect(throws: FileMistake.self) { try PersistedDocuments(json: json) }?.description ?? ""
        #expect(told.hasPrefix(place) && told.contains(words), "\(told)")
    }
}
