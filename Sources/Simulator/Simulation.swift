import Primitives

/// Stand-ins for everything that Apple and Google hold, made at run time. No gateway trusts them unless its policy
/// names their roots under `vendors`.
package final class Simulation: Sendable {
    package static let teamID: String = "SIMULATED1"
    package static let package: String = "com.example.shop"
    package static let appID: String = teamID + "." + Simulation.package
    package static let signingDigest: Bytes = "simulated app signing certificate".sha256
    package static let appleKeyID: String = "SIMKEY0001"

    package let appleRoot: Issuer
    package let appleIntermediate: Issuer
    package let receiptRoot: Issuer
    package let receiptIntermediate: Issuer
    package let receiptSigner: Issuer
    package let googleRoot: Issuer
    /// Factory chains: the certificate under the root, and the batch certificates for a TEE and a StrongBox.
    package let factoryIntermediate: Issuer
    package let teeBatch: Issuer
    package let strongBoxBatch: Issuer
    /// Remotely provisioned chains.
    package let droidCA2: Issuer
    package let droidCA3: Issuer

    package let playSigningKey: PrivateKey
    package let serviceAccountKey: PrivateKey
    package let appleAuthKey: PrivateKey
    package let sessionKey: PrivateKey

    private let files: [String: String]

    /// The app's key for classic tokens, and Google's own for standard ones.
    package var playDecryptionKey: Bytes { ("classic" + playSigningKey.pem).sha256 }
    var standardTokenKey: Bytes { ("standard" + playSigningKey.pem).sha256 }
    package var debugCredential: String { ("debug" + playSigningKey.pem).sha256.base64URL }

    /// Makes everything anew, or reads what `save` wrote.
    package init(from directory: String? = nil) throws {
        var files: [String: String] = [:]
        func key(_ name: String, _ kind: PrivateKey.Kind = .p256) throws -> PrivateKey {
            let key =
                try directory.map { try PrivateKey(pem: File.read("\($0)/\(name)")) } ?? PrivateKey(generating: kind)
            files[name] = key.pem
            return key
        }
        func issuer(_ name: String, make: () throws -> Issuer) throws -> Issuer {
            var found = try directory.map { directory in
                let text = try File.read("\(directory)/\(name).key")
                guard let certificate = try Certificate.all(inPEM: text.text).first else {
                    throw OperatorError("\(name).key is damaged")
                }
                return Issuer(key: try PrivateKey(pem: text), certificate: certificate)
            }
            let issuer = try found.take() ?? make()
            files[name + ".key"] = issuer.key.pem + issuer.certificate.pem
            if name.hasSuffix("root") { files[name + ".pem"] = issuer.certificate.pem }
            return issuer
        }
        func below(
            _ parent: Issuer, _ name: String, _ kind: PrivateKey.Kind,
            _ change: (inout Issuer.Template) -> Void = { _ in }
        ) throws -> Issuer {
            var template = Issuer.Template(name: "Simulated " + name, isAuthority: true)
            change(&template)
            return try issuer(name) { try parent.issue(template, kind: kind) }
        }
        appleRoot = try issuer("apple-root") { try Issuer(root: "Simulated App Attestation Root") }
        appleIntermediate = try below(appleRoot, "apple-intermediate", .p384)
        receiptRoot = try issuer("receipt-root") { try Issuer(root: "Simulated Receipt Root") }
        receiptIntermediate = try below(receiptRoot, "receipt-intermediate", .p256) {
            $0.extensions = [("1.2.840.113635.100.6.2.3", [5, 0])]
        }
        receiptSigner = try below(receiptIntermediate, "receipt-signer", .p256) {
            $0.isAuthority = false
            $0.extensions = [("1.2.840.113635.100.12.15", [5, 0])]
        }
        googleRoot = try issuer("google-root") { try Issuer(root: "Simulated Key Attestation Root") }
        factoryIntermediate = try below(googleRoot, "factory", .p384) {
            $0.subject = [("2.5.4.5", "0001"), ("2.5.4.12", "Simulated")]
        }
        teeBatch = try below(factoryIntermediate, "tee", .p256) {
            $0.subject = [("2.5.4.5", "0002"), ("2.5.4.12", "TEE")]
        }
        strongBoxBatch = try below(factoryIntermediate, "strongbox", .p256) {
            $0.subject = [("2.5.4.5", "0003"), ("2.5.4.12", "StrongBox")]
        }
        droidCA2 = try below(googleRoot, "droid-ca2", .p384) {
            $0.subject = [("2.5.4.10", "Google LLC"), ("2.5.4.3", "Droid CA2")]
        }
        droidCA3 = try below(droidCA2, "droid-ca3", .p256)
        playSigningKey = try key("play.key")
        serviceAccountKey = try key("service-account.key", .rsa2048)
        appleAuthKey = try key("AuthKey.p8")
        sessionKey = try key("session.pem")
        self.files = files
    }

    /// Writes the keys and roots, and a service account file whose tokens come from `vendors`.
    package func save(to directory: String, vendors: String) throws {
        try File.makeDirectory(directory)
        let account = JSON.of([
            "type": "service_account", "client_email": "gateway@simulated.invalid", "private_key_id": "1",
            "private_key": serviceAccountKey.pem, "token_uri": vendors + "/token",
        ])
        try File.create(directory + "/google.json", account.encoded, secret: true)
        for (name, text) in files { try File.create("\(directory)/\(name)", text, secret: true) }
    }

    /// The names of the files that `save` writes.
    package var fileNames: [String] { files.keys + ["google.json"] }

    /// The part of a policy, in the saved directory, that trusts this simulation. `apple` and `android` add keys.
    /// So does `web`, without which the app has no site.
    package func policy(
        vendors: String, apple: [String] = [], android: [String] = [], web: [String]? = nil,
        webOrigin: String = SimulatedBrowser.origin, unattested: Bool = false
    ) -> String {
        let more = { (lines: [String]) in lines.map { "\n      " + $0 }.joined() }
        let webKeys = ["origins: [\"\(webOrigin)\"]", "turnstile: {secret: \(MockTurnstile.secret)}"]
        let site = web.map { "\n    web:" + more(webKeys + $0) } ?? ""
        let deviceCheck = apple.contains { $0.hasPrefix("device_check") } ? ", device_check_url: \"\(vendors)\"" : ""
        let turnstile = web == nil ? "" : "\n  turnstile: {verify_url: \"\(vendors)/siteverify\"}"
        return """
            apps:
              shop:
                apple:
                  app_ids: [\(Self.appID)]\(more(apple))
                android:
                  package: \(Self.package)
                  certificates: ["\(Self.signingDigest.hex)"]
                  service_account: google.json
                  decryption_key: "\(playDecryptionKey.base64)"
                  verification_key: "\(playSigningKey.publicDER.base64)"\(more(android))\(site)\(unattested ? "\n    unattested: true" : "")
                debug:
                  - {name: simulator, sha256: "\(debugCredential.sha256.hex)", expires: 2049-01-01}
            vendors:
              apple: {attestation_roots: [apple-root.pem], receipt_roots: [receipt-root.pem], fraud_url: "\(vendors)"\(deviceCheck)}
              google: {attestation_roots: [google-root.pem], decode_url: "\(vendors)", status_url: "\(vendors)/status"}\(turnstile)

            """
    }

    package static let fraudMetricSetting: String =
        "fraud_metric: {team_id: \(teamID), key_id: \(appleKeyID), key: AuthKey.p8}"
}
