import CPOSIX

/// Binary data.
public typealias Bytes = [UInt8]
/// A part of some binary data, without a copy.
public typealias ByteSlice = ArraySlice<UInt8>

/// Bytes that do not follow their format.
public struct Malformed: Error, Equatable, CustomStringConvertible {
    /// What is wrong with them.
    public let description: String

    package init(_ description: String) { self.description = description }
}

/// Arrays, slices and UTF-8 text, so that each byte routine is written once.
package protocol ByteSource {
    var slice: ByteSlice { get }
}

extension Array: ByteSource where Element == UInt8 {
    package var slice: ByteSlice { self[...] }
}

extension ArraySlice: ByteSource where Element == UInt8 {
    package var slice: ByteSlice { self }
}

extension String: ByteSource {
    package var slice: ByteSlice { bytes[...] }
    package var bytes: Bytes { Bytes(utf8) }
}

extension ByteSource {
    /// The bytes as text; invalid UTF-8 becomes U+FFFD.
    package var text: String { slice.text }

    package var hex: String {
        var out = Bytes()
        for byte in slice { out += [(byte >> 4).hexDigit, (byte & 15).hexDigit] }
        return out.text
    }

    /// The last eight bytes or fewer as a big-endian number.
    package var bigEndianValue: UInt64 { slice.reduce(0) { $0 << 8 | UInt64($1) } }
}

extension Array where Element == UInt8 {
    package init?(hex: String) {
        let digits = hex.utf8.compactMap(\.hexValue)
        guard digits.count == hex.utf8.count, digits.count.isMultiple(of: 2) else { return nil }
        self = stride(from: 0, to: digits.count, by: 2).map { digits[$0] << 4 | digits[$0 + 1] }
    }

    /// `init(repeating:count:)` looks its own type up on every call.
    init(zeros count: Int) {
        self = []
        append(contentsOf: repeatElement(0, count: count))
    }

    package init(bigEndian value: UInt64, count: Int) {
        self = (0..<count).reversed().map { UInt8(truncatingIfNeeded: value >> ($0 * 8)) }
    }

    package mutating func add(_ literal: StaticString) { literal.withUTF8Buffer { add($0.span) } }
    package mutating func add(text: String) { text.withSpan { add($0) } }

    /// Appends CRLF.
    package mutating func endLine() {
        append(13)
        append(10)
    }

    package mutating func add(decimal value: Int) {
        guard value >= 0 else { return add(text: String(value)) }
        guard value >= 10 else { return append(UInt8(ascii: "0") + UInt8(value)) }
        add(decimal: value / 10)
        add(decimal: value % 10)
    }
}

extension ArraySlice where Element == UInt8 {
    /// An empty literal would allocate.
    @inlinable package static var nothing: ByteSlice { Bytes()[...] }

    package var decimal: Int? { withSpan { $0.decimal } }
    /// That of `ByteSource` is called through a table from other modules.
    package var text: String { withSpan { $0.text } }

    /// Without leading and trailing spaces and tabs.
    package var trimmed: ByteSlice {
        let kept = withSpan { $0.withoutBlanks($0.indices) }
        return self[startIndex + kept.lowerBound..<startIndex + kept.upperBound]
    }

    package func equalsIgnoringCase(_ literal: StaticString) -> Bool {
        count == literal.utf8CodeUnitCount && startsIgnoringCase(with: literal)
    }

    package func startsIgnoringCase(with literal: StaticString) -> Bool {
        withSpan { $0.holds(literal, at: 0) }
    }
}

extension UInt8 {
    @inlinable package var isDigit: Bool { self &- 0x30 < 10 }
    @inlinable package var isLetter: Bool { (self | 0x20) &- 0x61 < 26 }
    @inlinable package var isBlank: Bool { self == 0x20 || self == 0x09 }
    @inlinable package var lowercased: UInt8 { self &- 0x41 < 26 ? self | 0x20 : self }
    @inlinable package var hexDigit: UInt8 { self < 10 ? 0x30 &+ self : 0x57 &+ self }
    @inlinable package var hexValue: UInt8? { isDigit ? self - 0x30 : lowercased &- 0x61 < 6 ? lowercased - 0x57 : nil }

    /// Compares with an ASCII character.
    @inlinable package func `is`(_ character: Unicode.Scalar) -> Bool { UInt32(self) == character.value }
}

extension ArraySlice where Element == UInt8 {
    /// Where `pattern` first starts. The time is linear, whatever a client chose for either.
    package func position(of pattern: Bytes) -> Int? {
        withUnsafeBytes { text in
            guard let start = text.baseAddress else { return nil }
            let offset = shim_find(start, text.count, pattern, pattern.count)
            return offset < 0 ? nil : startIndex + offset
        }
    }
}
