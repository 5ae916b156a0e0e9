/// What a genuine attestation establishes. Only `AttestationVerifier` can make one.
public struct VerifiedAttestation: Sendable {
    /// Which of the accepted App IDs made the key.
    public let appID: String
    /// The attested key. Store it, to verify assertions.
    public let publicKey: P256PublicKey
    /// Whether the key is a production or a development one.
    public let environment: AppAttestEnvironment
    /// How the app was signed, and its build number.
    public let launch: LaunchDetails
    /// Such as `iphoneos` or `macosx`; reported from iOS 18.
    public let platform: String?
    /// Such as `18.1`, when Apple reports it.
    public let osVersion: String?
    /// Such as `22B83`, when Apple reports it.
    public let osBuild: String?
    /// The key's access control blob.
    public let accessControl: Bytes?
    /// The leaf certificate that Apple issued for the key.
    public let certificate: Certificate
    /// The receipt that came with the attestation, verified too.
    public let receipt: VerifiedReceipt

    /// The SHA-256 of the key's point, which `generateKey` gave the app in base64.
    public var keyID: Bytes { publicKey.point.sha256 }

    /// On a Mac, whether System Integrity Protection and Full Security are both on. Nil elsewhere.
    public var isSecureMac: Bool? { platform == "macosx" ? accessControl == Self.secureMacBlob : nil }

    private static let secureMacBlob: Bytes =
        "MEAMAjExMDowCQwCb2uhAwEB/zAJDAJvYaEDAQH/MAsMBG9kZWyhAwEB/zAVDARvc2duoAYMBHJzZWMwBaYDAgEB".base64Decoded ?? []
}

/// Verifies App Attest attestations offline. Keep one: it remembers Apple's intermediate certificates.
public struct AttestationVerifier: Sendable {
    /// Real attestations are under 6 KiB.
    public static let maximumSize: Int = 32 << 10

    /// Verifies the receipt inside each attestation, and can verify refreshed ones.
    public let receipts: ReceiptVerifier
    private let chain: AppleChain

    /// Trusts Apple's roots, unless a test gives others.
    public init(roots: [Certificate] = AppleRoots.attestation, receipts: ReceiptVerifier = ReceiptVerifier()) {
        chain = AppleChain(roots: roots)
        self.receipts = receipts
    }

    /// Runs every step that Apple lists. Judging the environment, launch details and `isSecureMac` is left to the caller.
    ///
    /// - Parameters:
    ///   - attestation: What `attestKey` returned.
    ///   - clientDataHash: What the app passed to `attestKey`, of any length.
    ///   - appIDs: The accepted App IDs, each a prefix, a dot and a bundle ID.
    ///   - now: The time at which certificates and the receipt must hold.
    /// - Returns: The key, and what Apple says of the app and the device.
    /// - Throws: The first step that failed.
    public func verify(
        _ attestation: Bytes, clientDataHash: Bytes, appIDs: [String], at now: Timestamp
    ) throws(AppAttestRejection) -> VerifiedAttestation {
        let object = try AppAttestRejection.reading { try AttestationObject(attestation) }
        try AppAttestRejection.reading(as: AppAttestRejection.untrustedChain) {
            try chain.check(leaf: object.leaf, intermediate: object.intermediate, at: now, leafRecurs: false)
        }
        guard object.leaf.p256Key != nil else { throw .unknownAlgorithm("of the attested key") }
        let data = object.data
        let apple = object.extensions
        guard apple.nonce == (object.signed + clientDataHash).sha256 else { throw .nonceMismatch }
        guard let key = object.leaf.p256Key, let credential = data.credential, credential.isFor(key)
        else { throw .keyMismatch }
        guard let appID = appIDs.first(where: { $0.sha256 == data.appIDHash }) else {
            throw .wrongApp(expected: appIDs, claimed: apple.appID?.clipped())
        }
        guard data.counter == 0 else { throw .counterNotZero(data.counter) }
        guard let environment = credential.environment else { throw .unknownEnvironment(credential.aaguid.hex) }

        // The nonce does not mark where the authenticator data ends; the receipt's copy of the hash does.
        let receipt = try receipts.verify(object.receipt, appID: appID, publicKey: key, at: now)
        guard receipt.kind == "ATTEST", receipt.clientHash == clientDataHash else {
            throw .receiptMismatch("attestation")
        }
        return VerifiedAttestation(
            appID: appID, publicKey: key, environment: environment, launch: data.launch, platform: apple.platform,
            osVersion: apple.osVersion, osBuild: apple.osBuild, accessControl: apple.accessControl,
            certificate: object.leaf, receipt: receipt)
    }
}

private struct AttestationObject {
    let leaf: Certificate
    let intermediate: Certificate
    let extensions: LeafExtensions
    let receipt: Bytes
    let signed: Bytes
    let data: AuthenticatorData

    init(_ bytes: Bytes) throws {
        guard bytes.count <= AttestationVerifier.maximumSize else { throw Malformed("the attestation is too large") }
        let top = try CBOR(decoding: bytes)
        guard top["fmt"]?.text == "apple-appattest", let signed = top["authData"]?.bytes,
            let receipt = top["attStmt"]?["receipt"]?.bytes, let chain = top["attStmt"]?["x5c"]?.array,
            chain.count == 2, let leaf = chain[0].bytes, let intermediate = chain[1].bytes
        else { throw Malformed("not an App Attest attestation object") }
        self.leaf = try Certificate(der: leaf)
        self.intermediate = try Certificate(der: intermediate)
        self.signed = signed
        self.receipt = receipt
        extensions = try LeafExtensions(self.leaf)
        data = try AuthenticatorData(signed, withCredential: true)
    }
}
