/// What a genuine receipt says. Only `ReceiptVerifier` can make one.
public struct VerifiedReceipt: Sendable {
    /// The receipt itself, which Apple exchanges for a newer one.
    public let bytes: Bytes
    /// `ATTEST` inside an attestation, `RECEIPT` from a refresh.
    public let kind: String
    /// The App ID that the receipt is for.
    public let appID: String
    /// `production` or `sandbox`.
    public let environment: String?
    /// The attestation's client data hash. Apple damages it in refreshed receipts.
    public let clientHash: Bytes
    /// An opaque value of Apple's.
    public let token: String?
    /// When Apple made the receipt.
    public let created: Timestamp
    /// Apple gives no newer receipt before this.
    public let notBefore: Timestamp?
    /// Apple does not exchange the receipt after this.
    public let expires: Timestamp?
    /// Roughly how many keys this app attested on the device in 30 days. Only in refreshed receipts.
    public let riskMetric: Int?
}

/// Verifies App Attest receipts offline.
public struct ReceiptVerifier: Sendable {
    /// The most bytes that a receipt may have.
    public static let maximumSize: Int = 16 << 10

    private let chain: AppleChain
    private let maximumAge: TimeSpan

    /// For a server whose clock is behind, a receipt may also lie `maximumAge` in the future, and always five minutes.
    public init(roots: [Certificate] = AppleRoots.receipt, maximumAge: TimeSpan = .minutes(5)) {
        chain = AppleChain(roots: roots)
        self.maximumAge = maximumAge
    }

    /// Checks the signature, chain, app, key and age. Verify on arrival: the signer expires before its receipts do.
    public func verify(
        _ receipt: Bytes, appID: String, publicKey: P256PublicKey, at now: Timestamp
    ) throws(AppAttestRejection) -> VerifiedReceipt {
        let (found, key) = try AppAttestRejection.reading(as: AppAttestRejection.receiptInvalid) {
            try Self.read(payload: signedPayload(of: receipt, at: now), of: receipt)
        }
        guard found.appID == appID else { throw .receiptMismatch("app") }
        guard key == publicKey else { throw .receiptMismatch("key") }
        guard now - found.created <= maximumAge, found.created - now <= max(maximumAge, .clockSkew) else {
            throw .receiptStale(created: found.created, now: now)
        }
        return found
    }

    private func signedPayload(of receipt: Bytes, at now: Timestamp) throws -> Bytes {
        guard receipt.count <= Self.maximumSize else { throw Malformed("it is too large") }
        let message = try SignedData(receipt)
        // The root anchors many Apple services; this marks the one that signs receipts.
        guard message.signer.extensionValue("1.2.840.113635.100.12.15") != nil else {
            throw Malformed("its signer is not marked for receipts")
        }
        guard let issuer = message.certificates.first(where: { $0.subject.encoded == message.signer.issuer.encoded })
        else { throw Malformed("its signer's issuer is missing") }
        try chain.check(leaf: message.signer, intermediate: issuer, at: now, leafRecurs: true)
        guard message.signer.p256Key != nil else {
            throw AppAttestRejection.unknownAlgorithm("of the receipt's signer")
        }
        guard message.isSigned else { throw Malformed("its signature is wrong") }
        return message.payload
    }

    private static func read(payload: Bytes, of receipt: Bytes) throws -> (VerifiedReceipt, P256PublicKey?) {
        var fields: [Int: Bytes] = [:]
        for entry in try BER(decoding: payload).children() {
            let parts = try entry.children(atLeast: 3)
            fields[try parts[0].integer()] = try parts[2].octets()
        }
        func time(_ number: Int) -> Timestamp? { fields[number].flatMap { Timestamp(rfc3339: $0.text) } }
        guard let appID = fields[2], let leaf = fields[3], let kind = fields[6], let created = time(12) else {
            throw Malformed("a required field is missing")
        }
        let found = VerifiedReceipt(
            bytes: receipt, kind: kind.text, appID: appID.text, environment: fields[7]?.text,
            clientHash: fields[4] ?? [], token: fields[5]?.text, created: created, notBefore: time(19),
            expires: time(21), riskMetric: fields[17]?.slice.decimal)
        return (found, try Certificate(der: leaf).p256Key)
    }
}
