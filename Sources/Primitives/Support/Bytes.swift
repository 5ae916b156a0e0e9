import CPOSIX

public typealias Bytes = [UInt8]
public typealias ByteSlice = ArraySlice<UInt8>

/// Bytes that do not follow their format.
public struct Malformed: Error, Equatable, CustomStringConvertible {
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
    package var text: String { String(decoding: slice, as: UTF8.self) }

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

    package init(bigEndian value: UInt64, count: Int) {
        self = (0..<count).reversed().map { UInt8(truncatingIfNeeded: value >> ($0 * 8)) }
    }

    package mutating func add(_ literal: StaticString) {
        literal.withUTF8Buffer { append(contentsOf: $0) }
    }

    package mutating func add(text: String) {
        var text = text
        text.withUTF8 { append(contentsOf: $0) }
    }

    package mutating func add(decimal value: Int) {
        guard value >= 0 else { return add(text: String(value)) }
        var scale = 1
        while value / scale >= 10 { scale *= 10 }
        while scale > 0 {
            append(UInt8(ascii: "0") + UInt8(value / scale % 10))
            scale /= 10
        }
    }
}

extension ArraySlice where Element == UInt8 {
    /// A plain decimal number of at most 18 digits, without sign or space.
    package var decimal: Int? {
        guard (1...18).contains(count), allSatisfy(\.isDigit) else { return nil }
        return reduce(0) { $0 * 10 + Int($1 - UInt8(ascii: "0")) }
    }

    /// Without leading and trailing spaces and tabs.
    package var trimmed: ByteSlice {
        var (start, end) = (startIndex, endIndex)
        while start < end, self[start].isBlank { start += 1 }
        while start < end, self[end - 1].isBlank { end -= 1 }
        return self[start..<end]
    }

    package func equalsIgnoringCase(_ literal: StaticString) -> Bool {
        count == literal.utf8CodeUnitCount && startsIgnoringCase(with: literal)
    }

    package func startsIgnoringCase(with literal: StaticString) -> Bool {
        withUnsafeBufferPointer { $0.span.holds(literal, at: 0) }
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
    /// `firstIndex(of:)` by way of `memchr`, which is many times quicker on long lines.
    package func indexOf(_ byte: UInt8) -> Int? {
        withUnsafeBytes { buffer in
            guard let base = buffer.baseAddress, let found = memchr(base, Int32(byte), buffer.count) else { return nil }
            return startIndex + (UnsafeRawPointer(found) - base)
        }
    }
}

extension Span where Element == UInt8 {
    /// Whether `literal` stands at `offset`, in any case.
    @inlinable package func holds(_ literal: StaticString, at offset: Int) -> Bool {
        let (expected, length) = (literal.utf8Start, literal.utf8CodeUnitCount)
        guard count - offset >= length else { return false }
        for index in 0..<length where self[offset + index].lowercased != expected[index].lowercased { return false }
        return true
    }

    @inlinable package func equalsIgnoringCase(_ literal: StaticString) -> Bool {
        count == literal.utf8CodeUnitCount && holds(literal, at: 0)
    }
}

extension Array where Element == UInt8 {
    /// Looks at the bytes without the reference counting that a slice costs.
    @inlinable package func withSpan<Value>(_ body: (Span<UInt8>) -> Value) -> Value {
        withUnsafeBufferPointer { body($0.span) }
    }

    /// Appends exactly `count` bytes in many pieces, for the price of one append.
    @inlinable package mutating func append(count: Int, _ fill: (inout ByteFiller) -> Void) {
        let start = self.count
        append(contentsOf: repeatElement(0, count: count))
        withUnsafeMutableBytes { all in
            var filler = ByteFiller(room: UnsafeMutableRawBufferPointer(rebasing: all[start...]))
            fill(&filler)
        }
    }
}

/// Fills room that was made beforehand. Every copy is checked against its end.
@usableFromInline package struct ByteFiller {
    @usableFromInline let room: UnsafeMutableRawBufferPointer
    @usableFromInline var used: Int = 0

    @inlinable init(room: UnsafeMutableRawBufferPointer) { self.room = room }

    @inlinable package mutating func put(_ literal: StaticString) {
        put(UnsafeRawBufferPointer(start: literal.utf8Start, count: literal.utf8CodeUnitCount))
    }

    @inlinable package mutating func put(_ bytes: Span<UInt8>) { bytes.withUnsafeBytes { put($0) } }

    @inlinable mutating func put(_ bytes: UnsafeRawBufferPointer) {
        precondition(bytes.count <= room.count - used)
        guard let source = bytes.baseAddress, let target = room.baseAddress else { return }
        (target + used).copyMemory(from: source, byteCount: bytes.count)
        used += bytes.count
    }
}
