import Primitives

/// An iPhone or Mac with App Attest. By default, an App Store build on iOS 27.
package final class SimulatedIPhone: SimulatedDevice {
    package static let secureMacBlob: Bytes =
        "MEAMAjExMDowCQwCb2uhAwEB/zAJDAJvYaEDAQH/MAsMBG9kZWyhAwEB/zAVDARvc2duoAYMBHJzZWMwBaYDAgEB".base64Decoded ?? []

    package var sessionKey: PrivateKey
    package var attestKey: PrivateKey
    package var defect: Defect?
    package var appID: String = Simulation.appID
    package var isProduction: Bool = true
    /// Nil for both is a system before iOS 27.
    package var category: UInt32? = 4
    package var bundleVersion: String? = "120"
    package var flagsExtensions: Bool = true
    package var platform: String? = "iphoneos"
    package var osVersion: String = "27.0.1"
    package var accessControl: Bytes?
    package var counter: UInt32 = 0
    /// Names the device to the mock's DeviceCheck, across installs. With nil, the app sends no device token.
    package var deviceName: String?
    package var deviceToken: String? { deviceName.map(MockDeviceMemory.deviceCheckToken) }
    package var evidenceMember: String? { "assertion" }

    private let simulation: Simulation
    private let clock: WallClock

    package init(_ simulation: Simulation, clock: @escaping WallClock = { .now }) throws {
        self.simulation = simulation
        self.clock = clock
        sessionKey = try PrivateKey(generating: .p256)
        attestKey = try PrivateKey(generating: .p256)
    }

    package var keyID: Bytes { attestKey.p256?.point.sha256 ?? [] }

    private var signedAppID: String {
        defect == .wrongApp ? appID + ".other" : defect == .resigned ? "OTHERTEAM1" + appID.dropFirst(10) : appID
    }

    package func enrolment(challenge: String) throws -> JSON {
        .of([
            "platform": "apple",
            "attestation": try attest(clientDataHash: hash(of: "enroll.\(challenge).\(thumbprint)".bytes)).base64,
        ])
    }

    package func evidence(over binding: Bytes) throws -> String { try assert(clientDataHash: hash(of: binding)).base64 }

    /// What `attestKey` returns.
    package func attest(clientDataHash: Bytes) throws -> Bytes {
        let data = authenticatorData(counter: defect == .counterNotZero ? 1 : 0, credential: credential)
        let intermediate =
            defect == .untrustedRoot
            ? try Issuer(root: "Impostor").issue(.init(name: "Impostor CA", isAuthority: true))
            : simulation.appleIntermediate
        let template = leafTemplate(nonce: (data + clientDataHash).sha256)
        let leaf = try signing(as: intermediate).certify(
            (defect == .wrongKey ? sessionKey : attestKey).publicDER, template)

        var receipt = SimulatedReceipt(
            appID: signedAppID, leaf: leaf.der, clientHash: clientDataHash, isProduction: isProduction, created: clock()
        )
        var signer = simulation.receiptSigner
        switch defect {
        case .staleReceipt: receipt.created = clock() - .minutes(6)
        case .receiptForOtherKey: receipt.leaf = try intermediate.certify(sessionKey.publicDER, template).der
        case .receiptForOtherApp: receipt.appID += ".other"
        case .receiptForOtherHash: receipt.clientHash = clientDataHash.sha256
        case .unmarkedReceiptSigner:
            signer = try simulation.receiptIntermediate.issue(.init(name: "Another Apple service"))
        case .untrustedReceipt: signer = Issuer(key: sessionKey, certificate: signer.certificate)
        default: break
        }
        let statement = CBOR.of([
            "x5c": .array([.bytes(leaf.der), .bytes(intermediate.certificate.der)]),
            "receipt": .bytes(try receipt.signed(by: signer, in: simulation)),
        ])
        return CBOR.of(["fmt": .text("apple-appattest"), "attStmt": statement, "authData": .bytes(data)]).encoded
    }

    /// What `generateAssertion` returns.
    package func assert(clientDataHash: Bytes) throws -> Bytes {
        counter &+= 1
        let data = authenticatorData(counter: counter, credential: [])
        let key = defect == .badSignature || defect == .wrongKey ? sessionKey : attestKey
        let signature = try key.sign(defect == .singleHash ? data + clientDataHash : (data + clientDataHash).sha256)
        return CBOR.of(["signature": .bytes(signature), "authenticatorData": .bytes(data)]).encoded
    }

    private var credential: Bytes {
        let aaguid =
            defect == .unknownEnvironment
            ? "appattestunknown" : isProduction ? "appattest\0\0\0\0\0\0\0" : "appattestdevelop"
        let key: [(Int, CBOR)] = [
            (1, .integer(2)), (3, .integer(-7)), (-1, .integer(1)), (-2, .bytes(attestKey.p256?.x ?? [])),
            (-3, .bytes(attestKey.p256?.y ?? [])),
        ]
        return aaguid.bytes + [0, 32] + keyID + CBOR.map(key.map { CBOR.Entry(.integer($0), $1) }).encoded
    }

    private func authenticatorData(counter: UInt32, credential: Bytes) -> Bytes {
        let extensions = CBOR.of([
            "apple_bundle_version_01": bundleVersion.map(CBOR.text),
            "apple_validation_category_01": category.map { .bytes(Bytes(bigEndian: UInt64($0), count: 4).reversed()) },
        ])
        let tail = extensions == .map([]) ? [] : extensions.encoded
        let flags: UInt8 = tail.isEmpty || !flagsExtensions ? 0x40 : 0xc0
        return signedAppID.sha256 + [flags] + Bytes(bigEndian: UInt64(counter), count: 4) + credential + tail
    }

    private func leafTemplate(nonce: Bytes) -> Issuer.Template {
        func tagged(_ values: (Int, Bytes?)...) -> Bytes {
            DER.sequence(values.compactMap { tag, value in value.map { DER.explicit(tag, DER.octets($0)) } })
        }
        var template = Issuer.Template(name: keyID.hex)
        template.notBefore = clock() - .days(1)
        template.notAfter = defect == .expiredCertificate ? clock() - .hours(1) : clock() + .days(2)
        template.extensions = [
            ("2.5.29.37", DER.sequence(DER.identifier("1.2.840.113635.100.4.24"))),
            ("1.2.840.113635.100.8.5", tagged((1204, signedAppID.bytes))),
            ("1.2.840.113635.100.8.7", tagged((1400, osVersion.bytes), (1026, platform?.bytes))),
            ("1.2.840.113635.100.8.2", tagged((1, nonce))),
        ]
        if let accessControl { template.extensions.append(("1.2.840.113635.100.8.6", tagged((3, accessControl)))) }
        return template
    }
}
