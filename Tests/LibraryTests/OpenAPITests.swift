import TestSupport
import Testing

struct OpenAPITests {
    private func routes(_ text: String, basePath: String? = nil, others: [String: String] = [:]) throws -> OpenAPIRoutes
    {
        try OpenAPIRoutes(path: "api/main.yaml", basePath: basePath) { path in
            guard let found = path == "api/main.yaml" ? text : others[path] else { throw OperatorError("no \(path)") }
            return found.bytes
        }
    }

    /// Each result must also load as a policy.
    private func lines(_ routes: OpenAPIRoutes) throws -> [String] {
        let written = routes.entries.map { JSON.of(["name": $0.name, "methods": $0.method, "path": $0.path]) }
        _ = try load(smallestPolicy + "routes: " + written.json.serialized)
        return routes.entries.map {
            (["\($0.method ?? "ANY") \($0.path) \($0.name)"] + $0.alsoServes).joined(separator: " + ")
        }
    }

    @Test func literalPathsGoAheadOfTemplatedOnes() throws {
        let text = """
            openapi: 3.0.3
            servers: [{url: "https://api.example.com/v1/"}]
            x-logo: {url: a.png}
            paths:
              x-internal: {get: {}}
              /files/{path+}: {get: {operationId: files/get}}
              /{tenant}/me: {get: {operationId: tenant}}
              /pets/{id}:
                parameters: [{$ref: "https://example.com/never-followed.yaml"}]
                x-owner: pets
                get: {operationId: getPet, responses: {200: {$ref: "#/nowhere"}}}
                head: {}
                DELETE: {operationId: getPet}
              /pets/mine: {get: {operationId: "list my pets"}}
              /files/{name}: {get: {operationId: file}}
              /café au lait: {post: {}}
              /: {get: {}}
            """
        #expect(
            try lines(routes(text)) == [
                "GET /v1 get", "POST /v1/caf%C3%A9%20au%20lait post-caf-au-lait", "GET /v1/pets/mine list-my-pets",
                "GET /v1/files/* file", "GET /v1/files/** files-get", "HEAD /v1/pets/* head-pets-id",
                "GET /v1/pets/* getPet", "DELETE /v1/pets/* getPet-2", "GET /v1/*/me tenant",
            ])
    }

    @Test func operationsThatNoRouteCanTellApartShareOne() throws {
        let found = try routes(
            """
            openapi: 3.1.0
            paths:
              /jobs/{id}.json: {get: {operationId: json}}
              /jobs/{id}:cancel: {post: {operationId: cancel}}
              /jobs/{id}: {get: {operationId: job}}
              /jobs: {get: {operationId: jobs}}
              /Jobs/: {get: {operationId: slashed}}
              /jobs?beta=true: {get: {operationId: beta}}
              /a/../b: {get: {}}
            """)
        #expect(
            try lines(found) == ["GET /jobs jobs + slashed + beta", "GET /jobs/* job + json", "POST /jobs/* cancel"])
        #expect(found.notes.count == 2 && found.notes[0].hasPrefix("GET /a/../b has no route"), "\(found.notes)")
    }

    @Test(arguments: [
        ("servers: []", "/a"), ("servers: [{url: /}]", "/a"), ("servers: [{url: 'http://localhost:8080'}]", "/a"),
        ("servers: [{url: /api/v2}]", "/api/v2/a"), ("servers: [{url: ./v2}]", "/v2/a"),
        ("servers: [{url: v2}]", "/v2/a"),
        ("servers: [{url: //example.com/v2}]", "/v2/a"), ("servers: [{url: example.com/v2}]", "/v2/a"),
        ("servers: [{url: '{scheme}://{host}/{v}', variables: {v: {default: v3}}}]", "/v3/a"),
        ("servers: [{url: '{root}/v2', variables: {root: {default: 'https://example.com/api'}}}]", "/api/v2/a"),
        ("servers: [{url: 'https://example.com/{tenant}'}]", "/*/a"), ("servers: [{url: /v1}, {url: /v2}]", "/v1/a"),
    ])
    func theServersBasePathGoesFirst(servers: String, path: String) throws {
        let text = "openapi: 3.1.0\n\(servers)\npaths: {/a: {get: {}}}"
        let found = try routes(text)
        #expect(found.entries.map(\.path) == [path] && found.notes.count == (servers.contains("}, {") ? 1 : 0))
        #expect(try routes(text, basePath: "/").entries.map(\.path) == ["/a"])
    }

    @Test func aPathOrAnOperationMayHaveItsOwnServer() throws {
        let text = """
            openapi: 3.0.0
            servers: [{url: /root}]
            paths: {/a: {servers: [{url: /path}], get: {}, put: {servers: [{url: /own}]}}}
            """
        #expect(try lines(routes(text)) == ["PUT /own/a put-a", "GET /path/a get-a"])
    }

    @Test func swagger2AndJSONThatIsNoYAMLAreRead() throws {
        let deep = String(repeating: "[", count: 60) + String(repeating: "]", count: 60)
        let text =
            #"{"swagger": "2.0", "basePath": "\/v2", "x": ["\ud83d\ude00", \#(deep)], "paths": {"/a": {"get": {}}}}"#
        #expect(try lines(routes(text)) == ["GET /v2/a get-a"])
    }

    @Test func referencesAreFollowedWithinAndAcrossFiles() throws {
        let text = """
            openapi: 3.1.0
            paths:
              /a/{id}: {$ref: "#/components/pathItems/a", put: {operationId: beside}}
              /b: {$ref: "#/paths/~1a~1%7Bid%7D"}
              /c: {$ref: "paths/c.yaml"}
            components: {pathItems: {a: {get: {operationId: a}}}}
            """
        let others = [
            "api/paths/c.yaml": "post: {$ref: 'ops.json#/c'}", "api/paths/ops.json": #"{"c": {"operationId": "c"}}"#,
        ]
        #expect(
            try lines(routes(text, others: others)) == [
                "PUT /b beside-2", "GET /b a-2", "POST /c c", "PUT /a/* beside", "GET /a/* a",
            ])
    }

    @Test(arguments: [
        ("title: no", "api/main.yaml is no OpenAPI description"), ("", "is no OpenAPI description"),
        ("swaggerVersion: '1.2'", "api/main.yaml:1:17: version `1.2` cannot be read"),
        ("openapi: 3.1.0\nwebhooks: {a: {post: {}}}", "has no operation under `paths`"),
        ("{\"openapi\": \"3.0.0\",\n\"paths\": {", "api/main.yaml:3:1: "),
        ("openapi: 3.0.0\npaths: {/a: {$ref: '#/paths/~1a'}}", "a chain of $refs has no end"),
        ("openapi: 3.0.0\npaths: {/a: {$ref: '#/b'}}", "api/main.yaml:2:20: the $ref `#/b` leads to no object"),
        ("openapi: 3.0.0\npaths: {/a: {$ref: b.yaml}}", "the $ref `b.yaml`: no api/b.yaml"),
        ("openapi: 3.0.0\npaths: {/a: {$ref: 'https://example.com/a'}}", "is a URL, and nothing is fetched"),
    ])
    func whatCannotBeImportedIsRefusedByName(text: String, expected: String) {
        let error = #expect(throws: (any Error).self) { try routes(text) }
        #expect(error.map { "\($0)" }?.contains(expected) == true, "\(String(describing: error))")
    }

    @Test func aRepeatedPathIsNoted() throws {
        let found = try routes("openapi: 3.0.0\npaths:\n  /a: {get: {}}\n  /a: {put: {}}")
        #expect(
            found.entries.count == 1 && found.notes == ["api/main.yaml:4:3: `/a` is repeated from line 3; keep one"])
    }

    @Test(arguments: [
        ("/a/{proxy+}", "/a/**"), ("/a/{*path}", "/a/**"), ("/a/{**path}", "/a/**"), ("/a/{*}", "/a/**"),
        ("/a/{path...}", "/a/**"), ("/a/{+name}:go", "/a/**"), ("/a/{p:path}", "/a/**"), ("/a/{p: .+}/b", "/a/**/b"),
        ("/a/{id:[^/]+}/b", "/a/*/b"), ("/a/{id:[0-9]{3}(-x)?}/b", "/a/*/b"), ("/a/{id:int}", "/a/*"),
        ("/a/{name=shelves/*/books/*}:get", "/a/shelves/*/books/*"), ("/a/{name=b/**}", "/a/b/**"),
        ("/a/{id?}", "/a /a/*"), ("/a/{id:int?}", "/a /a/*"), ("/a/{page=1}", "/a /a/*"), ("/a/:id?", "/a /a/*"),
        ("/a/:id/b", "/a/*/b"), ("/a/:path+", "/a/**"), ("/a/:path(.*)", "/a/**"), ("/a/*path", "/a/**"),
        ("/a/*", "/a/**"),
        ("/a/*/b", "/a/*/b"), ("/a/*.json", "/a/*"), ("/a/<int:id>/<path:p>", "/a/*/**"),
        ("/a(/:id)(.:format)", "/a /a/*"),
        ("/a{/id}{?q,r}", "/a /a/*"), ("/a{/path*}", "/a/**"), ("/a{.format}", "/a"), ("/a/b(id={id})/c", "/a/*/c"),
        ("/a/b:go", "/a/b:go"), ("/a/count()", "/a/count()"), ("/a/{id}?b=/c", "/a/*"), ("/$default", "/**"),
    ])
    func eachGeneratorsNotationGivesItsRoutes(template: String, paths: String) throws {
        let found = try routes("openapi: 3.0.0\npaths: {\(template.json.serialized): {get: {}}}")
        #expect(try lines(found).map { $0.pieces(" ")[1] } == paths.pieces(" ") && found.notes == [])
    }

    @Test(arguments: [
        ("x-multi-segment: true", "/**"), ("x-ms-skip-url-encoding: true", "/**"), ("example: a/b.txt", "/**"),
        ("schema: {pattern: '^shelves/[^/]+$'}", "/shelves/*"), ("schema: {pattern: '.+'}", "/*"), ("example: a", "/*"),
    ])
    func aParameterMaySayThatItHoldsSlashes(saying: String, path: String) throws {
        let text = """
            openapi: 3.0.0
            paths: {"/{p}": {get: {parameters: [{$ref: "#/components/p"}]}}}
            components: {p: {name: p, in: path, \(saying)}}
            """
        #expect(try routes(text).entries.map(\.path) == [path])
    }

    @Test func operationsUnderExtensionsGetRoutesAndWhatIsLeftOutANote() throws {
        let found = try routes(
            """
            swagger: "2.0"
            paths:
              /pay/{proxy+}: {x-amazon-apigateway-any-method: {operationId: payAny}, options: {operationId: cors}}
              /pay/{proxy+}/log: {additionalOperations: {COPY: {operationId: copy}}, x-other: {responses: {}}}
              /empty: {}
            x-ms-paths: {"/blob?comp=list": {get: {operationId: list}}}
            """)
        #expect(
            try lines(found) == [
                "GET /blob list", "COPY /pay/**/log copy", "OPTIONS /pay/** cors", "ANY /pay/** payAny",
            ])
        #expect(found.notes.count == 2 && found.notes[0].contains("x-other") && found.notes[1].hasPrefix("/empty"))
    }
}
