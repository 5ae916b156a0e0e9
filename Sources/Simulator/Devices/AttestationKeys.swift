import Primitives

/// New keys that sign Android's attestations.
extension Simulation {
    /// One that a factory puts into a batch of phones.
    package func factoryKey() throws -> Issuer {
        var batch = Issuer.Template(name: "", isAuthority: true)
        batch.subject = [("2.5.4.5", Bytes.random(8).hex), ("2.5.4.12", "TEE")]
        return try factoryIntermediate.issue(batch)
    }

    /// One that Google certifies for a single phone.
    package func remoteKey(inStrongBox: Bool = false, certificatesIssued: UInt16 = 8, until end: Timestamp) throws
        -> Issuer
    {
        var batch = Issuer.Template(name: Bytes.random(16).hex, isAuthority: true)
        batch.subject.append(("2.5.4.10", inStrongBox ? "StrongBox" : "TEE"))
        batch.notAfter = end
        // A CBOR map of one entry.
        let record = [0xa1, 1, 0x19] + Bytes(bigEndian: UInt64(certificatesIssued), count: 2)
        batch.extensions = [("1.3.6.1.4.1.11129.2.1.30", record)]
        return try droidCA3.issue(batch)
    }
}
