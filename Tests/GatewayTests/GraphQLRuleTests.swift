import TestSupport
import Testing

struct GraphQLRuleTests {
    private func query(_ document: String, _ path: String = "/graphql") -> Request {
        Request(post: path, .of(["query": document]))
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
}
