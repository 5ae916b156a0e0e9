import CPOSIX

/// Bytes that are gathered from many short pieces. Appending to an array takes three times the instructions.
package final class OutputBuffer {
    // A request touches these about 25 times, and each exclusivity check takes 70 instructions. They are safe to
    // exempt because no code outside this class runs while one is being changed.
    @exclusivity(unchecked) private var start: UnsafeMutableRawPointer?
    @exclusivity(unchecked) private var capacity: Int = 0
    @exclusivity(unchecked) package private(set) var count: Int = 0

    package init() {}

    deinit { start?.deallocate() }

    package var isEmpty: Bool { count == 0 }
    package var bytes: Bytes { withUnsafeBytes(Bytes.init) }

    /// `body` must not add to this buffer.
    @inline(__always) func withSpan<Value>(_ body: (Span<UInt8>) -> Value) -> Value {
        withUnsafeBytes { body($0.assumingMemoryBound(to: UInt8.self).span) }
    }

    /// `body` must not add to this buffer.
    @inline(__always) package func withUnsafeBytes<Value>(_ body: (UnsafeRawBufferPointer) -> Value) -> Value {
        defer { withExtendedLifetime(self) {} }
        return body(UnsafeRawBufferPointer(start: start, count: count))
    }

    @inline(__always) package func add(unsafe piece: UnsafeRawBufferPointer) {
        if capacity - count < piece.count { grow(to: count + piece.count) }
        guard let from = piece.baseAddress, let start else { return }
        memcpy(start + count, from, piece.count)
        count += piece.count
    }

    /// Makes room for this many more bytes.
    package func reserve(_ room: Int) { if capacity - count < room { grow(to: count + room) } }

    @inline(never) private func grow(to needed: Int) {
        capacity = max(needed, capacity * 2, 256)
        let larger = UnsafeMutableRawPointer.allocate(byteCount: capacity, alignment: 1)
        if let start { larger.copyMemory(from: start, byteCount: count) }
        start?.deallocate()
        start = larger
    }

    package func add(_ piece: Span<UInt8>) { piece.withUnsafeBytes { add(unsafe: $0) } }
    package func add(bytes piece: borrowing ByteSlice) { piece.withUnsafeBytes { add(unsafe: $0) } }
    package func add(text: borrowing String) { text.withSpan { add($0) } }

    package func add(_ literal: StaticString) {
        add(unsafe: UnsafeRawBufferPointer(start: literal.utf8Start, count: literal.utf8CodeUnitCount))
    }

    package func add(decimal value: Int) {
        guard value >= 0 else { return add(text: String(value)) }
        if value >= 10 { add(decimal: value / 10) }
        add(byte: UInt8(ascii: "0") + UInt8(value % 10))
    }

    func add(byte: UInt8) { Swift.withUnsafeBytes(of: byte) { add(unsafe: $0) } }

    /// Appends CRLF.
    package func endLine() { add("\r\n") }

    /// Memory beyond `limit` is given back.
    package func removeAll(keepingCapacityUpTo limit: Int) {
        count = 0
        guard capacity > limit else { return }
        start.take()?.deallocate()
        capacity = 0
    }
}
