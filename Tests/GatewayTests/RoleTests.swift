import TestSupport
import Testing

struct RoleTests {
    private static let roles = ["viewer", "support", "admin"]

    private func withAccounts(test: (GatewayFixture) async throws -> Void) async throws {
        let accounts = Self.roles.map { "{name: \($0)-1, role: \($0), sha256: '\("token of \($0)".sha256.hex)'}" }
        let admin = "admin: {listen: '127.0.0.1:0', accounts: [\(accounts.joined(separator: ", "))]}"
        try await withPipeline({ $0.edit = { $0.replacing("admin: 127.0.0.1:0", with: admin) } }, test: test)
    }

    @Test func eachRouteTakesItsRole() async throws {
        try await withAccounts { fixture in
            let id = try await fixture.iPhone().enroll().signIn(as: "ann").installID
            let table = [
                ["GET /", "GET /metrics", "GET /api/me", "GET /api/overview", "GET /api/impact"],
                [
                    "GET /api/refusals", "GET /api/search?q=a", "GET /api/installs", "GET /api/installs/\(id)",
                    "GET /api/users/ann",
                ]
                    + ["revoke", "unrevoke", "allow"].map { "POST /api/installs/\(id)/\($0)" }
                    + ["POST /api/users/ann/ban", "POST /api/users/ann/unban"],
                [
                    "GET /api/audit", "POST /api/installs/revoke", "POST /api/installs/unrevoke",
                    "DELETE /api/users/ann", "DELETE /api/installs/\(id)",
                ],
            ]
            for (least, calls) in table.enumerated() {
                for (method, path) in calls.compactMap({ $0.cut(at: " ") }) {
                    #expect(try await fixture.admin(method, path).status == 401)
                    for (rank, role) in Self.roles.enumerated() {
                        let status = try await fixture.admin(
                            method, path, headers: [("Authorization", "Bearer token of " + role)]
                        ).status
                        #expect(
                            rank < least ? status == 403 : [200, 400].contains(status), "\(role): \(method) \(path)")
                    }
                }
            }
            let digest = "token of admin".sha256.hex
            #expect(try await fixture.admin("GET", "/", headers: [("Authorization", "Bearer " + digest)]).status == 401)
        }
    }

    @Test func everyChangeIsAuditedAndLogged() async throws {
        try await withAccounts { fixture in
            let id = try await fixture.iPhone().enroll().signIn(as: "ann").installID
            let why = "ticket 7\n<b>"
            for path in [
                "installs/\(id)/revoke", "installs/\(id)/unrevoke", "installs/\(id)/allow", "users/ann/ban",
                "users/ann/unban",
            ] {
                let body = JSON.of(["reason": why, "tier": "strong", "for": "1d"])
                #expect(try await fixture.post("/api/" + path, body, token: "token of support").status == 200)
            }
            let asAdmin = [(name: "Authorization", value: "Basic " + "any:token of admin".base64)]
            _ = try await fixture.admin("DELETE", "/api/users/ann?reason=asked", headers: asAdmin)
            #expect(try await fixture.post("/api/installs/\(id)/revoke", token: "token of viewer").status == 403)

            func story(_ entries: [JSON]) -> [[String?]] {
                entries.map { entry in ["actor", "action", "target", "reason"].map { entry[$0].string } }
            }
            let ann = "ann".sha256.prefix(16).base64URL
            let bySupport = [
                ("revoked", id), ("unrevoked", id), ("allowed", id), ("banned", ann), ("unbanned", ann),
            ]
            let expected = bySupport.map { ["support-1", $0, $1, why] } + [["admin-1", "deleted", ann, "asked"]]
            let entries = try await fixture.admin("GET", "/api/audit", headers: asAdmin).json["entries"].array ?? []
            #expect(story(entries) == expected.reversed() && entries[0]["time"].time == fixture.clock.now)
            let page = try await fixture.admin("GET", "/api/audit?limit=2&skip=1", headers: asAdmin).json["entries"]
            #expect(page.array == Array(entries[1...2]))
            try await eventually("the log") { story(fixture.log.filter { $0["event"].string == "admin" }) == expected }
        }
    }

    @Test func aReloadThatNeedsARestartKeepsTheAccounts() async throws {
        try await withAccounts { fixture in
            try await fixture.reload { $0.edit = { $0.replacing("admin: 127.0.0.1:0", with: "admin: 127.0.0.1:9") } }
            #expect(try await fixture.admin("GET", "/api/me").status == 401)
        }
    }

    @Test func singleSignOnGivesTheHighestRoleOfTheGroups() async throws {
        let (provider, stranger) = try (MockIdentityProvider(), MockIdentityProvider())
        try await withPipeline {
            $0.top =
                "callers: {staff: {jwt: {jwks_url: 'http://127.0.0.1:9100/jwks', issuer: sso, audience: gate, header: X-Jwt}}}"
            let sso = "{caller: staff, claim: access.groups, viewer: [eng], support: [help], admin: [platform]}"
            $0.edit = { $0.replacing("admin: 127.0.0.1:0", with: "admin: {listen: '127.0.0.1:0', sso: \(sso)}") }
        } test: { fixture in
            func header(_ groups: some JSONValue, by signer: MockIdentityProvider? = nil, audience: String = "gate")
                throws
                -> [(name: String, value: String)]
            {
                let claims = JSON.of([
                    "iss": "sso", "aud": audience, "sub": "u-1", "email": "ann@example.com",
                    "exp": fixture.clock.now.seconds + 7200, "access": JSON.of(["groups": groups]),
                ])
                return [("X-Jwt", try (signer ?? provider).token(claims: claims))]
            }
            func role(_ headers: [(name: String, value: String)]) async throws -> String {
                let response = try await fixture.admin("GET", "/api/me", headers: headers)
                return response.json["role"].string ?? String(response.status)
            }
            fixture.mock.with { $0.outages[.keys] = .status(500) }
            #expect(try await role(header(["eng"])) == "503")
            fixture.mock.with { ($0.outages, $0.keySet) = ([:], provider.jwks) }
            fixture.clock.advance(.minutes(5))
            try await fixture.catchUp()

            #expect(
                try await [role(header(["eng"])), role(header("help")), role(header(["eng", "platform"]))] == Self.roles
            )
            #expect(try await [role(header(["sales"])), role(header("platform interns"))] == ["403", "403"])
            for forged in try [[], header(["platform"], by: stranger), header(["platform"], audience: "shop")] {
                #expect(try await role(forged) == "401")
            }
            _ = try await fixture.admin("POST", "/api/users/bo/ban", headers: header(["help"]))
            let entry = try await fixture.admin("GET", "/api/audit", headers: header(["platform"])).json["entries"]
                .array?.first
            #expect(entry?["actor"].string == "u-1" && entry?["email"].string == "ann@example.com")
        }
    }
}
