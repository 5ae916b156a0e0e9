import KeyAttestation
import PlayIntegrity
import TestSupport
import Testing

struct OneCallVerifierTests {
    let hash = "client data".sha256
    let google = ChainVerifier(roots: [simulation.googleRoot.certificate])
    let play = VerdictVerifier(
        package: Simulation.package, certificates: [Simulation.signingDigest], maximumAge: .hours(1))

    private func outcome(
        _ chain: [Bytes], key: P256PublicKey?, challenge: Bytes? = nil, revoked: RevocationList = .empty
    ) -> String {
        do {
            let found = try google.verifyKey(
                chain, publicKey: key, challenge: challenge ?? hash, package: Simulation.package,
                certificates: [Simulation.signingDigest], revoked: revoked, at: .now)
            return "\(found.securityLevel)"
        } catch {
            switch error {
            case .unreadable: return error.reason
            case .untrusted: return "untrusted " + error.reason
            case .keyMismatch, .mismatch: return "mismatch " + error.reason
            }
        }
    }

    @Test(arguments: [
        (Defect.untrustedRoot, "untrusted unknown_root"), (.softwareKey, "untrusted not_hardware_backed"),
        (.importedKey, "untrusted not_hardware_backed"), (.expiredCertificate, "untrusted expired"),
        (.wrongKey, "mismatch key_mismatch"), (.wrongApp, "mismatch wrong_package"),
        (.resigned, "mismatch wrong_certificate"), (.unknownPackage, "mismatch unidentified_app"),
        (.falseStrongBox, "trustedEnvironment"),
    ])
    func eachDefectOfAChainIsSorted(defect: Defect, expected: String) throws {
        let phone = try SimulatedAndroid(simulation)
        phone.defect = defect
        #expect(try outcome(phone.chain(challenge: hash).map(\.der), key: phone.sessionKey.p256) == expected)
    }

    @Test func aSoundChainCountsForItsOwnChallengeUntilItIsRevoked() throws {
        let phone = try SimulatedAndroid(simulation)
        phone.usesStrongBox = true
        let chain = try phone.chain(challenge: hash)
        let der = chain.map(\.der)
        #expect(outcome(der, key: phone.sessionKey.p256) == "strongBox")
        #expect(outcome(der, key: nil) == "strongBox")
        #expect(outcome(der, key: nil, challenge: [1]) == "mismatch challenge_mismatch")
        #expect(outcome(der, key: nil, revoked: .init(serials: [chain[1].serialNumber])) == "untrusted revoked")
        #expect(outcome([[1]], key: nil) == "unreadable")
    }

    @Test(arguments: [
        (Defect?.none, "PLAY_RECOGNIZED"), (.wrongApp, "wrong_package"), (.resigned, "wrong_certificate"),
        (.staleVerdict, "verdict_stale"),
    ])
    func aVerdictIsCheckedHoweverItWasOpened(defect: Defect?, expected: String) throws {
        let phone = try SimulatedAndroid(simulation)
        var response = Bytes()
        phone.defect = defect
        phone.tokens = .classic
        phone.editVerdict = { response = JSON.of(["tokenPayloadExternal": $0]).encoded }
        let token = try phone.evidence(over: "request".bytes)
        let opener = try ClassicTokenOpener(
            decryptionKey: simulation.playDecryptionKey.base64,
            verificationKey: simulation.playSigningKey.publicDER.base64)
        func outcome(isClassic: Bool, binding: String) -> String? {
            do throws(PlayIntegrityRejection) {
                let found =
                    isClassic
                    ? try play.verify(classicToken: token, using: opener, binding: binding.sha256, at: .now)
                    : try play.verify(googleResponse: response, binding: binding.sha256, at: .now)
                return found.verdict.appRecognition
            } catch { return error.reason }
        }
        for isClassic in [true, false] {
            #expect(outcome(isClassic: isClassic, binding: "request") == expected)
            #expect(outcome(isClassic: isClassic, binding: "another") == "binding_mismatch")
        }
    }
}
