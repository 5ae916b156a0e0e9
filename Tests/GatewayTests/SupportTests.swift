import TestSupport
import Testing

struct SupportTests {
    @Test(arguments: StoreKind.allCases) func unrevokingLetsTheSameTokenPassAgain(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            for (verb, outcome) in [("revoke", "install_revoked"), ("unrevoke", "200"), ("revoke", "install_revoked")] {
                #expect(try await fixture.post("/api/installs/\(app.installID)/\(verb)").status == 200)
                try await fixture.catchUp()
                #expect(try await app.call(get("/token/a"), .token).outcome == outcome)
                #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == outcome)
            }
            #expect(try await fixture.post("/api/installs/\("other".sha256.base64URL)/unrevoke").status == 404)
        }
    }

    @Test func anExceptionRaisesTheTierFromTheNextRenewalUntilItEnds() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.android { $0.root() }.enroll()
            let path = "/api/installs/\(app.installID)/allow"
            #expect(try await fixture.post(path, .of(["tier": "Standard", "for": "1h"])).status == 200)
            #expect(try await app.call(get("/a")).outcome == "tier_insufficient")
            try await app.renew(withEvidence: true)
            #expect(
                try await [app.call(get("/a")).outcome, app.call(get("/strong/a")).outcome] == [
                    "200", "tier_insufficient",
                ])
            #expect(try await fixture.details(of: app)["exception_until"].time == fixture.clock.now + .hours(1))

            fixture.clock.advance(.minutes(58))
            try await app.renew()
            fixture.clock.advance(.minutes(2))
            #expect(try await app.call(get("/a")).outcome == "token_expired")
            try await app.renew()
            #expect(app.tier == "low")

            for span in ["30d", "0s"] { try await fixture.post(path, .of(["tier": "strong", "for": span])) }
            try await app.renew()
            #expect(app.tier == "low")
        }
    }

    @Test func anExceptionLowersNoTierAndLiftsNoRevocation() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            try await fixture.post("/api/installs/\(app.installID)/allow", .of(["tier": "low", "for": "1d"]))
            try await app.renew()
            #expect(app.tier == "strong")
            try await fixture.post("/api/installs/\(app.installID)/revoke")
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == "install_revoked")
        }
    }

    @Test func aBadActionIsRefusedWithItsCauseAndChangesNothing() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            let cases: [(String, JSON, String)] = [
                ("allow", .of(["tier": "gold", "for": "1d"]), "no tier gold"),
                ("allow", .of(["tier": "low"]), "lacks `for`"),
                ("allow", .of(["tier": "low", "for": 30]), "`for` takes"),
                ("allow", .of(["tier": "low", "for": "366d"]), "at most 365d"),
                ("revoke", .of(["device": "yes"]), "true or false"), ("revoke", .array([]), "not a JSON object"),
                ("revoke", .of(["reason": String(repeating: "a", count: 1001)]), "longer than"),
            ]
            for (verb, body, cause) in cases {
                let response = try await fixture.post("/api/installs/\(app.installID)/\(verb)", body)
                #expect(response.status == 400 && response.json["error"].string?.contains(cause) == true, "\(cause)")
            }
            #expect(try await fixture.admin("GET", "/api/audit").json["entries"] == .array([]))
            #expect(try await fixture.details(of: app)["revoked_at"] == .null)
        }
    }

    @Test func manyAreRevokedAtOnceAndTheUnknownAreNamed() async throws {
        try await withPipeline { fixture in
            let apps = try await [fixture.iPhone().enroll(), fixture.android().enroll(), fixture.iPhone().enroll()]
            let listed = try await fixture.post("/api/installs/revoke", .of(["ids": [apps[0].installID, "junk"]])).json
            #expect(listed["revoked"].int == 1 && listed["unknown"].strings == ["junk"])
            let file = try await fixture.post("/api/installs/revoke", .of(["text": "id\n\(apps[1].installID)\n?x"]))
                .json
            #expect(file["revoked"].int == 1 && file["bad_lines"].array?.map { $0["line"].int } == [3])
            try await fixture.catchUp()
            for (app, outcome) in zip(apps, ["install_revoked", "install_revoked", "200"]) {
                #expect(try await app.call(get("/a")).outcome == outcome)
            }
        }
    }

    @Test func aUserAnInstallAndARequestLeadToTheSameRefusal() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.android { $0.root() }.enroll().signIn(as: "a")
            let request = try await app.call(get("/orders")).headers["x-request-id"]?.text ?? "none"
            _ = try await fixture.client.send(get("/a"))
            for query in ["a", app.installID, request] {
                let found = try await fixture.admin("GET", "/api/search?q=" + query).json
                #expect(found["refusals"].array?.map { $0["request_id"].string } == [request])
                #expect(
                    (found["user"] != .null) == (query == "a")
                        && found["install"]["id"].string == (query == "a" ? nil : app.installID))
            }
            let installs = try await fixture.admin("GET", "/api/users/a").json["installs"].array ?? []
            #expect(installs.map { [$0["id"].string, $0["tier"].string] } == [[app.installID, "low"]])
        }
    }
}
