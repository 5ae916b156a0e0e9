import TestSupport
import Testing

struct EnrolmentTests {
    @Test(arguments: StoreKind.allCases) func eachPlatformGetsATokenBoundToItsKey(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
        } test: { fixture async throws in
            let apps = [
                try fixture.iPhone(), try fixture.android(), try fixture.android { $0.tokens = .classic },
                try fixture.debug(),
            ]
            for app in apps { try await app.enroll() }
            #expect(
                apps.map(\.tier) == ["strong", "strong", "strong", "debug"]
                    && apps[0].installID == apps[0].iPhone.keyID.base64URL)
            #expect(
                apps.map { $0.claims["platform"].string } == ["apple", "android", "android", "debug"]
                    && apps[1].installID == apps[1].device.thumbprint)
            for app in apps {
                let claims = app.claims
                #expect(
                    claims["cnf"]["jkt"].string == app.device.thumbprint && claims["sub"].string == app.installID
                        && claims["aud"].string == "shop")
                #expect(claims["exp"].int == fixture.clock.now.seconds + 600)
            }
            #expect(fixture.mock.with { [$0.calls[.decode], $0.calls[.token]] } == [1, 1])
        }
    }

    @Test(arguments: [
        (Defect.untrustedRoot, "evidence_invalid unknown_root"), (.badSignature, "evidence_invalid untrusted_chain"),
        (.expiredCertificate, "evidence_invalid untrusted_chain"), (.wrongBinding, "binding_mismatch nonce_mismatch"),
        (.wrongApp, "app_mismatch wrong_app"),
        (.resigned, "app_mismatch wrong_app"), (.wrongKey, "evidence_invalid key_mismatch"),
        (.counterNotZero, "evidence_invalid counter_not_zero"),
        (.unknownEnvironment, "evidence_invalid unknown_environment"),
        (.untrustedReceipt, "evidence_invalid receipt_invalid"),
        (.unmarkedReceiptSigner, "evidence_invalid receipt_invalid"), (.staleReceipt, "evidence_invalid receipt_stale"),
        (.receiptForOtherKey, "evidence_invalid receipt_mismatch"),
        (.receiptForOtherApp, "evidence_invalid receipt_mismatch"),
        (.receiptForOtherHash, "evidence_invalid receipt_mismatch"),
    ])
    func anAppleDefectGetsItsCodeAndConsumesNothing(defect: Defect, expected: String) async throws {
        try await withPipeline { fixture in
            let app = try fixture.iPhone { $0.defect = defect }
            let challenge = try await app.challenge("enroll")
            #expect(try await fixture.why(app.enrolment(challenge: challenge)) == expected)
            app.device.defect = nil
            #expect(try await fixture.outcome(app.enrolment(challenge: challenge)) == "200")
        }
    }

    @Test(arguments: [
        (Defect.untrustedRoot, "evidence_invalid unknown_root"), (.badSignature, "evidence_invalid bad_signature"),
        (.expiredCertificate, "evidence_invalid expired"),
        (.extendedChain, "evidence_invalid extension_not_only_in_leaf"),
        (.softwareKey, "evidence_invalid not_hardware_backed"),
        (.importedKey, "evidence_invalid not_hardware_backed"), (.wrongBinding, "binding_mismatch challenge_mismatch"),
        (.wrongKey, "binding_mismatch key_mismatch"),
        (.wrongApp, "app_mismatch wrong_package"), (.resigned, "app_mismatch wrong_certificate"),
        (.unknownPackage, "app_unidentified unidentified_app"),
    ])
    func aChainDefectGetsItsCode(defect: Defect, expected: String) async throws {
        try await withPipeline { fixture async throws in
            #expect(
                try await fixture.why(
                    fixture.android {
                        $0.defect = defect
                        $0.tokens = .none
                    }.enrolment()) == expected)
        }
    }

    @Test(arguments: [
        (Defect.wrongBinding, "binding_mismatch"), (.wrongApp, "app_mismatch"), (.resigned, "app_mismatch"),
        (.badSignature, "evidence_invalid"), (.staleVerdict, "evidence_invalid"),
    ])
    func aVerdictDefectGetsItsCode(defect: Defect, expected: String) async throws {
        try await withPipeline { fixture async throws in
            for tokens in [SimulatedAndroid.Tokens.standard, .classic] {
                #expect(
                    try await fixture.outcome(
                        fixture.android {
                            $0.defect = defect
                            $0.tokens = tokens
                            $0.sendsChain = false
                        }.enrolment())
                        == expected)
            }
        }
    }

    @Test func genuineButWeakDevicesEnrolWithALowerTier() async throws {
        try await withPipeline { fixture async throws in
            let mac = { (blob: Bytes?) in
                try fixture.iPhone {
                    $0.platform = "macosx"
                    $0.category = 6
                    $0.accessControl = blob
                }
            }
            let cases: [(SimulatedApp, String)] = [
                (
                    try fixture.iPhone {
                        $0.category = nil
                        $0.bundleVersion = nil
                        $0.platform = nil
                    }, "strong"
                ),
                (try fixture.iPhone { $0.category = 2 }, "standard"),
                (try fixture.iPhone { $0.category = 3 }, "low"),
                (try fixture.iPhone { $0.isProduction = false }, "low"),
                (try fixture.iPhone { $0.accessControl = [1] }, "strong"),
                (try mac(SimulatedIPhone.secureMacBlob), "standard"), (try mac([1]), "low"), (try mac(nil), "low"),
                (try fixture.android { $0.labels = ["MEETS_DEVICE_INTEGRITY"] }, "standard"),
                (try fixture.android { $0.root() }, "low"),
                (try fixture.android { $0.isLocked = false }, "low"),
                (try fixture.android { $0.sendsChain = false }, "low"),
                (try fixture.android { $0.tokens = .none }, "low"),
                (try fixture.android { $0.defect = .softwareKey }, "low"),
                (try fixture.android { $0.recognition = "UNEVALUATED" }, "low"),
                (try fixture.android { $0.labels = [] }, "low"),
                (
                    try fixture.android {
                        $0.editVerdict = { $0["testingDetails"] = .of(["isTestingResponse": true]) }
                    },
                    "low"
                ),
            ]
            for (index, (app, tier)) in cases.enumerated() {
                #expect(try await app.enroll().tier == tier, "case \(index)")
            }
        }
    }

    @Test func anAndroidPhoneNeedsSomeEvidenceThatCounts() async throws {
        try await withPipeline { fixture in
            let app = try fixture.android()
            app.android.defect = .falseStrongBox
            #expect(try await fixture.details(of: app.enroll())["facts"]["key"].string == "tee")
            app.android.sendsChain = false
            app.android.labels = []
            #expect(try await fixture.why(app.enrolment()) == "evidence_invalid no_evidence")
            app.android.tokens = .none
            #expect(try await fixture.why(app.enrolment()) == "evidence_invalid no_evidence")
            app.android.package = "com.other"
            let refusal = try await fixture.outcome(app.enrolment())
            #expect(refusal == "app_mismatch")
        }
    }

    @Test(arguments: StoreKind.allCases) func aChallengeServesItsPurposeOnceAndNotForLong(store: StoreKind) async throws
    {
        try await withPipeline {
            $0.store = store
        } test: { fixture in
            let app = try fixture.android()
            let session = try await app.challenge("session")
            let challenge = try await app.challenge("enroll")
            #expect(try await fixture.outcome(app.enrolment(challenge: session)) == "challenge_invalid")
            #expect(try await fixture.outcome(app.enrolment(challenge: "short")) == "challenge_invalid")
            let request = try await app.enrolment(challenge: challenge)
            try await app.obtainToken(by: request)
            #expect(try await fixture.outcome(request) == "proof_replayed")
            #expect(try await fixture.outcome(app.enrolment(challenge: challenge)) == "challenge_invalid")
            #expect(try await fixture.outcome(app.renewal(withEvidence: false, challenge: session)) == "200")
            let late = try await app.enrolment()
            fixture.clock.advance(.minutes(2))
            #expect(try await fixture.outcome(late) == "challenge_invalid")
            #expect(fixture.mock.with { $0.calls[.decode] } == 1)
        }
    }

    @Test func malformedInputGetsItsCodeAndConsumesNothing() async throws {
        try await withPipeline { fixture in
            let app = try fixture.iPhone()
            let challenge = try await app.challenge("enroll")
            let android = "{\"platform\":\"android\",\"package\":\"\(Simulation.package)\","
            let cases = [
                ("", "request_malformed"), ("[]", "request_malformed"), ("{\"platform\":\"web\"}", "request_malformed"),
                ("{\"platform\":\"apple\"}", "request_malformed"),
                (String(repeating: "[", count: 5000), "request_malformed"),
                (String(repeating: " ", count: 128 << 10 + 1), "body_too_large"),
                ("{\"platform\":\"apple\",\"attestation\":\"!\"}", "evidence_invalid"),
                ("{\"platform\":\"apple\",\"attestation\":\"n/8=\"}", "evidence_invalid"),
                (android + "\"key_attestation\":[1]}", "request_malformed"),
                (android + "\"key_attestation\":[\"MAA=\"]}", "evidence_invalid"),
                (android + "\"integrity_token\":\"a.b.c.d.e\"}", "evidence_invalid"),
                ("{\"platform\":\"debug\",\"credential\":\"guess\"}", "evidence_invalid"),
            ]
            for (body, code) in cases {
                #expect(
                    try await fixture.outcome(
                        app.prove(Request("POST", "/attest/v1/enroll", body: body.bytes), .of(["nonce": challenge])))
                        == code, "\(body.prefix(60))")
            }
            let request = try await app.enrolment(challenge: challenge)
            #expect(
                try await [
                    fixture.outcome(request.with("DPoP", nil)), fixture.outcome(request.with("DPoP", "a.b.c")),
                    fixture.outcome(request),
                ] == ["proof_missing", "proof_invalid", "200"])
            #expect(
                try await [fixture.outcome(get("/attest/v1/enroll")), fixture.outcome(get("/attest/v1/other"))] == [
                    "method_not_allowed", "no_route",
                ])
            #expect(
                try await fixture.outcome(Request(post: "/attest/v1/challenge", .of(["purpose": "init"])))
                    == "request_malformed")
        }
    }

    @Test func aRequestHashAtEnrolmentIsCheckedToo() async throws {
        try await withPipeline { fixture in
            let app = try fixture.iPhone()
            let challenge = try await fixture.iPhone().challenge("enroll")
            let request = try await app.enrolment(challenge: challenge)
            let right = ("POST\n/attest/v1/enroll\n\n".bytes + request.body).sha256
            var outcomes: [String] = []
            for hash in [right.sha256, right] {
                outcomes.append(
                    try await fixture.outcome(app.prove(request, .of(["nonce": challenge, "rh": hash.base64URL]))))
            }
            #expect(outcomes == ["request_mismatch", "200"])
        }
    }

    @Test func evidenceCannotBeMovedToAnotherSessionKey() async throws {
        try await withPipeline { fixture in
            let victim = try fixture.iPhone()
            let thief = try fixture.iPhone()
            let challenge = try await victim.challenge("enroll")
            #expect(
                try await fixture.outcome(
                    thief.prove(victim.enrolment(challenge: challenge), .of(["nonce": challenge])))
                    == "binding_mismatch")
        }
    }

    @Test func enrollingAgainKeepsTheCounterAndTheRevocation() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            try await app.renew(withEvidence: true)
            try await app.enroll().iPhone.counter = 0
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == "counter_stale")
            #expect(try await fixture.admin("POST", "/api/installs/\(app.installID)/revoke").status == 200)
            #expect(
                try await [fixture.outcome(app.enrolment()), fixture.outcome(app.renewal(withEvidence: true))] == [
                    "install_revoked", "install_revoked",
                ])
        }
    }

    @Test(arguments: StoreKind.allCases) func anIdleAddressDoesNotRefillTheFleetsAllowance(store: StoreKind)
        async throws
    {
        try await withPipeline {
            $0.store = store
            $0.limits = "enrollments: 10/h"
        } test: { fixture in
            var outcomes: [String] = []
            for host in Array(1...10) + [1, 11] {
                let request = Request(post: "/attest/v1/challenge", .of(["purpose": "enroll"]))
                outcomes.append(try await fixture.outcome(request, via: fixture.client(at: "12.0.0.\(host)")))
            }
            #expect(outcomes == Array(repeating: "200", count: 10) + ["rate_limited", "rate_limited"])
        }
    }

    @Test func enrolmentIsPacedForTheFleetAndForEachAddress() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.limits = "enrollments: 3/s, per_address: 30/m"
            $0.top = "trusted_proxies: [127.0.0.1]"
        } test: { fixture in
            let replicas = [fixture.client, try await fixture.addGateway()]
            func ask(_ purpose: String, from address: String, _ turn: Int) async throws -> Response {
                try await replicas[turn % 2].send(
                    Request(post: "/attest/v1/challenge", .of(["purpose": purpose])).with("X-Forwarded-For", address))
            }
            var enrol = [Response]()
            var renew = [Response]()
            for turn in 0..<33 {
                enrol.append(try await ask("enroll", from: "192.0.2.\(turn)", turn))
                renew.append(try await ask("session", from: "2001:db8::\(turn)", turn))
            }
            #expect(
                enrol.count { $0.status == 200 } == 3 && renew.count { $0.status == 200 } == 30
                    && renew[32].outcome == "rate_limited")
            #expect(Set(enrol.compactMap { $0.headers["retry-after"]?.decimal }).count > 3)
        }
    }
}

