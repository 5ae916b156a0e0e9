import TestSupport
import Testing

struct CallTests {
    @Test func aRouteTakesItsProofLevelOrMore() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            let expected = [
                "/public/a": ["200", "200", "200", "200", "200"],
                "/token/a": ["credentials_missing", "200", "200", "200", "200"],
                "/dpop/a": ["credentials_missing", "proof_missing", "200", "200", "200"],
                "/a": ["credentials_missing", "proof_missing", "proof_missing", "200", "200"],
                "/attested/a": ["credentials_missing", "proof_missing", "proof_missing", "evidence_required", "200"],
            ]
            for (path, codes) in expected {
                for (level, code) in zip(SimulatedApp.Level.allCases, codes) {
                    #expect(try await fixture.outcome(app.sign(get(path), level)) == code, "\(path) \(level)")
                }
            }
        }
    }

    @Test func theDocumentedRequestHashesPass() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            let payment = Request(
                "POST", "/payments?currency=EUR", headers: [("Authorization", "Bearer user-token")],
                body: "{\"amount\":5}".bytes)
            for (request, hash) in [
                (get("/items"), "mVVA4x21p66L14X_vnFGDxPb9uduUfEU2hVtJol-_oI"),
                (payment, "LnhaYxaY25YAAW08YoeGuHNzQ6HrtG8yCbZ8aLeJkg4"),
            ] {
                #expect(try await fixture.outcome(app.sign(request, .dpop, claims: .of(["rh": hash]))) == "200")
            }
        }
    }

    /// On a route that asks for less, too: whatever is presented is checked in full.
    @Test(arguments: ["/a", "/token/a"]) func eachBrokenPartGetsItsCode(path: String) async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            let other = try await fixture.iPhone().enroll()
            let request = Request("POST", path + "?q=1", headers: [("Authorization", "Bearer a")], body: [1, 2])
            let claims: [(JSON, String)] = [
                (.of(["htm": "GET"]), "proof_invalid htm"),
                (.of(["htu": "http://elsewhere" + path]), "proof_invalid htu"),
                (.of(["htu": app.origin + path + "/"]), "proof_invalid htu"),
                (.of(["ath": other.token.sha256.base64URL]), "proof_invalid ath"),
                (.of(["ath": JSON.null]), "proof_invalid ath"), (.of(["jti": JSON.null]), "proof_invalid malformed"),
                (.of(["iat": JSON.null]), "proof_invalid malformed"),
                (.of(["jti": String(repeating: "j", count: 257)]), "proof_invalid malformed"),
                (.of(["rh": 5]), "proof_invalid malformed"),
                (.of(["nonce": Bytes.random(32).base64URL]), "challenge_invalid not_live"),
                (.of(["iat": 1, "extra": true]), "200"),
            ]
            for (change, expected) in claims {
                #expect(try await fixture.why(app.sign(request, claims: change)) == expected, "\(change.serialized)")
            }

            let signed = try await app.sign(request)
            var query = signed
            var body = signed
            var doubled = signed
            query.head.target = (path + "?q=2").slice
            body.body = [1, 3]
            doubled.head.headers.add("Authorization", "Bearer b")
            for changed in [query, body, doubled, signed.with("Authorization", nil)] {
                #expect(try await fixture.outcome(changed) == "request_mismatch")
            }
            other.token = app.token
            #expect(try await fixture.why(other.sign(request)) == "proof_invalid wrong_key")
            #expect(try await [fixture.outcome(signed), fixture.outcome(signed)] == ["200", "proof_replayed"])
            let late = try await app.sign(request)
            fixture.clock.advance(.minutes(10))
            #expect(try await fixture.outcome(late) == "token_expired")
        }
    }

    @Test func forgedHeadersOfTokensAndProofsAreRefused() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            let signed = try await app.sign(get("/a"))
            let key = app.device.sessionKey
            let proof = try JWS(signed.head.headers["dpop"]!)
            var secret = key.p256!.jwk
            secret["d"] = "AA".json
            for (name, value) in [
                ("alg", "none".json), ("alg", "HS256".json), ("typ", "JWT".json), ("jwk", secret), ("crit", ["x"].json),
            ] {
                var header = try proof.header()
                header[name] = value
                #expect(
                    try await fixture.outcome(
                        signed.with("DPoP", JWS.sign(header: header, payload: proof.payload(), with: key)))
                        == "proof_invalid")
            }
            let forged = try JWS.sign(header: JWS(app.token).header(), payload: app.claims, with: key)
            #expect(try await fixture.why(get("/token/a", ("X-Attest-Token", forged))) == "token_invalid bad_signature")
            #expect(
                try await fixture.outcome(get("/token/a", ("X-Attest-Token", app.token), ("X-Attest-Token", app.token)))
                    == "token_invalid")
            #expect(try await fixture.outcome(get("/token/a", ("X-Attest-Token", "DPoP " + app.token))) == "200")

            var random = Seeded(6)
            for (name, code) in [("DPoP" as StaticString, "proof_invalid"), ("X-Attest-Token", "token_invalid")] {
                let text = Bytes(signed.head.headers[name]!)
                for index in text.indices {
                    var changed = text
                    changed[index] = "ABCDEFabcdef0123-_".utf8.filter { $0 != text[index] }.randomElement(
                        using: &random)!
                    #expect(try await fixture.outcome(signed.with(name, changed.text)) == code)
                }
            }
            #expect(try await fixture.outcome(signed) == "200")
        }
    }

    @Test func htuIsComparedAfterNormalisation() async throws {
        try await withPipeline {
            $0.top = "public_url: [https://API.example.com, 'https://edge.example.com/v1/']"
        } test: { fixture in
            let app = try fixture.iPhone()
            app.origin = "https://api.example.com"
            try await app.enroll()
            let cases = [
                ("HTTPS://api.EXAMPLE.com:443/a:b/~c%2fd?x#y", "200"),
                ("https://edge.example.com/v1/x/../a%3Ab/%7Ec%2Fd", "200"),
                ("http://api.example.com/a:b/~c%2Fd", "proof_invalid"),
                ("https://api.example.com/a:b/~c/d", "proof_invalid"),
                ("\(fixture.client.url)/a%3Ab/~c%2Fd", "proof_invalid"),
            ]
            for (htu, code) in cases {
                #expect(
                    try await fixture.outcome(app.sign(get("/a%3Ab/~c%2Fd"), claims: .of(["htu": htu]))) == code,
                    "\(htu)")
            }
        }
    }

    @Test func anAttestedRequestIsJudgedByItsOwnEvidence() async throws {
        try await withPipeline { fixture in
            let iPhone = try await fixture.iPhone().enroll()
            let android = try await fixture.android().enroll()
            let first = try await iPhone.sign(get("/attested/a"), .attested)
            let second = try await iPhone.sign(get("/attested/a"), .attested)
            #expect(
                try await fixture.outcome(
                    first.with("X-Attest-Evidence", second.head.headers["x-attest-evidence"]?.text))
                    == "evidence_invalid")
            #expect(
                try await [fixture.outcome(second), fixture.outcome(second), fixture.outcome(first)] == [
                    "200", "proof_replayed", "counter_stale",
                ])
            let used = try JWS(second.head.headers["dpop"]!).payload()["nonce"]
            #expect(
                try await fixture.outcome(iPhone.sign(get("/attested/a"), .attested, claims: .of(["nonce": used])))
                    == "challenge_invalid")

            android.android.labels = ["MEETS_DEVICE_INTEGRITY"]
            let response = try await android.call(get("/attested/a"), .attested)
            #expect(
                try response.seen("x-attest-tier") == "standard"
                    && JWS(response.seen("x-attest-token")!).payload()["tier"].string == "standard")
            #expect(
                try await fixture.outcome(get("/token/a", ("X-Attest-Token", response.seen("x-attest-token")!)))
                    == "token_invalid")
            android.android.root()
            #expect(try await fixture.outcome(android.sign(get("/attested/a"), .attested)) == "tier_insufficient")
            android.device.defect = .wrongBinding
            #expect(try await fixture.outcome(android.sign(get("/attested/a"), .attested)) == "binding_mismatch")
        }
    }

    @Test func theUpstreamSeesOurHeadersAndNeverAClientsCopy() async throws {
        try await withGateway { fixture in
            let app = try await fixture.android().enroll()
            let spoofed = [
                ("X-Attest-Tier", "gold"), ("x_attest_install", "me"), ("X.Attest.Step-Up-User", "root"),
                ("X-Forwarded-For", "6.6.6.6"), ("X_Forwarded_Host", "evil"),
            ]
            let request = { (path: String) in
                Request(
                    "GET", path,
                    headers: spoofed + [
                        ("Connection", "X-Attest-Status, X-Hop, Authorization"), ("X-Hop", "1"), ("Authorization", "a"),
                    ])
            }
            let open = try await fixture.client.send(request("/public/a"))
            let verified = try await app.call(request("/a"))
            func forwarded(_ response: Response) -> [String: String] {
                [
                    "x-request-id": response.seen("x-attest-request-id") ?? "",
                    "x-attest-request-id": response.seen("x-request-id") ?? "",
                    "authorization": "a", "host": "\(fixture.gateway.endpoint)", "x-forwarded-for": "127.0.0.1",
                    "x-forwarded-proto": "http", "x-forwarded-host": "\(fixture.gateway.endpoint)",
                ]
            }
            #expect(open.json["headers"] == forwarded(open).merging(["x-attest-status": "public"]) { $1 }.json)
            let identity = [
                "status": "verified", "install": app.installID, "app": "shop", "platform": "android", "tier": "strong",
                "proof": "signed", "token": try await app.call(get("/a")).seen("x-attest-token") ?? "",
            ]
            #expect(
                verified.json["headers"]
                    == forwarded(verified).merging(identity.map { ("x-attest-" + $0, $1) }) { $1 }.json)

            let signed = try await app.sign(get("/a"))
            let own = try await fixture.client.send(
                signed.with("X-Attest-DPoP", signed.head.headers["dpop"]?.text).with("DPoP", "the API's own"))
            #expect(own.seen("dpop") == "the API's own" && own.seen("x-attest-dpop") == nil)
        }
    }

    @Test func routeDemandsGetTheirCodes() async throws {
        let routes =
            "- {path: /other, apps: [other]}\n- {path: /fresh, max_attestation_age: 1m}\n- {path: /strong, tier: strong}\n- {path: /a}"
        try await withPipeline {
            $0.routes = routes
            $0.limits = "max_signed_body: 1KiB"
            $0.edit = { $0.replacing("apps:\n", with: "apps:\n  other: {apple: {app_ids: [ABCDE12345.other]}}\n") }
        } test: { fixture in
            let app = try await fixture.iPhone { $0.category = 2 }.enroll()
            fixture.clock.advance(.minutes(2))
            for (path, code) in [
                ("/other", "app_not_allowed"), ("/fresh", "attestation_stale"), ("/strong", "tier_insufficient"),
                ("/b", "no_route"), ("/A", "path_ambiguous"),
            ] {
                #expect(try await fixture.outcome(app.sign(get(path))) == code)
            }
            try await app.renew(withEvidence: true)
            #expect(try await app.call(get("/fresh")).status == 200)
            for (size, code) in [(1024, "200"), (1025, "body_too_large")] {
                #expect(try await app.call(Request("PUT", "/a", body: .random(size))).outcome == code)
            }
        }
    }

    @Test func aRefusalTellsTheOperatorWhatItDoesNotTellTheClient() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.android { $0.root() }.enroll()
            let request = try await app.sign(
                Request(
                    "POST", "/a\"b?secret=query",
                    headers: [("Authorization", "secret-user"), ("traceparent", "00-trace")], body: "secret-body".bytes)
            )
            let response = try await fixture.client.send(request)
            #expect(
                response.headers["content-type"]?.text == "application/problem+json"
                    && response.json.members?.map(\.name) == ["code", "action", "title", "status", "request_id"])
            let line = try await fixture.logLine(of: response)
            #expect(
                ["route", "install", "tier", "outcome", "path", "traceparent"].map { line[$0].string } == [
                    "/**", app.installID, "low", "refused", "/a\"b", "00-trace",
                ])
            #expect(
                line["detail"].string?.contains("boot: expected verified, saw unverified") == true
                    && line["duration_ms"].isNumber)
            #expect(
                !["secret", app.token, request.head.headers["dpop"]!.text].contains(where: fixture.logText.contains))
        }
    }

    @Test(arguments: StoreKind.allCases) func aRevocationOrDeletionReachesTokenRoutes(store: StoreKind) async throws {
        try await withGateway {
            $0.store = store
        } test: { fixture in
            let revoked = try await fixture.iPhone().enroll()
            let deleted = try await fixture.android().enroll()
            if store == .redis { revoked.client = try await fixture.addGateway() }
            #expect(try await revoked.call(get("/token/a"), .token).status == 200)
            #expect(
                try await attestgate("installs", "revoke", revoked.installID, "--policy", fixture.writePolicy()).status
                    == 0
            )
            #expect(try await fixture.admin("DELETE", "/api/installs/" + deleted.installID).status == 200)
            try await eventually("the revocation") {
                try await revoked.call(get("/token/a"), .token).outcome == "install_revoked"
            }
            try await eventually("the deletion") { try await deleted.call(get("/a")).outcome == "install_unknown" }
            fixture.clock.advance(.seconds(1))
            #expect(try await deleted.enroll().call(get("/a")).status == 200)
        }
    }
}
