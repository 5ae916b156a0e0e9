import CPOSIX

/// An IPv4 or IPv6 address. An IPv4 address mapped into IPv6 is held as IPv4.
package struct IPAddress: Hashable, Sendable, CustomStringConvertible {
    package let bytes: Bytes
    package let description: String

    private init(bytes: Bytes, description: String) {
        self.bytes = bytes
        self.description = description
    }

    package init?(bytes: Bytes) {
        guard bytes.count == 4 || bytes.count == 16 else { return nil }
        let isMapped = bytes.count == 16 && bytes.starts(with: [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff])
        self.bytes = isMapped ? Bytes(bytes.suffix(4)) : bytes
        description = Self.text(of: self.bytes)
    }

    /// Each connection's address is written, and `inet_ntop` goes through `sprintf`.
    private static func text(of bytes: Bytes) -> String {
        guard bytes.count == 16 else { return "\(bytes[0]).\(bytes[1]).\(bytes[2]).\(bytes[3])" }
        var text = [CChar](repeating: 0, count: 64)
        inet_ntop(AF_INET6, bytes, &text, 64)
        return text.prefix { $0 != 0 }.map { UInt8($0) }.text
    }

    package init?(_ text: String) {
        let isV6 = text.utf8.contains { $0.is(":") }
        var bytes = Bytes(repeating: 0, count: isV6 ? 16 : 4)
        guard !text.utf8.contains(0), inet_pton(isV6 ? AF_INET6 : AF_INET, text, &bytes) == 1 else { return nil }
        // Writing an address costs more than reading it, and IPv4 has only one spelling.
        if isV6 { self.init(bytes: bytes) } else { self.init(bytes: bytes, description: text) }
    }

    package var isLoopback: Bool { bytes.count == 4 ? bytes[0] == 127 : description == "::1" }

    private static let privateRanges: [IPRange] = [
        "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7",
    ].compactMap(IPRange.init)

    /// No client on the internet has it.
    package var isPrivate: Bool { isLoopback || Self.privateRanges.contains { $0.contains(self) } }

    /// Names one subscriber: an IPv4 address, or the /64 that an IPv6 subscriber is given.
    package var subscriber: String { bytes.prefix(8).hex }

    package var network: Network { Network(of: self) }
}

/// A block of addresses such as `10.0.0.0/8`.
package struct IPRange: Equatable, Sendable {
    private let base: IPAddress
    private let bits: Int

    package init?(_ text: String) {
        let parts = text.cut(at: "/")
        guard let base = IPAddress(parts?.before ?? text),
            let bits = parts.map({ $0.after.slice.decimal }) ?? base.bytes.count * 8, bits <= base.bytes.count * 8
        else { return nil }
        self.base = base
        self.bits = bits
    }

    package func contains(_ address: IPAddress) -> Bool {
        guard address.bytes.count == base.bytes.count, address.bytes.starts(with: base.bytes.prefix(bits / 8))
        else { return false }
        return bits % 8 == 0 || (address.bytes[bits / 8] ^ base.bytes[bits / 8]) >> (8 - bits % 8) == 0
    }
}
