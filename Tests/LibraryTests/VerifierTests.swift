import AppAttest
import KeyAttestation
import PlayIntegrity
import TestSupport
import Testing

struct VerifierTests {
    let hash = "client data".sha256
    let apple = AttestationVerifier(
        roots: [simulation.appleRoot.certificate],
        receipts: ReceiptVerifier(roots: [simulation.receiptRoot.certificate]))
    let google = ChainVerifier(roots: [simulation.googleRoot.certificate])

    @Test func builtInRootsArePinned() {
        #expect(
            AppleRoots.attestation.map(\.der.sha256.hex) == [
                "1cb9823ba28ba6ad2d33a006941de2ae4f513ef1d4e831b9f7e0fa7b6242c932"
            ])
        #expect(
            AppleRoots.receipt.map(\.der.sha256.hex) == [
                "63343abfb89a6a03ebb57e9b3f5fa7be7c4f5c756f3017b3a8c488c3653e9179"
            ])
        #expect(
            GoogleRoots.all.map(\.publicKeyInfo.sha256.hex) == [
                "feb2ea7551ee316ed4bb443c8293b884dbfdea40b603ee3e4f4a897e4580fbae",
                "3ee44512a1af2beb39c889490c60ea3f82e43f5d5a5532f5ab9419f676cd07ec",
            ])
    }

    @Test func builtInRootsDoNotTrustTheSimulator() throws {
        let attestation = try SimulatedIPhone(simulation).attest(clientDataHash: hash)
        let error = #expect(throws: AppAttestRejection.self) {
            try AttestationVerifier().verify(attestation, clientDataHash: hash, appIDs: [Simulation.appID], at: .now)
        }
        #expect(error?.reason == "unknown_root")
        let chain = try SimulatedAndroid(simulation).chain(challenge: hash).map(\.der)
        #expect(throws: KeyAttestationRejection.unknownRoot) {
            try ChainVerifier().verify(chain, revoked: .empty, at: .now)
        }
    }

    @Test func aCoordinateThatStartsWithZeroKeepsItsLength() throws {
        let phone = try SimulatedIPhone(simulation)
        while phone.attestKey.p256?.x[0] != 0 { phone.attestKey = try PrivateKey(generating: .p256) }
        let found = try apple.verify(
            phone.attest(clientDataHash: hash), clientDataHash: hash, appIDs: [Simulation.appID], at: .now)
        #expect(found.keyID == phone.keyID)
        _ = try AssertionVerifier.verify(
            phone.assert(clientDataHash: hash), clientDataHash: hash, publicKey: found.publicKey, appIDs: [found.appID],
            storedCounter: 0)
    }

    @Test func unflaggedExtensionsCountInAnAttestationOnly() throws {
        let phone = try SimulatedIPhone(simulation)
        phone.flagsExtensions = false
        let found = try apple.verify(
            phone.attest(clientDataHash: hash), clientDataHash: hash, appIDs: [Simulation.appID], at: .now)
        let assertion = try AssertionVerifier.verify(
            phone.assert(clientDataHash: hash), clientDataHash: hash, publicKey: found.publicKey, appIDs: [found.appID],
            storedCounter: 0)
        #expect(found.launch.validationCategory == 4 && assertion.launch.validationCategory == nil)
    }

    /// An app on an old system could put a map at the front of its client data hash, and then move the boundary.
    @Test func anAppCannotWriteItsOwnExtensions() throws {
        let phone = try SimulatedIPhone(simulation)
        phone.category = nil
        phone.bundleVersion = nil
        let map = CBOR.of(["apple_validation_category_01": .bytes([4, 0, 0, 0])]).encoded
        let genuine = try CBOR(decoding: phone.attest(clientDataHash: map + hash))
        let moved = CBOR.of([
            "fmt": genuine["fmt"], "attStmt": genuine["attStmt"], "authData": .bytes(genuine["authData"]!.bytes! + map),
        ])
        #expect(throws: AppAttestRejection.receiptMismatch("attestation")) {
            try apple.verify(moved.encoded, clientDataHash: hash, appIDs: [Simulation.appID], at: .now)
        }
    }

    @Test func classicTokensTakeFixedAlgorithmsAndTheAppsOwnKeys() throws {
        let opener = try ClassicTokenOpener(
            decryptionKey: simulation.playDecryptionKey.base64,
            verificationKey: simulation.playSigningKey.publicDER.base64)
        let verdict = JSON.of([
            "requestDetails": JSON.of(["requestPackageName": "p", "timestampMillis": Int.max]), "future": [1],
        ])
        let signed = try JWS.sign(header: .of(["alg": "ES256"]), payload: verdict, with: simulation.playSigningKey)
        func reason(
            _ inner: String, key: Bytes = simulation.playDecryptionKey,
            header: JSON = .of(["alg": "A256KW", "enc": "A256GCM"])
        ) throws -> String {
            let token = try SimulatedAndroid.encrypt(inner, key: key, header: header)
            do { return try opener.open(token).requestPackageName } catch { return error.reason }
        }
        #expect(try reason(signed) == "p")
        #expect(try reason(signed, key: .random(32)) == "undecryptable")
        #expect(try reason(signed, header: .of(["alg": "dir", "enc": "A256GCM"])) == "malformed")
        #expect(try reason("{\"alg\":\"none\"}".base64URL + "." + verdict.encoded.base64URL + ".") == "malformed")
        #expect(throws: PlayIntegrityRejection.bindingMismatch) {
            try Verdict(json: verdict.encoded).check(
                package: "p", certificates: [], binding: [], at: .now, maximumAge: .zero)
        }
    }

    @Test func theWholeVerdictSchemaIsRead() throws {
        let verdict = try Verdict(
            json: """
                {"requestDetails":{"requestPackageName":"p","nonce":"YQ\\u003d\\u003d","timestampMillis":"5"},
                 "deviceIntegrity":{"deviceAttributes":{},"deviceRecall":{"values":{"bitFirst":true},"writeDates":{"yyyymmFirst":202401}}},
                 "accountDetails":{"accountActivity":{"activityLevel":"UNUSUAL"}},
                 "environmentDetails":{"appAccessRiskVerdict":{},"locationSpoofingRiskVerdict":["LOW_RISK_DEVICE"]}}
                """.bytes)
        #expect(
            verdict.nonce == "a".bytes && verdict.deviceLabels.isEmpty && verdict.sdkVersion == nil
                && verdict.appsDetected.isEmpty)
        #expect(
            verdict.deviceRecall?.bits == [true, nil, nil] && verdict.deviceRecall?.writeMonths == [202401, nil, nil])
        #expect(verdict.accountActivity == "UNUSUAL" && verdict.locationSpoofingRisk == ["LOW_RISK_DEVICE"])
    }

    @Test func anIntermediateMustBeAnAuthority() throws {
        let object = try CBOR(decoding: SimulatedIPhone(simulation).attest(clientDataHash: hash))
        // The genuine intermediate's name and key, certified as an end entity.
        let demoted = try simulation.appleRoot.certify(
            simulation.appleIntermediate.key.publicDER, .init(name: "Simulated apple-intermediate"))
        let statement = CBOR.of([
            "x5c": .array([object["attStmt"]!["x5c"]!.array![0], .bytes(demoted.der)]),
            "receipt": object["attStmt"]?["receipt"],
        ])
        let changed = CBOR.of(["fmt": object["fmt"], "attStmt": statement, "authData": object["authData"]])
        #expect(throws: AppAttestRejection.untrustedChain("a certificate has the wrong CA flag")) {
            try apple.verify(changed.encoded, clientDataHash: hash, appIDs: [Simulation.appID], at: .now)
        }
    }

    @Test func anAssertionMustRaiseTheStoredCounter() throws {
        let phone = try SimulatedIPhone(simulation)
        #expect(throws: AppAttestRejection.counterNotIncreasing(stored: 1, seen: 1)) {
            try AssertionVerifier.verify(
                phone.assert(clientDataHash: hash), clientDataHash: hash, publicKey: phone.attestKey.p256!,
                appIDs: [Simulation.appID], storedCounter: 1)
        }
    }

    @Test func aReceiptJustPastItsLimitIsRefused() {
        #expect(throws: AppAttestRejection.receiptInvalid("it is too large")) {
            try apple.receipts.verify(
                Bytes(repeating: 0, count: 16385), appID: "", publicKey: simulation.sessionKey.p256!, at: .now)
        }
    }

    @Test func aChainWithAnyListedCertificateIsRefused() throws {
        let chain = try SimulatedAndroid(simulation).chain(challenge: hash)
        for serial in chain.map(\.serialNumber) {
            #expect(throws: KeyAttestationRejection.revoked(serial: serial)) {
                try google.verify(chain.map(\.der), revoked: RevocationList(serials: [serial]), at: .now)
            }
        }
    }

    @Test func serialsAreComparedAsHexWhateverTheirSpelling() throws {
        let list = try RevocationList(
            json: "{\"entries\":{\"0A1\":{\"status\":\"SUSPENDED\"},\"16\":{\"status\":\"REVOKED\"}}}".bytes)
        #expect(
            list.firstListed(of: ["00a1"]) == "a1" && list.firstListed(of: ["16"]) == "16"
                && list.firstListed(of: ["10"]) == nil)
    }

    @Test func certificatesAddedToAChainChangeNeitherItsKindNorItsLevel() throws {
        let phone = try SimulatedAndroid(simulation)
        phone.defect = .falseStrongBox
        let chain = try phone.chain(challenge: hash)
        let doubled = chain.map(\.der) + [simulation.googleRoot.certificate.der]
        #expect(throws: KeyAttestationRejection.malformed("a root stands inside the chain")) {
            try google.verify(doubled, revoked: .empty, at: .now)
        }

        let added = try simulation.teeBatch.issue(.init(name: "StrongBox", isAuthority: true))
        var leaf = Issuer.Template(name: "Key")
        leaf.extensions = [(KeyDescription.extensionID, chain[0].extensionValue(KeyDescription.extensionID)!)]
        let longer = try [added.certify(phone.sessionKey.publicDER, leaf), added.certificate] + chain.dropFirst()
        #expect(try google.verify(longer.map(\.der), revoked: .empty, at: .now).hardware() == .trustedEnvironment)
    }

    // MARK: No signed byte can change

    private func accepted(_ bytes: Bytes, _ verify: (Bytes) throws -> Void) throws -> [Int] {
        try verify(bytes)
        var random = Seeded(1)
        return bytes.indices.filter { index in
            var changed = bytes
            changed[index] ^= 1 << UInt8.random(in: 0..<8, using: &random)
            return (try? verify(changed)) != nil
        }
    }

    /// Where the signed part of a certificate lies inside `whole`.
    private func signedRange(of certificate: Bytes, in whole: Bytes) throws -> Range<Int> {
        try #require(whole.firstRange(of: BER(decoding: certificate).inner().encoded))
    }

    @Test func changingASignedByteOfAnAttestationIsRefused() throws {
        let bytes = try SimulatedIPhone(simulation).attest(clientDataHash: hash)
        let top = try CBOR(decoding: bytes)
        var signed = try top["attStmt"]!["x5c"]!.array!.map { try signedRange(of: $0.bytes!, in: bytes) }
        signed += try [simulation.receiptSigner, simulation.receiptIntermediate].map {
            try signedRange(of: $0.certificate.der, in: bytes)
        }
        let content = try BER(decoding: top["attStmt"]!["receipt"]!.bytes!).children()[1].inner().children()[2]
            .children()[1].inner()
        signed += [bytes.firstRange(of: content.content)!, bytes.firstRange(of: top["authData"]!.bytes!)!]
        let passed = try accepted(bytes) {
            _ = try apple.verify($0, clientDataHash: hash, appIDs: [Simulation.appID], at: .now)
        }
        #expect(passed.filter { index in signed.contains { $0.contains(index) } } == [])
    }

    @Test func changingAnyByteOfAnAssertionOrClassicTokenIsRefused() throws {
        let iPhone = try SimulatedIPhone(simulation)
        let android = try SimulatedAndroid(simulation)
        let assertions = try accepted(iPhone.assert(clientDataHash: hash)) {
            _ = try AssertionVerifier.verify(
                $0, clientDataHash: hash, publicKey: iPhone.attestKey.p256!, appIDs: [Simulation.appID],
                storedCounter: 0)
        }
        android.tokens = .classic
        let opener = try ClassicTokenOpener(
            decryptionKey: simulation.playDecryptionKey.base64,
            verificationKey: simulation.playSigningKey.publicDER.base64)
        #expect(
            try assertions == [] && accepted(android.evidence(over: hash).bytes) { _ = try opener.open($0.text) } == [])
    }

    @Test func changingASignedByteOfAChainIsRefused() throws {
        let chain = try SimulatedAndroid(simulation).chain(challenge: hash).map(\.der)
        for index in chain.indices.dropLast() {
            let passed = try accepted(chain[index]) {
                _ = try google.verify(chain[..<index] + [$0] + chain[(index + 1)...], revoked: .empty, at: .now)
            }
            #expect(try passed.filter(signedRange(of: chain[index], in: chain[index]).contains) == [])
        }
    }
}
