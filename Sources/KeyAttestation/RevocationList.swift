/// Google's list of attestation certificates that are revoked or suspended.
public struct RevocationList: Sendable {
    /// A list that revokes nothing.
    public static let empty: RevocationList = RevocationList(serials: [])

    /// Lower-case hex without leading zeros. Serials that look decimal are hex too.
    public let serials: Set<String>

    /// Takes serial numbers in hex, in either case, with or without leading zeros.
    public init(serials: some Sequence<String>) { self.serials = Set(serials.map(Self.normalized)) }

    /// Reads the reply of `https://android.googleapis.com/attestation/status`. Every entry counts, whatever its status.
    public init(json: Bytes) throws(KeyAttestationRejection) {
        guard let entries = (try? JSON(parsing: json))?["entries"].members else {
            throw .malformed("the revocation list is not a JSON object with entries")
        }
        self.init(serials: entries.map(\.name))
    }

    /// The first of these serial numbers that is on the list, in the list's spelling.
    public func firstListed(of candidates: [String]) -> String? {
        candidates.map(Self.normalized).first(where: serials.contains)
    }

    private static func normalized(_ serial: String) -> String { String(serial.lowercased().drop { $0 == "0" }) }
}
