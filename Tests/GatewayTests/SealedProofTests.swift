import TestSupport
import Testing

extension GatewayFixture {
    /// An iPhone that has enrolled, and asked for a seal.
    func sealingPhone() async throws -> SimulatedApp {
        let app = try iPhone()
        app.asksForSeal = true
        return try await app.enroll()
    }
}

struct SealedProofTests {
    private func withSeals(_ methods: String = "get, HEAD", test: (GatewayFixture) async throws -> Void) async throws {
        try await withPipeline({ $0.session += ", sealed_methods: [\(methods)]" }, test: test)
    }

    @Test func aSealSatisfiesDPoPAndSignedRoutes() async throws {
        try await withSeals { fixture async throws in
            let app = try await fixture.sealingPhone()
            #expect(app.seal?.methods == ["GET", "HEAD"] && app.seal?.key.count == 32)
            for path in ["/token/a", "/dpop/a", "/a?b=c"] {
                let response = try await fixture.client.send(app.sealed(get(path, ("Authorization", "Bearer a"))))
                #expect(response.seen("x-attest-proof") == "sealed" && response.seen("dpop") == nil)
            }
            let unusual = JSON.of(["alg": "HS256", "kid": "a", "typ": "sealed+jwt"])
            #expect(try await fixture.outcome(app.sealed(get("/a"), header: unusual)) == "200")
            #expect(try await app.call(get("/a")).seen("x-attest-proof") == "signed")
            #expect(try await fixture.outcome(app.sealed(get("/dpop/a"), claims: .of(["rh": JSON.null]))) == "200")
        }
    }

