import TestSupport
import Testing

struct ReloadTests {
    private let token = "0123456789abcdef"

    @Test(arguments: ["", "admin: 127.0.0.1:1"]) func theAdminPortKeepsItsTokenUntilARestart(next: String) async throws
    {
        try await withPipeline {
            $0.edit = { [token] in
                $0.replacing("admin: 127.0.0.1:0", with: "admin: {listen: '127.0.0.1:0', token: \(token)}")
            }
        } test: { fixture in
            try await fixture.reload { $0.edit = { $0.replacing("admin: 127.0.0.1:0", with: next) } }
            #expect(try await fixture.admin("GET", "/api/installs").status == 401)
            #expect(
                try await fixture.admin("GET", "/api/installs", headers: [("Authorization", "Bearer " + token)]).status
                    == 200)
            try await eventually("the warning") { fixture.logText.contains("`admin` changes only with a restart") }
        }
    }

    @Test func aFaultyCandidateHoldsNothingElseUp() async throws {
        try await withPipeline { fixture in
            var candidate = fixture.setup
            candidate.routes = "- {path: /**, mdoe: observe}"
            try await fixture.reload(candidate: candidate) { $0.routes = "- {path: /**, mode: observe}" }
            #expect(try await fixture.outcome(get("/a")) == "200")
            try await eventually("the warning") {
                fixture.log.contains {
                    $0["event"].string == "candidate_failed" && $0["message"].string!.contains("mdoe")
                }
            }
        }
    }

    @Test func aReloadKeepsGooglesAccessToken() async throws {
        try await withPipeline { fixture in
            try await fixture.android().enroll()
            fixture.mock.with { $0.outages = [.token: .status(503), .status: .status(503)] }
            try await fixture.reload()
            #expect(try await fixture.android().enroll().tier == "strong")
        }
    }

    /// Each route of a random policy treats the two clients in a way that is known beforehand.
    @Test(arguments: 1...3) func underTrafficItActsAsOneOfTheTwoPolicies(seed: UInt64) async throws {
        let rules: [(keys: String, app: String, stranger: String)] = [
            ("proof: none", "public", "public"), ("tier: standard", "verified", "credentials_missing"),
            ("tier: strong", "tier_insufficient", "credentials_missing"),
            ("tier: strong, mode: observe", "unverified", "unverified"),
            ("proof: attested", "evidence_required", "credentials_missing"),
        ]
        let restartOnly: [(String, String)] = [
            ("listen: 127.0.0.1:0", "listen: 127.0.0.1:1"), ("sqlite:store.db", "sqlite:other.db"),
            ("admin: {listen: '127.0.0.1:0', token: \(token)}", ""), ("limits:", "workers: 7\nlimits:"),
            ("limits:", "forward_auth: {listen: '127.0.0.1:1', dialect: envoy}\nlimits:"),
        ]
        var random = Seeded(seed)
        func draw(_ setup: inout GatewayFixture.Setup, isFirst: Bool = false) -> [Int] {
            let chosen = (0..<4).map { _ in rules.indices.randomElement(using: &random)! }
            let edits = isFirst ? [] : restartOnly.filter { _ in Bool.random(using: &random) }
            let admin = ("admin: 127.0.0.1:0", restartOnly[2].0)
            // The prefix shows whether the route that judged is also the one that forwarded.
            setup.routes = chosen.enumerated().map { "- {path: /r\($0), add_prefix: /\($1), \(rules[$1].keys)}" }
                .joined(separator: "\n")
            setup.edit = { ([admin] + edits).reduce($0) { $0.replacing($1.0, with: $1.1) } }
            return chosen
        }
        var old: [Int] = []
        try await withGateway {
            $0.session = ""
            old = draw(&$0, isFirst: true)
        } test: { fixture in
            let app = try await fixture.iPhone { $0.category = 2 }.enroll()
            func seen(_ index: Int, under rule: Int, isApp: Bool) -> String {
                let outcome = isApp ? rules[rule].app : rules[rule].stranger
                return outcome.contains("_") ? outcome : "\(outcome) /\(rule)/r\(index)"
            }
            func send(_ request: Request) async throws -> String {
                let response = try await fixture.client.send(request)
                return response.seen("x-attest-status").map { "\($0) \(response.json["target"].string!)" }
                    ?? response.outcome
            }
            for _ in 0..<10 {
                var requests: [Request] = []
                for turn in 0..<32 {
                    requests.append(try await app.sign(get("/r\(turn % 4)"), turn < 16 ? .signed : .none))
                }
                var next = fixture.setup
                let new = draw(&next)
                nonisolated(unsafe) let setup = next
                async let reloaded: Void = fixture.reload { $0 = setup }
                for (turn, request) in requests.enumerated().shuffled(using: &random) {
                    let allowed = [old, new].map { seen(turn % 4, under: $0[turn % 4], isApp: turn < 16) }
                    #expect(try await allowed.contains(send(request)))
                }
                try await reloaded
                for index in 0..<4 {
                    #expect(try await send(app.sign(get("/r\(index)"))) == seen(index, under: new[index], isApp: true))
                }
                #expect(try await fixture.admin("GET", "/metrics").status == 401)
                #expect(!File.exists(fixture.scratch.path + "/other.db.session.pem"))
                old = new
            }
        }
    }
}
