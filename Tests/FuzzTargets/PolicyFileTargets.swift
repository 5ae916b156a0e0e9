import Gateway
import Policy

/// The files beside a policy: those that it includes, its cases, and the OpenAPI description that it starts from.
extension FuzzTarget {
    private static let base: String = """
        upstreams: {api: "http://127.0.0.1:9"}
        apps: {shop: {apple: {app_ids: [\(Simulation.appID)]}}}
        callers: {job: {addresses: 10.0.0.0/8}}

        """

    static var includedFile: FuzzTarget {
        let seed = """
            include: [other.yaml]
            callers: {site: {jwt: {keys: a.pem, issuer: "${file:${DIRECTORY}/secret}", audience: "$${a}"}}}
            routes: [{path: /a/*, callers: [site, job]}]
            """
        return FuzzTarget(name: "include", seeds: [seed.bytes]) { bytes in
            var inputs = PolicyInputs { $0 == "DIRECTORY" ? "/run" : nil }
            inputs.paths = { [$0] }
            inputs.read = { $0 == "team.yaml" ? bytes : ($0 == "other.yaml" ? "routes: {path: /b}" : "s3cret\n").bytes }
            do throws(PolicyError) {
                _ = try Policy.load((base + "include: team.yaml").bytes, path: "policy.yaml", inputs: inputs)
                return true
            } catch {
                try require(!error.isEmpty, "a policy is refused for no reason")
                return false
            }
        }
    }

    static var cases: FuzzTarget {
        get throws {
            let policy = try Policy(yaml: (base + "routes: [{path: /**}]").bytes, path: "policy.yaml") { _ in nil }
            let seed = """
                - {name: a, request: "POST https://a.test/b?c", caller: job, address: 10.0.0.1, repeat: 2, expect: no_route}
                - request: GET /a
                  graphql: "{ a }"
                  install: {proof: dpop, app_version: 3, attestation_age: 1h, facts: {os: ios, user_installs: 3}}
                  expect: allowed
                - {request: PUT /a, preflight: "https://a.test", expect: allowed}
                """
            return FuzzTarget(name: "cases", seeds: [seed.bytes]) { bytes in
                guard let cases = try? PolicyCase.all(in: bytes, path: "cases.yaml", for: policy) else { return false }
                try require(!cases.isEmpty, "a file passes with no case")
                return true
            }
        }
    }

    /// Whatever is imported loads as a policy.
    static var openAPI: FuzzTarget {
        let yaml = """
            openapi: 3.1.0
            servers: [{url: "https://{host}/{v}", variables: {v: {default: v1}}}]
            paths:
              /a/{id}: &item {get: {operationId: a/get}, head: {}}
              /A/{id}.json: *item
              /c/{*a}/{b?}/:c(.*)/<d>/{e=f/*}(/:g){/h}: {x-amazon-apigateway-any-method: {}}
              /d/{n}: {get: {parameters: [{in: path, name: n, pattern: "a/[^/]+"}]}}
              /b;c/%41/{rest+}: {$ref: "#/paths/~1a~1%7Bid%7D"}
            """
        let json = #"{"swagger": "2.0", "basePath": "/v2", "paths": {"/a/": {"put": {}}, "/a?b": {"put": {}}}}"#
        // It leaves nothing for a last route, without being spelled like one.
        let everything = "openapi: 3.1.0\npaths: {'/{*a}/': {x-amazon-apigateway-any-method: {}}}"
        return FuzzTarget(name: "openapi", seeds: [yaml.bytes, json.bytes, everything.bytes]) { bytes in
            guard let routes = try? OpenAPIRoutes(path: "api.yaml", reading: { _ in bytes }) else { return false }
            let written = routes.entries.map { JSON.of(["name": $0.name, "methods": $0.method, "path": $0.path]) }
            let text =
                base + "routes: "
                + (written + (routes.takesEverything ? [] : [JSON.of(["path": "/**"])])).json.serialized
            do { _ = try Policy(yaml: text.bytes, path: "policy.yaml") { _ in nil } } catch {
                try require(false, "the routes do not load: \(error)")
            }
            return true
        }
    }
}
