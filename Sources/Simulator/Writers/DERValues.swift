import Primitives

/// What only a simulated vendor writes.
extension DER {
    package static func sequence(_ parts: Bytes...) -> Bytes { sequence(parts) }
    package static func sequence(_ parts: [Bytes]) -> Bytes { element([0x30], joining(parts)) }
    package static func set(_ parts: [Bytes]) -> Bytes { element([0x31], joining(parts)) }
    package static func octets(_ bytes: some ByteSource) -> Bytes { element([4], Bytes(bytes.slice)) }
    package static func boolean(_ value: Bool) -> Bytes { [1, 1, value ? 0xff : 0] }
    package static func enumerated(_ value: UInt8) -> Bytes { [10, 1, value] }
    package static func identifier(_ id: ObjectID) -> Bytes { element([6], id.encoded) }

    package static func integer(_ value: Int) -> Bytes {
        let digits = Bytes(bigEndian: UInt64(value), count: 8).drop { $0 == 0 }
        return element([2], (digits.first ?? 0x80 >= 0x80 ? [0] : []) + digits)
    }

    package static func explicit(_ tag: Int, _ content: Bytes) -> Bytes {
        element(tag < 31 ? [0xa0 | UInt8(tag)] : [0xbf] + ObjectID.base128(tag), content)
    }

    /// A constructed element of indefinite length, as in Apple's receipts.
    package static func indefinite(_ identifier: UInt8, _ parts: Bytes...) -> Bytes {
        [identifier, 0x80] + joining(parts) + [0, 0]
    }

    /// `joined()` goes byte by byte, which is most of a simulated phone's work in a debug build.
    private static func joining(_ parts: [Bytes]) -> Bytes { parts.reduce(into: []) { $0 += $1 } }

    static func time(_ time: Timestamp) -> Bytes {
        let digits = Timestamp(seconds: time.seconds).description.utf8.filter(\.isDigit) + "Z".utf8
        return time.year < 2050 ? element([23], Bytes(digits.dropFirst(2))) : element([24], digits)
    }
}
