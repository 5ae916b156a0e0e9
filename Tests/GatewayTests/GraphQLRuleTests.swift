import TestSupport
import Testing

struct GraphQLRuleTests {
    private func query(_ document: String, _ path: String = "/graphql") -> Request {
        Request(post: path, .of(["query": document]))
    }

    @Test func wantOfRoomForTheBodyIsNoVerdict() async throws {
        try await withGateway {
            $0.limits += ", max_signed_body: 1KiB, held_bodies: 1KiB"
            $0.routes = "- {path: /**, proof: none, graphql: {rules: [{fields: [query.me], proof: signed}]}}"
        } test: { fixture async throws in
            let stalled = try await Wire(to: fixture.gateway.endpoint)
            let head = "POST /graphql HTTP/1.1\r\nHost: a\r\nContent-Length: 1001\r\n\r\n"
            try await stalled.send(head.bytes + Bytes(repeating: 32, count: 1000))
            try await eventually("the limit") { try await fixture.series(.heldBytes).first?["value"].int == 1000 }
            let harmless = query("{ news }" + String(repeating: " ", count: 500))
            #expect(try await fixture.why(harmless) == "overloaded held_bodies")
            await stalled.close()
        }
    }

    @Test func aRulesRateDoesNotUseUpAGrant() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, grants: true, graphql: {rules: [{fields: [mutation.like], rate_limit: 1/m}]}}"
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            let like = query("mutation { like }")
            let asked = Request(post: "/attest/v1/grant", .of(["method": "POST", "target": "/graphql"]))
            let grant = try #require(try await app.call(asked).json["grant"].string)
            #expect(try await app.call(like).status == 200)
            #expect(try await fixture.outcome(like.with("X-Attest-Grant", grant)) == "rate_limited")
            fixture.clock.advance(.minutes(1))
            #expect(try await fixture.outcome(like.with("X-Attest-Grant", grant)) == "200")
            fixture.clock.advance(.minutes(1))
            #expect(try await fixture.outcome(like.with("X-Attest-Grant", grant)) == "grant_invalid")
        }
    }

    @Test func rulesAddToTheRoutesDemandsByRootField() async throws {
        try await withPipeline { fixture in
            try fixture.scratch.write("operations.json", JSON.of(["a": "{search}", "b": "mutation{transfer}"]).encoded)
            fixture.setup.limits += ", max_signed_body: 1KiB"
            fixture.setup.routes = """
                - path: /graphql
                  proof: dpop
                  graphql:
                    persisted: operations.json
                    rules:
                      - {fields: [mutation.transfer], proof: attested, tier: strong}
                      - {fields: ["mutation.*"], proof: token, tier: low, rate_limit: 3/m}
                - {path: /open, proof: none, graphql: {rules: [{fields: [query.me], proof: signed}]}}
                """
            try await fixture.reload(candidate: fixture.setup)
            let strong = try await fixture.iPhone().enroll()
            let standard = try await fixture.iPhone { $0.category = 2 }.enroll()
            let pay = query("mutation Safe { ...F } fragment F on Mutation { x: transfer }")
            let cases: [(SimulatedApp, Request, SimulatedApp.Level, String)] = [
                (standard, query("{ search transfer }"), .dpop, "200"),
                (standard, query("{ search }"), .token, "proof_missing"),
                (standard, query("mutation { like }"), .token, "proof_missing"),
                (strong, pay, .signed, "evidence_required"), (standard, pay, .attested, "tier_insufficient"),
                (strong, pay, .attested, "200"), (strong, query("{ broken"), .signed, "evidence_required"),
                (standard, Request(post: "/graphql", .of(["documentId": "a"])), .signed, "200"),
                (strong, Request(post: "/graphql", .of(["documentId": "b"])), .signed, "evidence_required"),
                (strong, Request(post: "/graphql", .of(["documentId": "c"])), .signed, "evidence_required"),
                (strong, query("{ search }" + String(repeating: " ", count: 2000)), .dpop, "proof_missing"),
                (strong, query("{ search }").with("Connection", "Content-Type"), .dpop, "proof_missing"),
                // The refused ones were not charged, and each alias is.
                (strong, query("mutation { a: like b: like }"), .signed, "200"),
                (strong, query("mutation { like }"), .signed, "rate_limited"),
                (strong, query("{ search }"), .signed, "200"),
                (strong, query("{ news }", "/open"), .none, "200"),
                (strong, query("{ me }", "/open"), .none, "credentials_missing"),
                (strong, query("{ me }", "/open"), .signed, "200"),
            ]
            for (app, request, level, expected) in cases {
                #expect(
                    try await fixture.outcome(app.sign(request, level)) == expected, "\(request.body.text.prefix(60))")
            }
            #expect(fixture.arrivals.items.contains { $0.body == pay.body })
            try await eventually("the comparisons") {
                try await fixture.series(.candidateRequests).reduce(0) { $0 + $1["value"].int! } == cases.count
            }
            #expect(try await fixture.series(.candidateDifferences) == [])
            let explained = try await attestgate(
                "explain", "--policy", fixture.writePolicy(), "POST", "/graphql", "--field", "mutation.transfer",
                "--install",
                standard.installID)
            #expect(explained.output.contains("refuses it with tier_insufficient"))
        }
    }

    @Test func aWebSocketUpgradeGetsAllTheRules() async throws {
        try await withGateway {
            $0.routes =
                "- {path: /graphql, proof: none, graphql: {rules: [{fields: [subscription.feed], proof: dpop}]}}"
        } test: { fixture async throws in
            let head =
                "GET /graphql?query=%7Ba%7D HTTP/1.1\r\nHost: a\r\nConnection: close, Upgrade\r\nUpgrade: websocket\r\n\r\n"
            #expect(try await Wire.exchange(head, with: fixture.gateway.endpoint).contains("credentials_missing"))
            #expect(try await fixture.outcome(get("/graphql?query=%7Ba%7D")) == "200")
        }
    }

    @Test func theSizeOfAnUploadDoesNotChangeItsRules() async throws {
        try await withGateway {
            $0.limits += ", max_signed_body: 1KiB"
            $0.routes = "- {path: /**, proof: none, graphql: {rules: [{fields: [mutation.transfer], proof: dpop}]}}"
        } test: { fixture async throws in
            func upload(_ field: String, last: String) -> Request {
                let parts = [
                    ("operations", "{\"query\": \"mutation { \(field) }\"}"),
                    ("0", String(repeating: "a", count: 600_000)),
                    (last, "mutation { transfer }"),
                ]
                let body = parts.map { "--b\r\nContent-Disposition: form-data; name=\"\($0)\"\r\n\r\n\($1)\r\n" }
                return Request("POST", "/graphql", body: (body.joined() + "--b--\r\n").bytes)
                    .with("Content-Type", "multipart/form-data; boundary=b")
            }
            #expect(try await fixture.outcome(upload("attach", last: "1")) == "200")
            #expect(try await fixture.outcome(upload("transfer", last: "1")) == "credentials_missing")
            #expect(try await fixture.outcome(upload("attach", last: "query")) == "request_mismatch")
        }
    }
}
