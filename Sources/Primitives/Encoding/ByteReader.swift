/// Takes bytes from the front of a slice, and throws where it would run past the end.
package struct ByteReader {
    package private(set) var rest: ByteSlice

    package init(_ bytes: some ByteSource) { rest = bytes.slice }

    package mutating func byte() throws -> UInt8 {
        guard let byte = rest.popFirst() else { throw Malformed("the data ends early") }
        return byte
    }

    package mutating func number(size: Int) throws -> UInt64 { try take(size).bigEndianValue }

    package mutating func take(_ count: some BinaryInteger) throws -> ByteSlice {
        guard count >= 0, count <= rest.count else { throw Malformed("the data ends early") }
        defer { rest = rest.dropFirst(Int(count)) }
        return rest.prefix(Int(count))
    }
}
