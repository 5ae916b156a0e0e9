import AppAttest
import Gateway
import KeyAttestation
import PlayIntegrity
import Policy

/// What is read only behind a signature is signed here too, since a fuzzer cannot forge one.
extension FuzzTarget {
    static func jose(_ evidence: SeedEvidence) throws -> FuzzTarget {
        let secret = evidence.simulation.playDecryptionKey
        let signer = evidence.simulation.playSigningKey
        let opener = try ClassicTokenOpener(decryptionKey: secret.base64, verificationKey: signer.publicDER.base64)
        let genuine = try opener.open(evidence.classicToken)
        let signed = try JWS.sign(header: .of(["alg": "ES256"]), payload: evidence.verdict, with: signer)
        let list = #"{"entries":{"0a1":{"status":"REVOKED"}}}"#
        let seeds = [evidence.proof, evidence.classicToken, signed, evidence.verdict.serialized, list]
        return FuzzTarget(name: "jose", seeds: seeds.map(\.bytes)) { bytes in
            if let verdict = try? Verdict(json: bytes) {
                try? verdict.check(
                    package: Simulation.package, certificates: [Simulation.signingDigest],
                    binding: evidence.hash.sha256,
                    at: now, maximumAge: .hours(1))
                _ = Facts(verdict).json
                return true
            }
            if let list = try? RevocationList(json: bytes) { return list.firstListed(of: ["a1"]) != nil }
            let jws = try? JWS(bytes)
            let header = try? jws?.header()
            if let jws, let key = header.flatMap({ P256PublicKey(jwk: $0["jwk"]) }), (try? jws.payload()) != nil {
                let isSigned = P256Verifier(key).map(jws.isSigned) == true
                try require(!isSigned || key == evidence.key.p256, "a proof by nobody's key holds")
                return isSigned
            }
            let token = header == nil ? bytes.text : try SimulatedAndroid.encrypt(bytes.text, key: secret)
            guard let verdict = try? opener.open(token) else { return false }
            try require(verdict == genuine, "a verdict that Google did not sign is taken")
            return true
        }
    }

    static func attestation(_ evidence: SeedEvidence) throws -> FuzzTarget {
        let simulation = evidence.simulation
        let appID = Simulation.appID
        guard let key = evidence.key.p256 else { throw Malformed("the key is not on P-256") }
        let receipts = ReceiptVerifier(roots: [simulation.receiptRoot.certificate])
        let verifier = AttestationVerifier(roots: [simulation.appleRoot.certificate], receipts: receipts)
        let seeds = evidence.attestations + [evidence.assertion, evidence.receipt]
        return try FuzzTarget(name: "attestation", seeds: seeds + [SimulatedReceipt(evidence.receipt).payload]) {
            if let found = try? verifier.verify($0, clientDataHash: evidence.hash, appIDs: [appID], at: now) {
                let launch = Facts(found)[.launch]
                try require(
                    found.publicKey == key && found.environment == .production
                        && launch == (found.platform == "macosx" ? [] : ["app_store"]),
                    "an attestation says what Apple did not")
                return true
            }
            if let found = try? AssertionVerifier.verify(
                $0, clientDataHash: evidence.hash, publicKey: key, appIDs: [appID], storedCounter: 0)
            {
                try require(found.counter == 1, "an assertion has a counter that was not signed")
                return true
            }
            let isPayload = $0.first == 0x31
            let receipt = isPayload ? try SimulatedReceipt.seal($0, by: simulation.receiptSigner, in: simulation) : $0
            guard let found = try? receipts.verify(receipt, appID: appID, publicKey: key, at: now) else { return false }
            try require(isPayload || found.clientHash == evidence.hash, "a receipt says what Apple did not")
            return true
        }
    }

    /// Whoever holds a leaked batch key can sign any key description.
    static func keyDescription(_ evidence: SeedEvidence) -> FuzzTarget {
        let simulation = evidence.simulation
        let issuers = evidence.chains[0].dropFirst().map(\.der)
        let verifier = ChainVerifier(roots: [simulation.googleRoot.certificate])
        return FuzzTarget(name: "key-description", seeds: evidence.keyDescriptions + [evidence.chains[0][0].der]) {
            var leaf = $0
            if (try? KeyDescription(der: $0)) != nil {
                var template = Issuer.Template(name: "Android Keystore Key")
                template.extensions = [(KeyDescription.extensionID, $0)]
                leaf = (try? simulation.teeBatch.certify(evidence.key.publicDER, template).der) ?? []
            }
            guard let chain = try? verifier.verify([leaf] + issuers, revoked: .empty, at: now),
                let level = try? chain.hardware()
            else { return false }
            try require(level == .trustedEnvironment, "a TEE's batch key vouches for another level")
            try require(chain.publicKey == evidence.key.p256, "a chain attests a key that was not signed")
            try? chain.check(
                challenge: evidence.hash, package: Simulation.package, certificates: [Simulation.signingDigest])
            var facts = Facts(chain, level: level)
            facts.age(at: now)
            return !facts.values.isEmpty
        }
    }
}
