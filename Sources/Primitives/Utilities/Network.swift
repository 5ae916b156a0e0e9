/// An IPv4 /24 or an IPv6 /48: the most that one client is taken to have.
package struct Network: Hashable, Sendable, CustomStringConvertible {
    private static let ipv6Mark: UInt64 = 1 << 48

    /// The prefix as a number, which is never zero.
    package let id: UInt64

    init(of address: IPAddress) {
        let isV4 = address.bytes.count == 4
        var prefix: UInt64 = 0
        for index in 0..<(isV4 ? 3 : 6) { prefix = prefix << 8 | UInt64(address.bytes[index]) }
        id = prefix | (isV4 ? 1 << 24 : Self.ipv6Mark)
    }

    /// Nil for a number that no network has.
    package init?(id: UInt64) {
        guard id >> 24 == 1 || id >> 48 == 1 else { return nil }
        self.id = id
    }

    package var isIPv6: Bool { id >= Self.ipv6Mark }

    /// Reads an address, or a prefix that lies within one network.
    package init?(_ text: String) {
        let parts = text.cut(at: "/")
        guard let address = IPAddress(parts?.before ?? text) else { return nil }
        let lengths = address.bytes.count == 4 ? 24...32 : 48...128
        guard parts.map({ $0.after.slice.decimal.map(lengths.contains) == true }) ?? true else { return nil }
        self.init(of: address)
    }

    package var description: String {
        let (count, size) = isIPv6 ? (6, 16) : (3, 4)
        let bytes = (0..<size).map { $0 < count ? UInt8(truncatingIfNeeded: id >> (8 * (count - 1 - $0))) : 0 }
        return "\(IPAddress(bytes: bytes)?.description ?? "")/\(count * 8)"
    }
}
