import AppAttest
import TestSupport
import Testing

@Suite(.enabled(if: Samples.areAvailable, "ATTESTGATE_SAMPLES is not set"))
struct AppleSampleTests {
    static let paths = Samples.paths("apple/vectors")

    @Test func allSamplesAreFound() { #expect(Self.paths.count >= 15) }

    @Test(arguments: paths) func givesItsExpectedValues(path: String) throws {
        let sample = try Samples.json(path)
        let expected = sample["expected"]
        let appID = "\(sample["teamId"].string!).\(sample["bundleId"].string!)"
        let key = try #require(P256PublicKey(point: expected["publicKey"].decoded))
        if sample["attestation"] != .null {
            let found = try AttestationVerifier().verify(
                sample["attestation"].decoded, clientDataHash: sample["clientDataHash"].decoded,
                appIDs: ["OTHER.app", appID], at: sample["validAt"].time!)
            #expect(found.publicKey == key && found.keyID == sample["keyId"].decoded && found.appID == appID)
            #expect(found.environment.rawValue == sample["environment"].string)
            #expect(
                [found.osVersion, found.osBuild, found.platform]
                    == ["osVersion", "osBuild", "platform"].map { expected[$0].string })
            #expect(found.accessControl?.base64 == expected["aclBlob"].string)
            #expect(found.isSecureMac == (found.platform == "macosx" ? true : nil))
            let dates = try found.certificate.dates()
            #expect(
                dates.notBefore == expected["leafNotBefore"].time && dates.notAfter == expected["leafNotAfter"].time)
            #expect((found.certificate.extensionValue("2.5.29.37") != nil) == expected["leafHasEku"].bool)
            check(found.launch, expected)
            check(found.receipt, expected["receipt"])
        }
        for item in sample["assertions"].array ?? [] {
            let bytes = item["assertion"].decoded
            let hash = item["clientData"].decoded.sha256
            let found = try AssertionVerifier.verify(
                bytes, clientDataHash: hash, publicKey: key, appIDs: [appID], storedCounter: 0)
            #expect(Int(found.counter) == item["counter"].int)
            check(found.launch, item["expected"])
            #expect(throws: AppAttestRejection.counterNotIncreasing(stored: found.counter, seen: found.counter)) {
                try AssertionVerifier.verify(
                    bytes, clientDataHash: hash, publicKey: key, appIDs: [appID], storedCounter: found.counter)
            }
            #expect(throws: AppAttestRejection.badSignature) {
                try AssertionVerifier.verify(
                    bytes, clientDataHash: hash.sha256, publicKey: key, appIDs: [appID], storedCounter: 0)
            }
        }
        for item in sample["receipts"].array ?? [] {
            check(
                try ReceiptVerifier().verify(
                    item["receipt"].decoded, appID: appID, publicKey: key, at: item["validAt"].time!), item["expected"])
        }
    }

    private func check(_ launch: LaunchDetails, _ expected: JSON) {
        #expect(launch.validationCategory.map(Int.init) == expected["validationCategory"].int)
        #expect(launch.bundleVersion == expected["bundleVersion"].string)
    }

    private func check(_ receipt: VerifiedReceipt, _ expected: JSON) {
        #expect(
            [receipt.kind, receipt.appID, receipt.environment, receipt.token]
                == ["type", "appId", "environment", "token"].map { expected[$0].string })
        #expect(
            [receipt.created, receipt.notBefore, receipt.expires]
                == ["creationTime", "notBefore", "expirationTime"].map { expected[$0].time })
        #expect(
            receipt.clientHash == expected["clientHash"].decoded && receipt.riskMetric == expected["riskMetric"].int)
    }

    @Test func realEvidenceIsRefusedForEachWrongExpectation() throws {
        let sample = try Samples.json("apple/vectors/ios27.0.1-prod.json")
        let bytes = sample["attestation"].decoded
        let hash = sample["clientDataHash"].decoded
        let at = sample["validAt"].time!
        let appID = "\(sample["teamId"].string!).\(sample["bundleId"].string!)"
        func reason(_ verifier: AttestationVerifier = .init(), hash: Bytes, appID: String, at: Timestamp) -> String? {
            do { return try verifier.verify(bytes, clientDataHash: hash, appIDs: [appID], at: at).appID } catch {
                return error.reason
            }
        }
        #expect(reason(hash: hash.sha256, appID: appID, at: at) == "nonce_mismatch")
        #expect(reason(hash: hash, appID: appID + "x", at: at) == "wrong_app")
        #expect(reason(hash: hash, appID: appID, at: at + .days(4)) == "untrusted_chain")
        #expect(reason(hash: hash, appID: appID, at: at + .minutes(6)) == "receipt_stale")
        #expect(
            reason(.init(receipts: .init(maximumAge: .hours(1))), hash: hash, appID: appID, at: at + .minutes(6))
                == appID)
        #expect(reason(.init(roots: AppleRoots.receipt), hash: hash, appID: appID, at: at) == "unknown_root")
        #expect(
            reason(.init(receipts: .init(roots: AppleRoots.attestation)), hash: hash, appID: appID, at: at)
                == "unknown_root")
    }
}
