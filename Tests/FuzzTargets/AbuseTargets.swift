import Abuse
import KeyAttestation
import Policy

extension FuzzTarget {
    static var provisioningRecord: FuzzTarget {
        let seeds: [Bytes] = [[0xa1, 1, 8], [0xa3, 1, 0x18, 0x80, 3, 0x61, 0x47, 5, 0xa1, 1, 0xf5]]
        return FuzzTarget(name: "provisioning", seeds: seeds) { bytes in
            guard let record = try? ProvisioningRecord(decoding: bytes) else { return false }
            try require(record.certificatesIssued ?? 0 >= 0, "a count is negative")
            return true
        }
    }

    /// What signals and blocks store, and the links that operators type. Each reads the same once it is written again.
    static var abuse: FuzzTarget {
        let (id, time, network) = (
            Bytes(repeating: 7, count: 32), Bytes(bigEndian: 1 << 40, count: 6), Bytes([0, 0, 0, 1, 12, 0, 0])
        )
        let rulings =
            #"{"blocks":[{"value":"12.0.0.0/24","at":5,"until":9,"aliases":"AAAAAAAAAAE"}],"ends":[[1,2]],"dismissals":[[1,2,3]]}"#
        let parts: [[Bytes]] = [
            [[0], id, time, network, Bytes(id.prefix(8)), [5], "apple".bytes],
            [[0, 1, 1], network, id, time, network, time, [1, 65]],
            [[0], id, [1, 65], network, time, [0, 0, 0, 1]], [time, time, [0, 0, 1, 0, 0, 0, 9]],
        ]
        let texts = [rulings, "2001:db8::/48", id.hex, Bytes(id.prefix(24)).base64URL]
        return FuzzTarget(name: "abuse", seeds: parts.map { Bytes($0.joined()) } + texts.map(\.bytes)) { bytes in
            func again<Value: Equatable>(_ read: (Bytes) -> Value?, _ write: (Value) -> Bytes) throws -> Bool {
                guard let value = read(bytes) else { return false }
                try require(read(write(value)) == value, "\(Value.self) reads differently the second time")
                return true
            }

            return try [
                again(EnrolmentEvent.init(decoding:), \.bytes),
                again(SignalEvent.init(decoding:), \.bytes), again(ActivityEvent.init(decoding:), \.bytes),
                again({ try? PastShares(decoding: $0) }, \.bytes), again({ try? Rulings(decoding: $0) }, \.bytes),
                again({ Link(shared: $0.text) }, \.value.bytes),
                again(
                    { Provenance(claim: $0.text)?.networkTag },
                    { _ in Provenance(claim: bytes.text)?.claim.bytes ?? [] }),
            ].contains(true)
        }
    }
}
