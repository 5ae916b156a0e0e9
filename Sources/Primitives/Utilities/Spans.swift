import CPOSIX

// Looking at bytes without the reference counting that a slice costs.

extension Span where Element == UInt8 {
    /// Whether `literal` stands at `offset`, in any case.
    @usableFromInline package func holds(_ literal: StaticString, at offset: Int) -> Bool {
        let expected = UnsafeRawPointer(literal.utf8Start).assumingMemoryBound(to: CChar.self)
        let length = literal.utf8CodeUnitCount
        guard offset >= 0, count - offset >= length else { return false }
        return withUnsafeBytes { buffer in
            guard let start = buffer.baseAddress?.assumingMemoryBound(to: CChar.self) else { return true }
            // Most names differ in their first letter, which spares the call.
            guard length == 0 || start[offset] | 0x20 == expected.pointee | 0x20 else { return false }
            return strncasecmp(start + offset, expected, length) == 0
        }
    }

    @inlinable package func equalsIgnoringCase(_ literal: StaticString) -> Bool {
        count == literal.utf8CodeUnitCount && holds(literal, at: 0)
    }

    package func equals(_ other: ByteSlice) -> Bool { other.withSpan { equals($0) } }

    func equals(_ other: Span<UInt8>) -> Bool {
        count == other.count
            && (isEmpty
                || withUnsafeBytes { own in
                    other.withUnsafeBytes {
                        memcmp(own.baseAddress.unsafelyUnwrapped, $0.baseAddress.unsafelyUnwrapped, own.count) == 0
                    }
                })
    }

    package func starts(withText literal: StaticString) -> Bool {
        let length = literal.utf8CodeUnitCount
        return count >= length
            && withUnsafeBytes { $0.baseAddress.map { memcmp($0, literal.utf8Start, length) } ?? 0 } == 0
    }

    /// A plain decimal number of at most 18 digits, without sign or space.
    package var decimal: Int? {
        guard (1...18).contains(count), indices.allSatisfy({ self[$0].isDigit }) else { return nil }
        return indices.reduce(0) { $0 * 10 + Int(self[$1] - UInt8(ascii: "0")) }
    }

    package var text: String { withUnsafeBufferPointer { String(decoding: $0, as: UTF8.self) } }

    /// Nil outside the span. It takes one comparison, where a test of the bounds and a subscript take four.
    @inline(__always) package func byte(at index: Int) -> UInt8? {
        UInt(bitPattern: index) < UInt(bitPattern: count) ? self[unchecked: index] : nil
    }

    var isUTF8: Bool {
        withUnsafeBufferPointer {
            !transcode($0.makeIterator(), from: UTF8.self, to: UTF8.self, stoppingOnError: true) { _ in }
        }
    }

    /// `range` without leading and trailing spaces and tabs.
    @inlinable package func withoutBlanks(_ range: Range<Int>) -> Range<Int> {
        var start = range.lowerBound
        var end = range.upperBound
        while start < end, self[start].isBlank { start += 1 }
        while start < end, self[end - 1].isBlank { end -= 1 }
        return start..<end
    }

    /// The first byte below 0x20, or 0x7f; `count` if there is none.
    @usableFromInline package func firstControl(from start: Int) -> Int {
        start + extracting(start..<count).withUnsafeBufferPointer { shim_first_control($0.baseAddress, $0.count) }
    }

    /// Passes over letters, digits and hyphens, though not over the last fifteen bytes.
    package func endOfWord(from start: Int) -> Int {
        start + extracting(start..<count).withUnsafeBufferPointer { shim_skip_word($0.baseAddress, $0.count) }
    }

    /// The first byte that ends a JSON string, begins an escape, or is not printable ASCII; `count` if there is none.
    @inline(__always) func endOfPlainJSON(from start: Int) -> Int {
        withUnsafeBufferPointer { shim_skip_plain_json($0.baseAddress, $0.count, start) }
    }

    /// By way of `memchr`, which is many times quicker than a loop on long lines.
    package func index(of byte: UInt8, in range: Range<Int>) -> Int? {
        extracting(range).withUnsafeBytes { buffer in
            guard let base = buffer.baseAddress, let found = memchr(base, Int32(byte), buffer.count) else { return nil }
            return range.lowerBound + (UnsafeRawPointer(found) - base)
        }
    }
}

extension Array where Element == UInt8 {
    package init(copying bytes: Span<UInt8>) { self = bytes.withUnsafeBufferPointer(Bytes.init) }

    @inlinable package func withSpan<Value>(_ body: (Span<UInt8>) -> Value) -> Value {
        withUnsafeBufferPointer { body($0.span) }
    }

    @inlinable package mutating func add(_ bytes: Span<UInt8>) {
        bytes.withUnsafeBufferPointer { append(contentsOf: $0) }
    }

    /// Writes over the bytes from `start` on, which must exist.
    package mutating func overwrite(from start: Int, with bytes: Span<UInt8>) {
        precondition(start >= 0 && count - start >= bytes.count)
        withUnsafeMutableBytes { all in
            bytes.withUnsafeBytes { UnsafeMutableRawBufferPointer(rebasing: all[start...]).copyMemory(from: $0) }
        }
    }

    /// Writes `name: value` and a line break over the bytes from `start` on, which must exist. False if either holds a
    /// control character.
    @inlinable @inline(__always) package mutating func overwrite(from start: Int, name: Span<UInt8>, value: Span<UInt8>)
        -> Bool
    {
        let length = name.count + value.count + 2
        precondition(start >= 0 && count - start >= length + 2)
        return withUnsafeMutableBufferPointer { all in
            let line = all.baseAddress.unsafelyUnwrapped + start
            var next = line
            func put(_ piece: UnsafeBufferPointer<UInt8>) {
                guard let from = piece.baseAddress else { return }
                next.update(from: from, count: piece.count)
                next += piece.count
            }
            name.withUnsafeBufferPointer(put)
            (": " as StaticString).withUTF8Buffer(put)
            value.withUnsafeBufferPointer(put)
            ("\r\n" as StaticString).withUTF8Buffer(put)
            // A whole line is long enough to be searched in blocks.
            return UnsafeBufferPointer(start: line, count: length).span.firstControl(from: 0) == length
        }
    }
}

extension ArraySlice where Element == UInt8 {
    /// The span counts from zero, wherever the slice starts.
    @inlinable package func withSpan<Value>(_ body: (Span<UInt8>) throws -> Value) rethrows -> Value {
        try withUnsafeBufferPointer { try body($0.span) }
    }

    package func indexOf(_ byte: UInt8) -> Int? {
        withSpan { $0.index(of: byte, in: $0.indices) }.map { $0 + startIndex }
    }

    package func starts(withText literal: StaticString) -> Bool { withSpan { $0.starts(withText: literal) } }
}

extension String {
    @inlinable package func withSpan<Value>(_ body: (Span<UInt8>) -> Value) -> Value {
        utf8.withContiguousStorageIfAvailable { body($0.span) } ?? Bytes(utf8).withSpan(body)
    }
}
