import Primitives

extension CBOR {
    package static func of(_ members: KeyValuePairs<String, CBOR?>) -> CBOR {
        .map(members.compactMap { name, value in value.map { Entry(.text(name), $0) } })
    }

    package var encoded: Bytes {
        switch self {
        case .integer(let value): value < 0 ? Self.head(1, -1 - value) : Self.head(0, value)
        case .bytes(let bytes): Self.head(2, bytes.count) + bytes
        case .text(let text): Self.head(3, text.utf8.count) + text.utf8
        case .array(let items): Self.head(4, items.count) + items.flatMap(\.encoded)
        case .map(let entries): Self.head(5, entries.count) + entries.flatMap { $0.key.encoded + $0.value.encoded }
        case .other: [0xf6]
        }
    }

    private static func head(_ major: UInt8, _ argument: Int) -> Bytes {
        guard argument >= 24 else { return [major << 5 | UInt8(argument)] }
        let power = argument < 1 << 8 ? 0 : argument < 1 << 16 ? 1 : argument < 1 << 32 ? 2 : 3
        return [major << 5 | UInt8(24 + power)] + Bytes(bigEndian: UInt64(argument), count: 1 << power)
    }
}
