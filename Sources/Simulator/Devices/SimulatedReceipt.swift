import Primitives

/// An App Attest receipt, written as Apple writes it: CMS with indefinite lengths and the payload in two pieces.
package struct SimulatedReceipt {
    var appID: String
    var leaf: Bytes
    var clientHash: Bytes
    var isProduction: Bool
    var created: Timestamp
    /// Makes it a refreshed receipt.
    var riskMetric: Int?

    package var payload: Bytes {
        let fields: [(Int, Bytes?)] = [
            (17, riskMetric.map { String($0).bytes }), (2, appID.bytes), (3, leaf), (4, clientHash),
            (5, leaf.sha256.base64.bytes),
            (6, (riskMetric == nil ? "ATTEST" : "RECEIPT").bytes), (7, (isProduction ? "production" : "sandbox").bytes),
            (12, created.description.bytes), (19, riskMetric.map { _ in (created + .days(1)).description.bytes }),
            (21, (created + .days(90)).description.bytes),
        ]
        return DER.set(
            fields.compactMap { number, value in
                value.map { DER.sequence(DER.integer(number), DER.integer(1), DER.octets($0)) }
            })
    }

    func signed(by signer: Issuer, in simulation: Simulation) throws -> Bytes {
        try Self.seal(payload, by: signer, in: simulation)
    }

    package static func seal(_ payload: Bytes, by signer: Issuer, in simulation: Simulation) throws -> Bytes {
        let digest = DER.sequence(DER.identifier("2.16.840.1.101.3.4.2.1"), [5, 0])
        let pieces = DER.indefinite(0x24, DER.octets(payload.prefix(500)), DER.octets(payload.dropFirst(500)))
        let name = DER.sequence(
            Bytes(signer.certificate.issuer.encoded), DER.element([2], Bytes(signer.certificate.serial)))
        let info = DER.sequence(
            DER.integer(1), name, digest, DER.sequence(DER.identifier("1.2.840.10045.4.3.2")),
            DER.octets(try signer.key.sign(payload)))
        let certificates = [signer, simulation.receiptIntermediate, simulation.receiptRoot].flatMap(\.certificate.der)
        let content = DER.indefinite(0x30, DER.identifier("1.2.840.113549.1.7.1"), DER.indefinite(0xa0, pieces))
        let data = DER.indefinite(
            0x30, DER.integer(1), DER.set([digest]), content, DER.indefinite(0xa0, certificates), DER.set([info]))
        return DER.indefinite(0x30, DER.identifier("1.2.840.113549.1.7.2"), DER.indefinite(0xa0, data))
    }
}

extension SimulatedReceipt {
    /// Reads a receipt of the simulation's own making.
    package init(_ bytes: Bytes) throws {
        let content = try BER(decoding: bytes).children(atLeast: 2)[1].inner().children(atLeast: 3)[2].children(
            atLeast: 2)[1]
        var fields: [Int: Bytes] = [:]
        for entry in try BER(decoding: content.inner().octets()).children().map({ try $0.children(atLeast: 3) }) {
            fields[try entry[0].integer()] = try entry[2].octets()
        }
        self.init(
            appID: fields[2]?.text ?? "", leaf: fields[3] ?? [], clientHash: fields[4] ?? [],
            isProduction: fields[7]?.text == "production",
            created: Timestamp(rfc3339: fields[12]?.text ?? "") ?? .distantPast, riskMetric: fields[17]?.slice.decimal)
    }
}
