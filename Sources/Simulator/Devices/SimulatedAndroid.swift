import Primitives

/// An Android phone with a Keystore and Play services. By default, locked, patched, and with the app from Play.
package final class SimulatedAndroid: SimulatedDevice {
    package enum Tokens: Sendable { case standard, classic, none }

    package let sessionKey: PrivateKey
    package var defect: Defect?
    package var package: String = Simulation.package
    package var tokens: Tokens = .standard
    package var sendsChain: Bool = true

    package var usesStrongBox: Bool = false
    package var isRemotelyProvisioned: Bool = false
    /// The key that signs its attestations, where that is shared with other installs.
    package var attestationKey: Issuer?
    /// Between that key and a factory's intermediate, as the holder of a leaked key can arrange.
    package var certificatesAbove: [Issuer] = []
    package var isLocked: Bool = true
    /// 0 verified, 1 self-signed, 2 unverified.
    package var bootState: UInt8 = 0
    package var bootKey: Bytes = "simulated boot key".sha256
    /// `YYYYMM`; by default the present month.
    package var patchLevel: Int?
    /// As the chain writes it: 160000 is Android 16.
    package var osVersion: Int = 160_000
    /// Nil where the chain does not name them.
    package var manufacturer: String?
    package var model: String?

    package var labels: [String] = ["MEETS_BASIC_INTEGRITY", "MEETS_DEVICE_INTEGRITY", "MEETS_STRONG_INTEGRITY"]
    package var recognition: String = "PLAY_RECOGNIZED"
    package var versionCode: Int = 120
    /// Names the device to the mock's device recall, across installs. Nil where Play recalls nothing.
    package var deviceName: String?
    /// Changes the verdict before Google seals it, for the optional signals.
    package var editVerdict: (inout JSON) -> Void = { _ in }
    package var evidenceMember: String? { tokens == .none ? nil : "integrity_token" }

    private let simulation: Simulation
    private let clock: WallClock

    package init(_ simulation: Simulation, sessionKey: PrivateKey? = nil, clock: @escaping WallClock = { .now }) throws
    {
        self.simulation = simulation
        self.clock = clock
        self.sessionKey = try sessionKey ?? PrivateKey(generating: .p256)
    }

    /// Unlocks the bootloader, which costs the device its labels but the basic one.
    package func root() {
        isLocked = false
        bootState = 2
        labels = ["MEETS_BASIC_INTEGRITY"]
    }

    private var signedPackage: String { defect == .wrongApp ? package + ".other" : package }
    private var digest: Bytes { defect == .resigned ? "another certificate".sha256 : Simulation.signingDigest }

    package func enrolment(challenge: String) throws -> JSON {
        .of([
            "platform": "android", "package": package,
            "integrity_token": tokens == .none ? nil : try evidence(over: "enroll.\(challenge).\(thumbprint)".bytes),
            "key_attestation": sendsChain
                ? try chain(challenge: hash(of: "enroll.\(challenge)".bytes)).map(\.der.base64) : nil,
        ])
    }

    // MARK: Key attestation

    /// The session key's chain, leaf first.
    package func chain(challenge: Bytes, publicKey: Bytes? = nil) throws -> [Certificate] {
        var issuers = try issuers()
        var template = Issuer.Template(name: "Android Keystore Key")
        template.serial = 1
        template.notBefore = .distantPast
        template.extensions = [("1.3.6.1.4.1.11129.2.1.17", keyDescription(challenge: challenge))]
        if defect == .extendedChain { issuers.insert(try issuers[0].issue(template), at: 0) }
        let key = defect == .wrongKey ? try PrivateKey(generating: .p256) : sessionKey
        return [try signing(as: issuers[0]).certify(publicKey ?? key.publicDER, template)] + issuers.map(\.certificate)
    }

    private func issuers() throws -> [Issuer] {
        if defect == .untrustedRoot {
            let root = try Issuer(root: "Impostor")
            return [try root.issue(.init(name: "Impostor CA", isAuthority: true)), root]
        }
        guard isRemotelyProvisioned || defect == .expiredCertificate else {
            let usual = usesStrongBox ? simulation.strongBoxBatch : simulation.teeBatch
            return [attestationKey ?? usual] + certificatesAbove + [
                simulation.factoryIntermediate, simulation.googleRoot,
            ]
        }
        let end = defect == .expiredCertificate ? clock() - .days(1) : clock() + .days(14)
        let key = try attestationKey ?? simulation.remoteKey(inStrongBox: usesStrongBox, until: end)
        return [key, simulation.droidCA3, simulation.droidCA2, simulation.googleRoot]
    }

    private func keyDescription(challenge: Bytes) -> Bytes {
        let level = DER.enumerated(defect == .softwareKey ? 0 : usesStrongBox || defect == .falseStrongBox ? 2 : 1)
        let name = defect == .unknownPackage ? "UnknownPackage" : signedPackage
        let application = DER.sequence(
            DER.set([DER.sequence(DER.octets(name), DER.integer(versionCode))]), DER.set([DER.octets(digest)]))
        let trust = DER.sequence(
            DER.octets(bootKey), DER.boolean(isLocked), DER.enumerated(bootState), DER.octets(bootKey.sha256))
        let month = clock().description.utf8.filter(\.isDigit).prefix(6).decimal ?? 0
        let names = [(716, manufacturer), (717, model)].flatMap { tag, name in
            name.map { DER.explicit(tag, DER.octets($0)) } ?? []
        }
        let hardware = DER.sequence(
            DER.explicit(1, DER.set([DER.integer(2)])), DER.explicit(2, DER.integer(3)),
            DER.explicit(3, DER.integer(256)),
            DER.explicit(702, DER.integer(defect == .importedKey ? 2 : 0)), DER.explicit(704, trust),
            DER.explicit(705, DER.integer(osVersion)),
            DER.explicit(706, DER.integer(patchLevel ?? month)), names)
        return DER.sequence(
            DER.integer(400), level, DER.integer(400), level, DER.octets(challenge), DER.octets(Bytes()),
            DER.sequence(DER.explicit(709, DER.octets(application))), hardware)
    }

    // MARK: Play Integrity

    package func evidence(over binding: Bytes) throws -> String { try token(hash: hash(of: binding)) }

    func token(hash: Bytes) throws -> String {
        let verdict = verdict(over: hash)
        let isForged = defect == .badSignature || defect == .untrustedRoot
        guard tokens == .classic else {
            let iv = Bytes.random(12)
            guard
                let (sealed, tag) = AES256.seal(
                    verdict.encoded, key: isForged ? .random(32) : simulation.standardTokenKey, iv: iv, header: [])
            else { throw Malformed("cannot seal a token") }
            return (iv + tag + sealed).base64URL
        }
        let signed = try JWS.sign(
            header: .of(["alg": "ES256"]), payload: verdict, with: isForged ? sessionKey : simulation.playSigningKey)
        return try Self.encrypt(signed, key: simulation.playDecryptionKey)
    }

    /// A compact JWE, as classic tokens are.
    package static func encrypt(_ text: String, key: Bytes, header: JSON = .of(["alg": "A256KW", "enc": "A256GCM"]))
        throws -> String
    {
        let header = header.encoded.base64URL
        let secret = Bytes.random(32)
        let iv = Bytes.random(12)
        guard let wrapped = AES256.wrap(secret, key: key),
            let (sealed, tag) = AES256.seal(text.bytes, key: secret, iv: iv, header: header.bytes)
        else { throw Malformed("cannot seal a token") }
        return ([header] + [wrapped, iv, sealed, tag].map(\.base64URL)).joined(separator: ".")
    }

    private func verdict(over hash: Bytes) -> JSON {
        let isEvaluated = recognition != "UNEVALUATED"
        let time = defect == .staleVerdict ? clock() - .days(2) : clock()
        var verdict = JSON.of([
            "requestDetails": JSON.of([
                "requestPackageName": signedPackage, "timestampMillis": String(time.milliseconds),
                "nonce": tokens == .classic ? hash.base64URL + "=" : nil,
                "requestHash": tokens == .classic ? nil : hash.base64URL,
            ]),
            "appIntegrity": JSON.of([
                "appRecognitionVerdict": defect == .resigned ? "UNRECOGNIZED_VERSION" : recognition,
                "packageName": isEvaluated ? signedPackage : nil,
                "certificateSha256Digest": isEvaluated ? [digest.base64URL] : nil,
                "versionCode": isEvaluated ? String(versionCode) : nil,
            ]),
            "deviceIntegrity": JSON.of(["deviceRecognitionVerdict": labels.isEmpty ? nil : labels]),
            "accountDetails": JSON.of(["appLicensingVerdict": "LICENSED"]),
        ])
        verdict[MockDeviceMemory.deviceMember] = deviceName?.json ?? .null
        editVerdict(&verdict)
        return verdict
    }
}