    @Test func aSealIsGoodOnce() async throws {
        try await withSeals { fixture async throws in
            let app = try await fixture.sealingPhone()
            let request = try app.sealed(get("/a"), claims: .of(["jti": "one"]))
            #expect(
                try await fixture.outcomes(atOnce: [request, request, request]) == ["200": 1, "proof_replayed": 2])
            #expect(try await fixture.outcome(app.sign(get("/a"), claims: .of(["jti": "one"]))) == "proof_replayed")
        }
    }

    @Test func eachBrokenPartOfASealGetsItsCode() async throws {
        try await withSeals("GET, POST") { fixture async throws in
            let app = try await fixture.sealingPhone()
            let request = Request("POST", "/a?q=1", headers: [("Authorization", "Bearer a")], body: [1, 2])
            let claims: [(JSON, String)] = [
                (.of(["htm": "GET"]), "proof_invalid htm"), (.of(["htu": app.origin + "/b"]), "proof_invalid htu"),
                (.of(["ath": JSON.null]), "proof_invalid ath"), (.of(["jti": JSON.null]), "proof_invalid malformed"),
                (.of(["rh": JSON.null]), "proof_missing proof_level"),
                (.of(["nonce": Bytes.random(32).base64URL]), "challenge_invalid not_live"),
            ]
            for (change, expected) in claims {
                #expect(try await fixture.why(app.sealed(request, claims: change)) == expected, "\(change.serialized)")
            }
            for (type, algorithm) in [("sealed+jwt", "none"), ("sealed+jwt", "ES256"), ("dpop+jwt", "HS256")] {
                let header = JSON.of(["typ": type, "alg": algorithm])
                #expect(try await fixture.why(app.sealed(request, header: header)) == "proof_invalid malformed")
            }

            let sealed = try app.sealed(request)
            var query = sealed
            var body = sealed
            query.head.target = "/a?q=2".slice
            body.body = [1, 3]
            for changed in [query, body, sealed.with("Authorization", "Bearer b")] {
                #expect(try await fixture.outcome(changed) == "request_mismatch")
            }
            let jws = try JWS(sealed.head.headers["dpop"]!)
            for code in [[], Bytes(jws.signature.prefix(16)), jws.signature + [0], .random(32)] {
                let forged = sealed.with("DPoP", jws.signingInput.text + "." + code.base64URL)
                #expect(try await fixture.why(forged) == "proof_invalid bad_seal")
            }
            // None of these has spent the honest request's proof.
            #expect(try await fixture.outcome(sealed) == "200")
        }
    }

    @Test func aSealIsRefusedForAnotherMethod() async throws {
        try await withPipeline {
            $0.session += ", sealed_methods: [GET, HEAD]"
            $0.routes = "- {path: /**, method_override: true}"
        } test: { fixture async throws in
            let app = try await fixture.sealingPhone()
            for method in ["POST", "DELETE"] {
                #expect(try await fixture.why(app.sealed(Request(method, "/a"))) == "proof_invalid sealed_method")
            }
            for request in [
                get("/a", ("X-HTTP-Method-Override", "DELETE")), get("/a", ("X_Method_Override", "HEAD, put")),
                get("/a?_method=DELETE"), get("/a?b=c&%5Fmethod=post"),
                get("/a?_method=" + String(repeating: "A", count: 100)),
            ] {
                #expect(try await fixture.why(app.sealed(request)) == "proof_invalid sealed_override")
            }
            #expect(try await fixture.outcome(app.sealed(get("/a", ("X-HTTP-Method-Override", "head")))) == "200")
        }
    }

    @Test func aSealIsRefusedWithAnotherToken() async throws {
        try await withSeals { fixture async throws in
            let app = try await fixture.sealingPhone()
            let other = try await fixture.sealingPhone()
            let first = app.seal
            let moved = try app.sealed(get("/a")).with("X-Attest-Token", other.token)
            #expect(try await fixture.why(moved) == "proof_invalid ath")

            try await app.renew()
            for holder in [app, other] {
                #expect(try await fixture.outcome(holder.sealed(get("/a"))) == "200")
                holder.seal = first
                #expect(try await fixture.why(holder.sealed(get("/a"))) == "proof_invalid bad_seal")
            }
        }
    }

    @Test func aTokenThatCameWithoutASealTakesNone() async throws {
        try await withSeals { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            #expect(app.seal == nil && app.claims["seal"] == .null)
            app.seal = try await fixture.sealingPhone().seal
            #expect(try await fixture.why(app.sealed(get("/a"))) == "proof_invalid no_seal")
        }
    }

    @Test func aSealNeverSatisfiesAnAttestedRoute() async throws {
        try await withSeals { fixture async throws in
            let app = try await fixture.sealingPhone()
            let request = get("/attested/a")
            #expect(try await fixture.outcome(app.sealed(request)) == "evidence_required")

            let attested = try await app.sign(request, .attested)
            let nonce = try JWS(attested.head.headers["dpop"]!).payload()["nonce"]
            let sealed = try app.sealed(request, claims: .of(["nonce": nonce]))
                .with("X-Attest-Evidence", attested.head.headers["x-attest-evidence"]?.text)
            #expect(try await fixture.why(sealed) == "proof_invalid sealed_evidence")
            #expect(try await fixture.outcome(attested) == "200")
        }
    }

    @Test func aSealIsRefusedAtTheGatewaysOwnEndpoints() async throws {
        try await withPipeline {
            $0.session += ", sealed_methods: [POST]"
            $0.routes = "- {path: /**, grants: true}"
        } test: { fixture async throws in
            let app = try await fixture.sealingPhone()
            let grant = Request(post: "/attest/v1/grant", .of(["method": "PUT", "target": "/a"]))
            #expect(try await fixture.why(app.sealed(grant)) == "proof_invalid sealed_endpoint")
            #expect(try await app.call(grant).status == 200)
            for signed in [try await app.renewal(withEvidence: false), try await app.enrolment()] {
                let claims = try JWS(signed.head.headers["dpop"]!).payload()
                #expect(try await fixture.why(app.sealed(signed, claims: claims)) == "proof_invalid malformed")
            }
        }
    }

    @Test func aSealIsRefusedWhereThePolicyHasItOff() async throws {
        try await withSeals { fixture async throws in
            let app = try await fixture.sealingPhone()
            #expect(try await fixture.outcome(app.sealed(get("/a"))) == "200")
            try await fixture.reload { $0.session = "keys: [session.pem]" }
            #expect(try await fixture.why(app.sealed(get("/a"))) == "proof_invalid sealing_off")
            #expect(try await app.call(get("/a")).status == 200)
            try await app.renew()
            #expect(app.seal == nil && app.claims["seal"] == .null)
        }
    }

    @Test func aSealStartsNoStepUp() async throws {
        try await withPipeline {
            $0.session += ", sealed_methods: [GET]"
            $0.routes = "- {path: /pay, tier: strong, step_up: true}\n- {path: /**, tier: low}"
        } test: { fixture async throws in
            let app = try fixture.android { $0.root() }
            app.asksForSeal = true
            try await app.enroll()
            let login = get("/login", ("X-Sample-User", "ann"), ("X-Sample-Step-Up", "60"))
            #expect(try await fixture.outcome(app.sealed(login)) == "200")
            try await eventually("a note in the log") { fixture.logText.contains("no step-up starts") }
            #expect(try await app.call(get("/pay")).outcome == "step_up_required")
            _ = try await app.call(login)
            #expect(try await fixture.client.send(app.sealed(get("/pay"))).seen("x-attest-step-up-user") == "ann")
        }
    }

    @Test func aSealEndsWithItsTokenAndItsInstall() async throws {
        try await withSeals { fixture async throws in
            let app = try await fixture.sealingPhone()
            let revoked = try await fixture.sealingPhone()
            for each in [app, revoked] { #expect(try await fixture.outcome(each.sealed(get("/a"))) == "200") }
            _ = try await fixture.admin("POST", "/api/installs/\(revoked.installID)/revoke")
            try await fixture.catchUp()
            #expect(try await fixture.outcome(revoked.sealed(get("/a"))) == "install_revoked")
            fixture.clock.advance(.minutes(10))
            #expect(try await fixture.outcome(app.sealed(get("/a"))) == "token_expired")
        }
    }

    @Test func anUnusableEphemeralKeyIsRefusedBeforeAnythingIsSpent() async throws {
        try await withSeals { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            let challenge = try await app.challenge("session")
            let renewal = try await app.renewal(withEvidence: false, challenge: challenge)
            var offCurve = try AgreementKey().publicKey.jwk
            var secret = offCurve
            offCurve["y"] = offCurve["x"]
            secret["d"] = "AA".json
            for key in [offCurve, secret, "text".json] {
                let request = try app.prove(renewal, .of(["nonce": challenge, "epk": key]))
                #expect(try await fixture.why(request) == "proof_invalid epk")
            }
            try await fixture.reload { $0.session = "keys: [session.pem]" }
            #expect(try await fixture.why(app.prove(renewal, .of(["nonce": challenge, "epk": offCurve]))) == "200")
        }
    }
}
