import TestSupport
import Testing

private let form = "application/x-www-form-urlencoded"

private func post(_ target: String, _ body: String, type: String = form) -> Request {
    Request("POST", target, headers: [("Content-Type", type)], body: body.bytes)
}

/// Wherever a usual framework would run a handler that a stricter route guards, that route's demands hold.
struct WeakerWayTests {
    @Test func aSuffixOrAMountedPathLeadsToTheStricterRoute() async throws {
        try await withPipeline {
            $0.routes = """
                - {path: /transfer}
                - {path: /robots}
                - {path: /robots.txt, proof: none}
                - {path: /accounts/*/close}
                - {path: /graphql, graphql: {rules: [{fields: [mutation.pay], tier: strong}]}}
                - {path: /**, proof: none}
                """
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            for path in [
                "/transfer.json", "/transfer.json/", "/Transfer.a.b", "/transfer%2Ejson", "/transfer%20",
                "/transfer%0A",
                "/accounts/1.5/close.xml", "/graphql/x", "/GraphQL/x/y", "/graphql.json", "/index.php/transfer",
            ] {
                #expect(try await fixture.outcome(get(path)) == "path_ambiguous", "\(path)")
            }
            for path in ["/robots.txt", "/transfers.json", "/transfer/x.json", "/graphqlx", "/app.js"] {
                #expect(try await fixture.outcome(get(path)) == "200", "\(path)")
            }
            #expect(try await app.call(get("/transfer.json")).outcome == "200")
        }
    }

