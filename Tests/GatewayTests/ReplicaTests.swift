import TestSupport
import Testing

struct ReplicaTests {
    private static let policy = """
        listen: 127.0.0.1:8080
        alerts: {webhook: "https://example.com/one", secret: one-secret-of-enough-length}
        session: {seal_secret: one-secret-of-enough-length}
        upstreams:
          api: {url: "http://10.0.0.1", headers: {set_always: {X-Key: one}}}
          web: http://10.0.0.1:81
        apps: {shop: {apple: {app_ids: [ABCDE12345.com.example.shop]}}}
        routes:
          - {path: /a, upstream: web, methods: [POST], mode: "${MODE}"}
          - {path: /**, upstream: api}
        """

    private func digest(replacing old: String = "listen", with new: String = "listen", mode: String = "enforce") throws
        -> String
    {
        try #require(Self.policy.contains(old))
        return try Policy(yaml: Self.policy.replacing(old, with: new).bytes, path: "policy.yaml") { _ in mode }.digest
    }

    @Test(arguments: [
        (":8080", ":8081\nworkers: 2\nadmin: 127.0.0.1:9901"), ("one", "two"), ("10.0.0.1", "10.9.9.9"),
        ("routes:", "# A comment\n\nroutes:"), ("[POST]", "POST"), ("\"${MODE}\"", "enforce"),
        ("path: /**, upstream: api", "upstream: api, path: '/**'"),
    ])
    func theDigestLeavesOutSecretsLayoutAndAReplicasOwnSettings(old: String, new: String) throws {
        #expect(try digest(replacing: old, with: new) == digest())
    }

    @Test(arguments: [
        ("[POST]", "[POST, PUT]"), ("/a", "/b"), ("example.shop", "example.other"), ("X-Key", "X-Other"),
        ("upstream: api}", "upstream: api, tier: low}"), ("routes:", "limits: {per_address: 1/m}\nroutes:"),
    ])
    func theDigestShowsWhatJudgesARequest(old: String, new: String) throws {
        #expect(try digest(replacing: old, with: new) != digest())
        #expect(try digest(mode: "observe") != digest())
    }

    @Test func aReplicaThatWasNotReloadedShowsAfterAMinute() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            try await fixture.addGateway()
            func list(after span: TimeSpan) async throws -> (policies: [String], isSplit: Bool?) {
                fixture.clock.advance(span)
                for runtime in fixture.runtimes { try await runtime.catchUp() }
                let list = try await fixture.admin("GET", "/api/replicas").json
                return (list["replicas"].array?.map { $0["policy"].string ?? "" }.sorted() ?? [], list["is_split"].bool)
            }
            let before = fixture.runtimes[0].configuration.policy.digest
            #expect(try await list(after: .minutes(5)) == ([before, before], false))

            fixture.setup.routes = "- {path: /**, mode: observe}"
            #expect(try await fixture.runtimes[1].reload(path: fixture.writePolicy(), candidatePath: nil))
            let after = fixture.runtimes[1].configuration.policy.digest
            #expect(try await list(after: .seconds(59)) == ([before, after].sorted(), false))
            #expect(try await list(after: .seconds(2)) == ([before, after].sorted(), true))
            let entry = try await fixture.admin("GET", "/api/audit").json["entries"].array?.first ?? .null
            #expect(
                ["action", "target", "detail"].map { entry[$0].string ?? "" } == [
                    "reloaded", "policy \(after)", "was \(before)",
                ])

            try await fixture.reload()
            #expect(try await list(after: .zero) == ([after, after], false))
            #expect(try await fixture.series(.policyInfo).map { $0["policy"].string ?? "" } == [after])

            // One that has fallen silent leaves the list.
            fixture.clock.advance(.seconds(21))
            #expect(try await fixture.admin("GET", "/api/replicas").json["replicas"].array?.count == 1)
        }
    }

    @Test func aReloadNamesACandidate() async throws {
        try await withPipeline { fixture in
            var next = fixture.setup
            next.routes = "- {path: /**}"
            try fixture.scratch.write("next.yaml", fixture.policyText(next))
            try await fixture.reload { $0.top = "candidate: next.yaml" }
            #expect(try await fixture.outcome(get("/public/a")) == "200")
            try await eventually("the comparison") { try await !fixture.series(.candidateDifferences).isEmpty }
        }
    }
}
