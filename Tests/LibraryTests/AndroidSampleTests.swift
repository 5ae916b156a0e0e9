import KeyAttestation
import PlayIntegrity
import TestSupport
import Testing

@Suite(.enabled(if: Samples.areAvailable, "ATTESTGATE_SAMPLES is not set"))
struct AndroidSampleTests {
    static let chains = Samples.paths("android/vectors/chains") + Samples.paths("android/vectors/leaves")
    static let verdicts = Samples.paths("android/vectors/verdicts") + Samples.paths("android/vectors/synthetic")

    private func revocations() throws -> RevocationList {
        try RevocationList(json: Samples.json("android/vectors/status/status-2025-01.json")["body"].encoded)
    }

    @Test func allSamplesAreFound() throws {
        #expect(Self.chains.count >= 44 && Self.verdicts.count >= 8)
        #expect(try revocations().serials.count == 467)
    }

    @Test(arguments: chains) func chainGivesItsExpectedValues(path: String) throws {
        let sample = try Samples.json(path)
        let expected = sample["expected"]
        let der = sample["chain"].array!.map(\.decoded)
        func failure(at time: Timestamp, revoked: RevocationList = .empty) -> String? {
            do { _ = try ChainVerifier().verify(der, revoked: revoked, at: time) } catch {
                return error.reason.replacing("_", with: "-")
            }
            return nil
        }
        #expect(failure(at: sample["validAt"].time!) == expected["failure"].string)
        #expect(failure(at: Timestamp(year: 2027, month: 1, day: 1)!) == expected["failureIn2027"].string)
        #expect(
            (failure(at: sample["validAt"].time!, revoked: try revocations()) == "revoked") == expected["revoked"].bool)

        let chain = try der.map(Certificate.init(der:))
        let key = try KeyDescription(of: chain[0])
        let levels = ["Software", "TrustedEnvironment", "StrongBox"]
        let states = ["Verified", "SelfSigned", "Unverified", "Failed"]
        let found = JSON.of([
            "provisioning": Provisioning(of: chain)?.rawValue ?? "other", "serials": chain.map(\.serialNumber),
            "challenge": key.challenge.base64,
            "securityLevel": levels[key.securityLevel.rawValue],
            "keyMintSecurityLevel": levels[key.keyMintSecurityLevel.rawValue],
            "attestationVersion": key.attestationVersion, "keyMintVersion": key.keyMintVersion,
            "deviceLocked": key.rootOfTrust?.isLocked,
            "verifiedBootState": key.rootOfTrust.map { states[$0.bootState.rawValue] }, "osVersion": key.osVersion,
            "osPatchLevel": key.osPatchLevel,
            "vendorPatchLevel": key.vendorPatchLevel, "bootPatchLevel": key.bootPatchLevel, "origin": key.origin,
            "purposes": key.purposes?.sorted(),
            "packages": key.packages.map { JSON.of(["name": $0.name, "version": $0.version]) },
            "signatureDigests": key.signatureDigests.map(\.hex),
            "publicKeySha256": chain[0].publicKeyInfo.sha256.hex,
        ])
        let checkedElsewhere = ["chainTrusted", "failure", "failureIn2027", "revoked", "root", "keyAlgorithm"]
        for member in expected.members! where !checkedElsewhere.contains(member.name) {
            #expect(found[member.name] == member.value, "\(member.name)")
        }
        #expect((chain[0].p256Key != nil) == (expected["keyAlgorithm"].string == "EC-P256"))

