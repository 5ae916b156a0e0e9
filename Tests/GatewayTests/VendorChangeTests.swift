import KeyAttestation
import TestSupport
import Testing

/// A new root, algorithm or signing certificate at Apple or Google.
struct VendorChangeTests {
    private func alert(_ cause: AlertCause, _ fixture: GatewayFixture) async throws -> String {
        try await eventually("the alert \(cause)") { !fixture.alerts(cause).isEmpty }
        return fixture.alerts(cause).last?["detail"].string ?? ""
    }

    private func counts(_ fixture: GatewayFixture) async throws -> [String] {
        try await fixture.series(.unknownEvidence).map {
            "\($0["platform"].string ?? "") \($0["reason"].string ?? "") \($0["value"].int ?? 0)"
        }.sorted()
    }

    /// The same bytes, but signed with SHA-224.
    private func relabelled(_ der: Bytes) -> Bytes {
        Bytes(der.replacing(DER.identifier("1.2.840.10045.4.3.2"), with: DER.identifier("1.2.840.10045.4.3.1")))
    }

    @Test func aNewRootIsAnAlertAndCanBeAddedBesideTheOthers() async throws {
        let next = try Simulation()
        try await withPipeline { fixture in
            func iPhone() throws -> SimulatedApp {
                SimulatedApp(try SimulatedIPhone(next, clock: fixture.clock.read), fixture.client)
            }
            func android() throws -> SimulatedApp {
                let phone = try SimulatedAndroid(next, clock: fixture.clock.read)
                phone.tokens = .none
                return SimulatedApp(phone, fixture.client)
            }
            #expect(try await fixture.why(android().enrolment()) == "evidence_invalid unknown_root")
            let told = try await alert(.unknownRoot, fixture)
            #expect(told.contains(next.googleRoot.certificate.der.sha256.hex) && told.contains("`extra_roots.google`"))
            #expect(told.contains("Anyone can forge") && !told.contains("Simulated"))

            // The same root is not told of again that day, so it hides no other.
            fixture.clock.advance(.hours(2))
            #expect(try await fixture.why(android().enrolment()) == "evidence_invalid unknown_root")
            for _ in 0..<5 { _ = try await fixture.why(fixture.android { $0.defect = .untrustedRoot }.enrolment()) }
            #expect(try await fixture.why(iPhone().enrolment()) == "evidence_invalid unknown_root")
            try await eventually("the other alerts") { fixture.alerts(.unknownRoot).count == 3 }
            #expect(fixture.alerts(.unknownRoot).count { $0["detail"].string == told } == 1)
            #expect(try await counts(fixture) == ["android unknown_root 7", "apple unknown_root 1"])

            for (name, root) in [
                ("a", next.appleRoot), ("r", next.receiptRoot), ("g", next.googleRoot), ("i", next.droidCA2),
            ] {
                try fixture.scratch.write(name + ".pem", root.certificate.pem)
            }
            try await fixture.reload { $0.top = "extra_roots: {apple: a.pem, apple_receipts: r.pem, google: g.pem}" }
            for app in [try iPhone(), try android(), try fixture.iPhone(), try fixture.android()] {
                try await app.enroll()
            }
            let error = await #expect(throws: PolicyError.self) {
                try await fixture.reload { $0.top = "extra_roots: {google: i.pem}" }
            }
            #expect(error.map { "\($0)" }?.contains("no root") == true)
        }
    }

    @Test func aNewSigningCertificateIsNamed() async throws {
        try await withPipeline { fixture in
            let digest = "another certificate".sha256
            let repackaged = try fixture.android {
                $0.defect = .resigned
                $0.sendsChain = false
            }
            #expect(try await fixture.why(repackaged.enrolment()) == "app_mismatch wrong_certificate")
            #expect(try await counts(fixture) == [])
            #expect(
                try await fixture.why(fixture.android { $0.defect = .resigned }.enrolment())
                    == "app_mismatch wrong_certificate")
            let unproven = try await alert(.unknownCertificate, fixture)
            #expect(unproven.contains(digest.hex) && unproven.contains("repackaged"))
            let upgraded = try fixture.android {
                $0.editVerdict = { $0["appIntegrity"]["certificateSha256Digest"] = [digest.base64URL].json }
            }
            #expect(try await fixture.why(upgraded.enrolment()) == "app_mismatch wrong_certificate")
            #expect(try await alert(.unknownPlayCertificate, fixture).contains(digest.hex))

            // After a key upgrade the chain and the verdict name different certificates.
            try await fixture.reload {
                $0.edit = { $0.replacing("certificates: [", with: "certificates: ['SHA256: \(digest.hex)', ") }
            }
            #expect(try await upgraded.enroll().tier == "strong")
        }
    }

    @Test func aNewAlgorithmHasItsOwnReason() async throws {
        try await withPipeline { fixture in
            let header = JSON.of(["alg": "ML-KEM-768", "enc": "A256GCM"])
            let token = try SimulatedAndroid.encrypt("", key: simulation.playDecryptionKey, header: header)
            let phone = ChangedPhone(try SimulatedAndroid(simulation, clock: fixture.clock.read)) {
                $0["integrity_token"] = token.json
            }
            #expect(
                try await fixture.why(SimulatedApp(phone, fixture.client).enrolment())
                    == "evidence_invalid unknown_algorithm")
            #expect(try await alert(.unknownAlgorithm, fixture).contains("ML-KEM-768"))

            let android = ChangedPhone(try SimulatedAndroid(simulation, clock: fixture.clock.read)) {
                $0["integrity_token"] = .null
                $0["key_attestation"] =
                    $0["key_attestation"].strings.map { relabelled($0.base64Decoded ?? []).base64 }.json
            }
            let iPhone = ChangedPhone(try SimulatedIPhone(simulation, clock: fixture.clock.read)) {
                $0["attestation"] = relabelled($0["attestation"].string?.base64Decoded ?? []).base64.json
            }
            for phone in [android, iPhone] {
                #expect(
                    try await fixture.why(SimulatedApp(phone, fixture.client).enrolment())
                        == "evidence_invalid unknown_algorithm")
            }
            #expect(try await counts(fixture) == ["android unknown_algorithm 2", "apple unknown_algorithm 1"])
            try await eventually("Apple's alert") { fixture.logText.contains("algorithm 1.2.840.10045.4.3.1, which") }
        }
    }

    @Test func aChainMayStopBelowItsRootIfThatRootSignedIt() throws {
        let verifier = ChainVerifier(roots: [simulation.googleRoot.certificate])
        let phone = try SimulatedAndroid(simulation)
        phone.isRemotelyProvisioned = true
        let chain = try phone.chain(challenge: []).map(\.der)
        let found = try verifier.verify(chain.dropLast(), revoked: .empty, at: .now)
        #expect(found.provisioning == .remote && found.certificates.map(\.der) == chain)
        // The same names, under other keys.
        let forged = try SimulatedAndroid(Simulation()).chain(challenge: []).map(\.der)
        #expect(throws: KeyAttestationRejection.unknownRoot) {
            try verifier.verify(forged.dropLast(), revoked: .empty, at: .now)
        }
    }
}

/// A phone whose enrolment is changed on its way.
private final class ChangedPhone: SimulatedDevice {
    private let phone: any SimulatedDevice
    private let change: (inout JSON) -> Void
    var defect: Defect?
    var sessionKey: PrivateKey { phone.sessionKey }
    var evidenceMember: String? { phone.evidenceMember }

    init(_ phone: any SimulatedDevice, change: @escaping (inout JSON) -> Void) {
        self.phone = phone
        self.change = change
    }

    func enrolment(challenge: String) throws -> JSON {
        var body = try phone.enrolment(challenge: challenge)
        change(&body)
        return body
    }

    func evidence(over binding: Bytes) throws -> String { try phone.evidence(over: binding) }
}