    @Test func aRouteOfAnotherServerGuardsNoSuffix() async throws {
        try await withPipeline {
            $0.upstream = "'http://127.0.0.1:1', same: 'http://127.0.0.1:1', site: 'http://127.0.0.1:2'"
            $0.routes =
                "- {path: /a, upstream: same}\n- {path: /b, upstream: site}\n- {path: /**, upstream: api, proof: none}"
        } test: { fixture async throws in
            #expect(
                try await [fixture.outcome(get("/a.js")), fixture.outcome(get("/b.js"))] == ["path_ambiguous", "200"])
        }
    }

    @Test func aMethodInTheBodyIsJudgedToo() async throws {
        try await withPipeline {
            $0.routes = "- {path: /a, methods: [DELETE], tier: strong}\n- {path: /**, proof: none}"
        } test: { fixture async throws in
            let part = "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE\r\n--b--\r\n"
            let app = try await fixture.iPhone().enroll()
            for request in [
                post("/a", "_method=DELETE"), post("/a", #"{"_method": "delete"}"#, type: "application/json"),
                post("/a", part, type: "multipart/form-data; boundary=b"), post("/a?.method=DELETE", "x=1"),
                post("/a", "unreadable").with("Content-Encoding", "gzip"),
            ] {
                #expect(try await fixture.outcome(request) == "path_ambiguous")
                #expect(try await app.call(request).json["body_length"].int == request.body.count)
            }
            for request in [post("/a", "_method=PUT"), post("/a", "method=DELETE"), post("/b", "_method=DELETE")] {
                #expect(try await fixture.outcome(request) == "200")
            }
        }
    }

    @Test func aMethodThatNoProofCoversIsRefused() async throws {
        try await withPipeline {
            $0.session += ", sealed_methods: [POST]"
            $0.routes = """
                - {path: /open, proof: dpop, method_override: true}
                - {path: /a, methods: [DELETE], proof: dpop, tier: strong}
                - {path: /**, proof: dpop}
                """
        } test: { fixture async throws in
            let app = try fixture.iPhone()
            app.asksForSeal = true
            try await app.enroll()
            for request in [post("/a?_method=DELETE", "x=1"), post("/a", "_method=DELETE")] {
                #expect(try await fixture.why(app.sign(request, .dpop)) == "request_mismatch method_override")
                #expect(try await fixture.why(app.sign(request)) == "200")
            }
            #expect(try await fixture.why(app.sign(post("/open?_method=DELETE", "x=1"), .dpop)) == "200")
            #expect(try await fixture.why(app.sealed(post("/b", "_method=DELETE"))) == "proof_invalid sealed_override")
            #expect(try await fixture.why(app.sealed(post("/b", "x=1"))) == "200")
        }
    }

    @Test func aLargeUploadStreamsAndCannotNameAMethodLate() async throws {
        try await withGateway {
            $0.limits += ", max_signed_body: 64KiB, held_bodies: 1MiB"
            $0.routes = "- {path: /a, methods: [DELETE]}\n- {path: /**, proof: none}"
        } test: { fixture async throws in
            let padding = "file=" + String(repeating: "x", count: 1_500_000)
            #expect(try await fixture.client.send(post("/a", padding)).json["body_length"].int == padding.utf8.count)
            #expect(try await fixture.outcome(post("/a", "_method=PUT&" + padding)) == "200")
            #expect(
                try await fixture.why(post("/a", padding + "&_method=DELETE"))
                    == "request_mismatch late_method_override")
            #expect(fixture.arrivals.items.count == 2)
        }
    }

    @Test func whatATrustedProxyPassesOnIsJudgedToo() async throws {
        try await withPipeline {
            $0.top = "trusted_proxies: [127.0.0.1]"
            $0.routes = """
                - {path: /pay/**}
                - {path: /**, hosts: [admin.test]}
                - {path: /v1/**, proof: none, strip_prefix: /v1}
                - {path: /**, hosts: [127.0.0.1, www.test], proof: none}
                """
        } test: { fixture async throws in
            for header in [
                ("X-Original-URL", "/pay/1"), ("X_Rewrite_URL", "http://x/Pay/1"), ("X-Original-URL", "/a/../pay/1"),
                ("X-Forwarded-Host", "www.test, admin.test"), ("Forwarded", "for=x;Host=\"admin.test\""),
                ("X-Forwarded-Host", "unknown.test"),
            ] {
                #expect(try await fixture.outcome(get("/public", header)) == "path_ambiguous", "\(header)")
            }
            #expect(try await fixture.outcome(get("/a", ("X-Original-URL", "/a?_method=PUT"))) == "request_malformed")
            let harmless = try await fixture.client.send(
                get("/a", ("X-Original-URL", "/b"), ("X-Forwarded-Host", "www.test")))
            #expect([harmless.seen("x-original-url"), harmless.seen("x-forwarded-host")] == ["/b", "www.test"])
            let stripped = try await fixture.client.send(get("/v1/a", ("X-Original-URL", "/v1/b")))
            #expect(stripped.status == 200 && stripped.seen("x-original-url") == nil)

            for (claim, passes) in [("192.0.2.1", true), ("192.0.2.2", false)] {
                let reply = try await fixture.client.send(
                    get(
                        "/a", ("X-Forwarded-For", "192.0.2.1"), ("Forwarded", "for=" + claim),
                        ("X_Forwarded_For", claim)))
                #expect((reply.seen("forwarded") != nil) == passes && reply.seen("x_forwarded_for") == nil)
            }
        }
    }

    @Test func aProofForOnePublicURLIsRefusedAtAnother() async throws {
        try await withPipeline {
            $0.top = "public_url: [https://a.test, https://b.test]"
        } test: { fixture async throws in
            let app = try fixture.iPhone()
            app.origin = "https://a.test"
            try await app.enroll()
            for (host, expected) in [("a.test", "200"), ("internal", "200"), ("B.test:443", "proof_invalid htu")] {
                #expect(try await fixture.why(app.sign(get("/a", ("Host", host)))) == expected)
            }
        }
    }

    @Test func oneFilesHostsDoNotCloseTheOthersRoutes() async throws {
        try await withPipeline { fixture in
            try fixture.scratch.write("team.yaml", "routes: [{path: /team/**, hosts: [team.test], proof: none}]")
            let error = await #expect(throws: PolicyError.self) {
                try await fixture.reload { $0.top = "include: [team.yaml]" }
            }
            #expect(error?.description.contains("set `public_url`") == true)
            try await fixture.reload { $0.top += "\npublic_url: https://api.test" }
            for (host, expected) in [("api.test", "200"), ("team.test", "200"), ("other.test", "no_route")] {
                #expect(try await fixture.outcome(get("/public/a", ("Host", host))) == expected)
            }
        }
    }

    @Test func aPercentageGoesByTheForwardedAddressBehindAnUnlistedBalancer() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, mode: 50%}"
        } test: { fixture async throws in
            let requests = (1...60).map { get("/a", ("X-Forwarded-For", "198.51.100.\($0)")) }
            #expect((15...45).contains(try await fixture.outcomes(atOnce: requests)["200"] ?? 0))
            #expect(try await fixture.impact(on: "/**")["others"].int == 60)

            try await fixture.reload { $0.top = "trusted_proxies: [127.0.0.1]" }
            let chosen = (1...20).map { get("/a", ("X-Forwarded-For", "198.51.100.\($0), 203.0.113.9")) }
            #expect(try await fixture.outcomes(atOnce: chosen).count == 1)
        }
    }
}