struct RenewalTests {
    @Test func theSessionKeyAloneRenewsUntilTheEvidenceIsOld() async throws {
        try await withPipeline { fixture in
            let apps = [try await fixture.iPhone().enroll(), try await fixture.android().enroll()]
            // A day of renewals costs the one decode of the enrolment.
            for _ in 1..<160 {
                fixture.clock.advance(.minutes(9))
                for app in apps { try await app.renew() }
            }
            #expect(fixture.mock.with { $0.calls[.decode] } == 1)
            fixture.clock.advance(.minutes(9))
            for app in apps {
                #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "attestation_stale")
                try await app.renew(withEvidence: true)
                try await app.renew()
                #expect(app.tier == "strong")
            }
        }
    }

    @Test func onlyAnAssertionBringsANewSessionKey() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            let android = try await fixture.android().enroll()
            let old = app.iPhone.sessionKey
            app.iPhone.sessionKey = try PrivateKey(generating: .p256)
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "proof_invalid")
            try await app.renew(withEvidence: true)
            #expect(try await app.call(get("/a")).status == 200)
            app.iPhone.sessionKey = old
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "proof_invalid")

            let thief = try fixture.android()
            let challenge = try await android.challenge("session")
            let body = JSON.of([
                "install_id": android.installID,
                "integrity_token": try thief.device.evidence(
                    over: "session.\(challenge).\(thief.device.thumbprint)".bytes),
            ])
            #expect(
                try await fixture.outcome(
                    thief.prove(Request(post: "/attest/v1/session", body), .of(["nonce": challenge])))
                    == "proof_invalid")
            let stranger = Request(post: "/attest/v1/session", .of(["install_id": Bytes.random(32).base64]))
            #expect(try await fixture.outcome(thief.prove(stranger, .of(["nonce": challenge]))) == "install_unknown")
        }
    }

    @Test(arguments: [
        (Defect.badSignature, "evidence_invalid"), (.singleHash, "evidence_invalid"),
        (.wrongBinding, "evidence_invalid"), (.wrongApp, "app_mismatch"),
    ])
    func anAssertionDefectGetsItsCode(defect: Defect, expected: String) async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            app.device.defect = defect
            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == expected)
            #expect(try await fixture.details(of: app)["counter"].int == 0)
        }
    }

    @Test func freshEvidenceReplacesOnlyTheFactsThatItCarries() async throws {
        try await withPipeline { fixture in
            let iPhone = try await fixture.iPhone().enroll()
            let android = try await fixture.android().enroll()
            iPhone.iPhone.category = 2
            iPhone.iPhone.bundleVersion = "121"
            try await iPhone.renew(withEvidence: true)
            for (category, isFlagged) in [(UInt32?.none, true), (4, false)] {
                iPhone.iPhone.category = category
                iPhone.iPhone.bundleVersion = nil
                iPhone.iPhone.flagsExtensions = isFlagged
                try await iPhone.renew(withEvidence: true)
                #expect(iPhone.tier == "standard" && iPhone.claims["app_version"].string == "121")
            }
            android.android.labels = []
            try await android.renew(withEvidence: true)
            let facts = try await fixture.details(of: android)["facts"]
            #expect(android.tier == "low" && facts["device"] == .null && facts["key"].string == "tee")
        }
    }

    @Test func anAndroidInstallWithoutAVerdictRenewsWithItsPlayFactsUnreported() async throws {
        try await withPipeline { fixture in
            let never = try await fixture.android { $0.tokens = .none }.enroll()
            let had = try await fixture.android().enroll()
            fixture.clock.advance(.days(2))
            try await never.renew()
            try await had.obtainToken(by: had.renewal(withEvidence: false).with("X-Attest-Unavailable", "-3"))
            #expect(never.tier == "low" && had.tier == "low")
            #expect(try await fixture.outcome(had.renewal(withEvidence: false)) == "attestation_stale")
        }
    }

    @Test func aDebugInstallLastsAsLongAsItsCredential() async throws {
        try await withPipeline {
            $0.edit = { $0.replacing("2049-01-01", with: (Timestamp.now + .days(1)).description) }
        } test: { fixture in
            let app = try await fixture.debug().enroll()
            #expect(
                try await [app.call(get("/debug/a"), .attested).outcome, app.call(get("/low/a")).outcome] == [
                    "200", "tier_insufficient",
                ])
            try await app.renew()
            fixture.clock.advance(.days(2))
            #expect(
                try await [
                    fixture.outcome(app.renewal(withEvidence: false)), fixture.outcome(fixture.debug().enrolment()),
                ] == [
                    "evidence_invalid", "evidence_invalid",
                ])
        }
    }

    @Test func sessionKeysRotate() async throws {
        try await withPipeline { fixture in
            let old = try await fixture.iPhone().enroll()
            let new = try fixture.iPhone()
            try fixture.scratch.write("next.pem", PrivateKey(generating: .p256).pem)
            try await fixture.reload { $0.session = "keys: [next.pem, session.pem]" }
            #expect(try await [old.call(get("/a")).outcome, new.enroll().call(get("/a")).outcome] == ["200", "200"])
            #expect(
                try await fixture.client.send(get("/attest/v1/jwks.json")).json["keys"].array?.map { $0["d"] } == [
                    .null, .null,
                ])
            try await fixture.reload { $0.session = "keys: [next.pem]" }
            #expect(try await [old.call(get("/a")).outcome, new.call(get("/a")).outcome] == ["token_invalid", "200"])
        }
    }
}
