/// What Google notes in a remotely provisioned attestation certificate: a CBOR map that may gain keys.
package struct ProvisioningRecord: Equatable, Sendable {
    package static let extensionID: ObjectID = "1.3.6.1.4.1.11129.2.1.30"

    package let certificatesIssued: Int?

    package init(decoding bytes: Bytes) throws {
        let record = try CBOR(decoding: bytes)
        guard case .map = record else { throw Malformed("the provisioning record is not a map") }
        certificatesIssued = if case .integer(let count) = record[.integer(1)], count >= 0 { count } else { nil }
    }
}
