/// A CMS SignedData message with one ECDSA signer and its payload inside.
struct SignedData {
    let payload: Bytes
    let certificates: [Certificate]
    let signer: Certificate
    private let signedBytes: Bytes
    private let signature: Bytes

    init(_ bytes: Bytes) throws {
        let outer = try BER(decoding: bytes).children(atLeast: 2)
        guard try outer[0].objectIdentifier() == "1.2.840.113549.1.7.2" else { throw Malformed("not signed data") }
        let parts = try outer[1].inner().children(atLeast: 5)
        payload = try parts[2].children(atLeast: 2)[1].inner().octets()
        certificates = try parts[3].children().prefix(8).map { try Certificate(der: Bytes($0.encoded)) }

        let signers = try parts[parts.count - 1].children(atLeast: 1)
        let info = try signers[0].children(atLeast: 5)
        let name = try info[1].children(atLeast: 2)
        let digest = try info[2].inner().objectIdentifier()
        guard digest == "2.16.840.1.101.3.4.2.1" else { throw AppAttestRejection.unknownAlgorithm(digest.dotted) }
        guard signers.count == 1,
            let signer = certificates.first(where: {
                $0.issuer.encoded == name[0].encoded && $0.serial == name[1].content
            }),
            let signature = info.last(where: { $0.is(.octetString) })
        else { throw Malformed("expected one known signer") }
        self.signer = signer
        self.signature = try signature.octets()
        signedBytes = info[3].contextTag == 0 ? try Self.signedAttributes(info[3], covering: payload) : payload
    }

    /// With attributes present, the signature covers them as a SET, and they cover the payload.
    private static func signedAttributes(_ attributes: BER, covering payload: Bytes) throws -> Bytes {
        let digests = try attributes.children().map { try $0.children(atLeast: 2) }
            .filter { try $0[0].objectIdentifier() == "1.2.840.113549.1.9.4" }.map { try $0[1].inner().octets() }
        guard digests == [payload.sha256] else { throw Malformed("the signed digest is not the payload's") }
        return [0x31] + attributes.encoded.dropFirst()
    }

    var isSigned: Bool {
        signer.p256Key.flatMap(P256Verifier.init)?.verifies(der: signature, over: signedBytes) == true
    }
}