        guard expected["chainTrusted"].bool == true else { return }
        let verified = try ChainVerifier().verify(der, revoked: .empty, at: sample["validAt"].time!)
        if key.securityLevel != .software { #expect(try verified.hardware() == key.securityLevel) }
        for package in key.packages where !key.signatureDigests.isEmpty {
            try verified.check(challenge: key.challenge, package: package.name, certificates: key.signatureDigests)
        }
        if let package = key.packages.first {
            #expect(throws: KeyAttestationRejection.wrongCertificate(expected: [[1]], seen: key.signatureDigests)) {
                try verified.check(challenge: key.challenge, package: package.name, certificates: [[1]])
            }
        }
    }

    @Test(arguments: chains) func oneCallJudgesAChainAsTheSingleStepsDo(path: String) throws {
        let sample = try Samples.json(path)
        let der = sample["chain"].array!.map(\.decoded)
        let now = sample["validAt"].time!
        let leaf = try Certificate(der: der[0])
        let key = try KeyDescription(of: leaf)
        let name = key.packages.first?.name ?? ""
        var stepwise: String
        var atOnce: String
        do throws(KeyAttestationRejection) {
            let chain = try ChainVerifier().verify(der, revoked: .empty, at: now)
            stepwise = "\(try chain.hardware())"
            try chain.check(challenge: key.challenge, package: name, certificates: key.signatureDigests)
        } catch { stepwise = error.reason }
        do throws(AttestedKeyRejection) {
            let found = try ChainVerifier().verifyKey(
                der, publicKey: leaf.p256Key, challenge: key.challenge, package: name,
                certificates: key.signatureDigests, revoked: .empty, at: now)
            atOnce = "\(found.securityLevel)"
        } catch { atOnce = error.reason }
        #expect(atOnce == stepwise)
    }

    @Test(arguments: verdicts) func verdictGivesItsExpectedValues(path: String) throws {
        let sample = try Samples.json(path)
        let verdict =
            try sample["token"].string.map {
                try ClassicTokenOpener(
                    decryptionKey: sample["decryptionKey"].string! + "\n",
                    verificationKey: sample["verificationKey"].string!
                ).open($0)
            } ?? Verdict(json: sample["json"].string!.bytes)
        let found = JSON.of([
            "requestKind": verdict.nonce == nil ? "standard" : "classic",
            "requestPackageName": verdict.requestPackageName, "nonceHex": verdict.nonce?.hex,
            "requestHash": verdict.requestHash, "timestampMillis": verdict.timestamp.milliseconds,
            "appRecognitionVerdict": verdict.appRecognition,
            "versionCode": verdict.versionCode, "deviceLabels": verdict.deviceLabels.sorted(),
            "appLicensingVerdict": verdict.licensing,
            "certificateSha256": verdict.certificateDigests.map {
                $0.map { [$0].hex.uppercased() }.joined(separator: ":")
            },
            "isTestingResponse": verdict.isTestingResponse,
        ])
        for member in sample["expected"].members! { #expect(found[member.name] == member.value, "\(member.name)") }
        guard let nonce = verdict.nonce else { return }
        try verdict.check(
            package: verdict.requestPackageName, certificates: verdict.certificateDigests, binding: nonce,
            at: verdict.timestamp, maximumAge: .zero)
        let verifier = VerdictVerifier(
            package: verdict.requestPackageName, certificates: verdict.certificateDigests, maximumAge: .zero)
        let verified =
            try sample["token"].string.map {
                let opener = try ClassicTokenOpener(
                    decryptionKey: sample["decryptionKey"].string!, verificationKey: sample["verificationKey"].string!)
                return try verifier.verify(classicToken: $0, using: opener, binding: nonce, at: verdict.timestamp)
            } ?? verifier.verify(googleResponse: sample["json"].string!.bytes, binding: nonce, at: verdict.timestamp)
        #expect(verified.verdict == verdict)
    }

    @Test func everyIssueOfGooglesRootsHasAPinnedKey() throws {
        let keys = try Samples.paths("android/roots").flatMap { try Certificate.all(inPEM: Samples.text($0)) }.map(
            \.publicKeyInfo)
        #expect(keys.count == 5 && Set(keys) == Set(GoogleRoots.all.map(\.publicKeyInfo)))
    }
}
