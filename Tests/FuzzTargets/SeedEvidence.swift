import KeyAttestation

/// What genuine simulated phones send.
struct SeedEvidence {
    let simulation: Simulation
    let hash: Bytes = "client data".sha256
    let key: PrivateKey
    let attestations: [Bytes]
    let assertion: Bytes
    let receipt: Bytes
    let chains: [[Certificate]]
    let classicToken: String
    let verdict: JSON
    let proof: String
    let enrolment: JSON

    init(_ simulation: Simulation) throws {
        // A key that the simulation keeps, so that evidence from an earlier run is for the same one.
        self.simulation = simulation
        key = simulation.appleAuthKey
        let iPhone = try SimulatedIPhone(simulation) { FuzzTarget.now }
        let mac = try SimulatedIPhone(simulation) { FuzzTarget.now }
        iPhone.attestKey = key
        mac.attestKey = key
        mac.platform = "macosx"
        mac.accessControl = SimulatedIPhone.secureMacBlob
        mac.category = nil
        mac.bundleVersion = nil
        attestations = [try iPhone.attest(clientDataHash: hash), try mac.attest(clientDataHash: hash)]
        assertion = try iPhone.assert(clientDataHash: hash)
        receipt = try CBOR(decoding: attestations[0])["attStmt"]?["receipt"]?.bytes ?? []

        let android = try SimulatedAndroid(simulation, sessionKey: key) { FuzzTarget.now }
        let factory = try android.chain(challenge: hash)
        android.isRemotelyProvisioned = true
        android.usesStrongBox = true
        android.tokens = .classic
        chains = [factory, try android.chain(challenge: hash)]
        enrolment = try android.enrolment(challenge: hash.base64URL)
        var sealed = JSON.null
        android.editVerdict = { sealed = $0 }
        classicToken = try android.evidence(over: hash)
        verdict = sealed
        proof = try JWS.sign(
            header: .of(["typ": "dpop+jwt", "alg": "ES256", "jwk": key.p256?.jwk]),
            payload: .of(["jti": "1", "htm": "GET", "htu": "https://a.test/b", "iat": 1, "rh": hash.base64URL]),
            with: key)
    }

    var keyDescriptions: [Bytes] { chains.compactMap { $0[0].extensionValue(KeyDescription.extensionID) } }
}
