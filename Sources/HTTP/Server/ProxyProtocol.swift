import Net
import Primitives

/// The header, version 1 or 2, with which a TCP load balancer names the real client.
package enum ProxyProtocol {
    package static let maximumSize: Int = 4096
    private static let binarySignature: Bytes = "\r\n\r\n\0\r\nQUIT\n".bytes

    /// Nil when the balancer speaks for itself, as in a health check, or leaves an optional header out.
    static func read(from connection: Connection, isOptional: Bool, until deadline: Deadline) async throws -> IPAddress?
    {
        while true {
            if isOptional, !mayBegin(connection.input) { return nil }
            if let client = try take(from: &connection.input) { return client }
            try await connection.receive(until: deadline)
        }
    }

    private static func mayBegin(_ input: ByteSlice) -> Bool {
        "PROXY ".utf8.starts(with: input.prefix(6)) || binarySignature.starts(with: input.prefix(12))
    }

    /// Nil until the whole header is there.
    package static func take(from input: inout ByteSlice) throws -> IPAddress?? {
        guard let first = input.first else { return nil }
        guard mayBegin(input) else { throw Malformed("expected a PROXY header") }
        return first == 13 ? try takeBinary(from: &input) : try takeText(from: &input)
    }

    private static func takeText(from input: inout ByteSlice) throws -> IPAddress?? {
        guard let feed = input.prefix(107).indexOf(10) else {
            guard input.count < 107 else { throw Malformed("the PROXY header is too long") }
            return nil
        }
        let words = input[..<feed].dropLast().text.pieces(" ")
        input = input[(feed + 1)...]
        if words.count >= 2, words[1] == "UNKNOWN" { return .some(nil) }
        guard words.count == 6, ["TCP4", "TCP6"].contains(words[1]), let client = IPAddress(words[2]) else {
            throw Malformed("the PROXY header is invalid")
        }
        return client
    }

    private static func takeBinary(from input: inout ByteSlice) throws -> IPAddress?? {
        guard input.count >= 16 else { return nil }
        var reader = ByteReader(input.dropFirst(12))
        let command = try reader.byte()
        let family = try reader.byte() >> 4
        let length = try reader.take(2).bigEndianValue
        guard command == 0x20 || command == 0x21, length <= maximumSize else {
            throw Malformed("the PROXY header is invalid")
        }
        guard reader.rest.count >= length else { return nil }
        var addresses = ByteReader(try reader.take(length))
        input = reader.rest
        guard command == 0x21, family == 1 || family == 2 else { return .some(nil) }
        return IPAddress(bytes: Bytes(try addresses.take(family == 1 ? 4 : 16)))
    }
}
