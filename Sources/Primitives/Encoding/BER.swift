/// One ASN.1 element. Reads BER, because real phones and Apple's receipts break DER.
package struct BER: Sendable {
    package enum Universal: Int {
        case boolean = 1
        case integer, bitString, octetString, null, objectIdentifier
        case enumerated = 10
        case sequence = 16
        case set
        case utcTime = 23
        case generalizedTime
    }

    /// How far indefinite lengths and split strings may nest. Receipts need six.
    package static let maximumDepth: Int = 16
    package static let maximumChildren: Int = 256

    private let identifier: UInt8
    private let tag: Int
    package let content: ByteSlice
    /// The whole element as it was written, which is what a signature covers.
    package let encoded: ByteSlice

    /// Reads one element that fills all of `bytes`.
    package init(decoding bytes: some ByteSource) throws {
        var reader = ByteReader(bytes)
        try self.init(from: &reader, depth: 0)
        guard reader.rest.isEmpty else { throw Malformed("bytes follow the ASN.1 element") }
    }

    private init(from reader: inout ByteReader, depth: Int) throws {
        guard depth <= Self.maximumDepth else { throw Malformed("ASN.1 nests deeper than \(Self.maximumDepth)") }
        let start = reader.rest
        identifier = try reader.byte()
        tag = identifier & 31 == 31 ? try Self.longTag(&reader) : Int(identifier & 31)
        switch try reader.byte() {
        case let length where length < 0x80:
            content = try reader.take(length)
        case 0x80 where identifier & 0x20 != 0:
            let inner = reader.rest
            while !reader.rest.starts(with: [0, 0]) { _ = try BER(from: &reader, depth: depth + 1) }
            content = inner.dropLast(reader.rest.count)
            _ = try reader.take(2)
        case let width where (0x81...0x84).contains(width):
            content = try reader.take(reader.take(width & 7).bigEndianValue)
        default:
            throw Malformed("an ASN.1 length is invalid")
        }
        encoded = start.dropLast(reader.rest.count)
    }

    private static func longTag(_ reader: inout ByteReader) throws -> Int {
        var tag = 0
        for _ in 0..<4 {
            let byte = try reader.byte()
            tag = tag << 7 | Int(byte & 0x7f)
            if byte < 0x80 { return tag }
        }
        throw Malformed("an ASN.1 tag is too long")
    }

    private var isConstructed: Bool { identifier & 0x20 != 0 }

    /// The number of a `[n]` tag; nil for other classes.
    package var contextTag: Int? { identifier >> 6 == 2 ? tag : nil }

    package func `is`(_ type: Universal) -> Bool { identifier >> 6 == 0 && tag == type.rawValue }

    private func content(as type: Universal) throws -> ByteSlice {
        guard self.is(type), !isConstructed else { throw Malformed("expected an ASN.1 \(type)") }
        return content
    }

    /// The elements inside. After this call, indices below `minimum` are safe.
    package func children(atLeast minimum: Int = 0) throws -> [BER] {
        guard isConstructed else { throw Malformed("expected a constructed ASN.1 element") }
        var reader = ByteReader(content)
        var found = [BER]()
        while !reader.rest.isEmpty {
            guard found.count < Self.maximumChildren else { throw Malformed("an ASN.1 element has too many parts") }
            found.append(try BER(from: &reader, depth: 0))
        }
        guard found.count >= minimum else { throw Malformed("an ASN.1 element has too few parts") }
        return found
    }

    /// What an explicit tag wraps.
    package func inner() throws -> BER { try children(atLeast: 1)[0] }

    /// An OCTET STRING, joined if it was written in pieces.
    package func octets() throws -> Bytes { try octets(depth: 0) }

    private func octets(depth: Int) throws -> Bytes {
        guard self.is(.octetString), depth <= Self.maximumDepth else { throw Malformed("expected an ASN.1 string") }
        return isConstructed ? try children().flatMap { try $0.octets(depth: depth + 1) } : Bytes(content)
    }

    /// An INTEGER or ENUMERATED that fits 64 bits.
    package func integer() throws -> Int {
        let bytes = try content(as: self.is(.enumerated) ? .enumerated : .integer)
        guard let first = bytes.first, bytes.count <= 8 else { throw Malformed("an ASN.1 integer is out of range") }
        return bytes.reduce(first < 0x80 ? 0 : -1) { $0 << 8 | Int($1) }
    }

    /// Any non-zero byte is true: real phones write 0x01.
    package func boolean() throws -> Bool { try content(as: .boolean).contains { $0 != 0 } }

    package func bits() throws -> ByteSlice {
        let bytes = try content(as: .bitString)
        guard bytes.first == 0 else { throw Malformed("an ASN.1 bit string is not whole bytes") }
        return bytes.dropFirst()
    }

    package func objectIdentifier() throws -> ObjectID { ObjectID(encoded: Bytes(try content(as: .objectIdentifier))) }

    package func time() throws -> Timestamp {
        var digits = try content(as: self.is(.utcTime) ? .utcTime : .generalizedTime)
        if self.is(.utcTime) { digits = (digits.first ?? 0 >= UInt8(ascii: "5") ? "19" : "20").slice + digits }
        guard let time = Timestamp(digits: digits.prefix(14)) else { throw Malformed("an ASN.1 time is invalid") }
        return time
    }
}

/// An ASN.1 object identifier, compared in its encoded form.
package struct ObjectID: Hashable, Sendable, ExpressibleByStringLiteral {
    package let encoded: Bytes

    init(encoded: Bytes) { self.encoded = encoded }

    package init(stringLiteral dotted: String) {
        let arcs = dotted.pieces(".").compactMap { Int($0) }
        encoded = ([arcs[0] * 40 + arcs[1]] + arcs.dropFirst(2)).flatMap(Self.base128)
    }

    /// With dots, and no more than 32 bytes of it.
    package var dotted: String {
        var arcs: [Int] = []
        var arc = 0
        for byte in encoded.prefix(32) {
            arc = (arc & 0xffff_ffff) << 7 | Int(byte & 0x7f)
            guard byte < 0x80 else { continue }
            arcs += arcs.isEmpty ? [min(arc / 40, 2), arc - min(arc / 40, 2) * 40] : [arc]
            arc = 0
        }
        return arcs.map { String($0) }.joined(separator: ".")
    }

    package static func base128(_ value: Int) -> Bytes {
        (value < 0x80 ? [] : base128(value >> 7).map { $0 | 0x80 }) + [UInt8(value & 0x7f)]
    }
}
