import Policy
import Primitives
import Store

/// Where an install enrolled. It is stored beside the facts, which every release carries along.
extension Install {
    /// Holds the network's tag; then the stamp, if a signal was raised; then the time, if it is not `enrolledAt`.
    private static let provenanceName: String = "n"

    package var attestationKey: Bytes? { Facts(facts)[.attestationKey].first.flatMap { Bytes(hex: $0) } }
    package var hasRemoteKey: Bool { Facts(facts)[.provisioning] == ["remote"] }

    /// Stands for the attestation certificate, by its serial and its issuer's. Every release has stored those.
    package var certificateNumber: UInt64? {
        guard serials.count >= 3 else { return nil }
        let index = attestationIndex(inChainOf: serials.count, isRemote: hasRemoteKey)
        return (serials[index] + " " + serials[index + 1]).sha256.prefix(8).bigEndianValue
    }

    package var provenance: Provenance {
        get {
            let parts = facts[Self.provenanceName] ?? []
            var found = Provenance()
            found.key = attestationKey?.prefix(8).bigEndianValue ?? certificateNumber ?? 0
            found.networkTag = parts.first?.base64Decoded?.prefix(6).bigEndianValue ?? 0
            found.stamp = parts.dropFirst().first.flatMap { UInt32($0) } ?? 0
            found.enrolledAt =
                parts.dropFirst(2).first.flatMap { Int($0) }.map(Timestamp.init(milliseconds:)) ?? enrolledAt
            return found
        }
        set {
            let parts = [
                Bytes(bigEndian: newValue.networkTag, count: 6).base64URL, String(newValue.stamp),
                String(newValue.enrolledAt.milliseconds),
            ]
            facts[Self.provenanceName] = Array(
                parts.prefix(newValue.enrolledAt != enrolledAt ? 3 : newValue.stamp != 0 ? 2 : 1))
        }
    }
}
