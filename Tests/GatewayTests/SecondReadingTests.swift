import TestSupport
import Testing

/// An API may read a path or a method otherwise than it was sent. That gets no request past a caller list, a rule or
/// a grant.
struct SecondReadingTests {
    @Test func aCallerMustBeListedByEveryReadingOfThePath() async throws {
        try await withPipeline {
            $0.top = "callers: {job: {api_key: {sha256: '\("key".sha256.hex)'}}, office: {addresses: [192.0.2.1]}}"
            $0.routes = "- {path: /admin, callers: [office]}\n- {path: /**, callers: [job]}"
        } test: { fixture async throws in
            for (path, expected) in [("/Other", "200"), ("/Admin", "path_ambiguous"), ("/admin/", "path_ambiguous")] {
                #expect(try await fixture.outcome(get(path, ("X-Api-Key", "key"))) == expected, "\(path)")
            }
        }
    }

    @Test func rulesHoldForEveryReadingOfThePath() async throws {
        try await withPipeline {
            $0.routes = """
                - {path: /graphql, proof: none, graphql: {rules: [{fields: [query.me], proof: signed}]}}
                - {path: /**, proof: none}
                """
        } test: { fixture async throws in
            for (document, expected) in [("{ news }", "200"), ("{ me }", "credentials_missing")] {
                #expect(try await fixture.outcome(Request(post: "/GraphQL", .of(["query": document]))) == expected)
            }
        }
    }

    @Test func aGrantCoversNoMethodOverride() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, grants: true}"
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            let reply = try await app.call(Request(post: "/attest/v1/grant", .of(["method": "POST", "target": "/a"])))
            let request = Request("POST", "/a").with("X-Attest-Grant", reply.json["grant"].string)
            let overridden = request.with("X-HTTP-Method-Override", "DELETE")
            #expect(try await fixture.why(overridden) == "request_mismatch method_override")
            #expect(try await fixture.outcome(request) == "200")
        }
    }
}
