import Primitives

// Text that others chose, made safe for a header without letting two different texts become the same.

extension String {
    /// Printable ASCII as it is. Anything else, `%`, and a space at either end are percent-encoded.
    var percentEncodedForHeader: String {
        let last = utf8.count - 1
        func isPlain(_ index: Int, _ byte: UInt8) -> Bool {
            byte.is(" ") ? index > 0 && index < last : byte > 0x20 && byte < 0x7f && !byte.is("%")
        }
        guard !utf8.enumerated().allSatisfy(isPlain) else { return self }
        return utf8.enumerated().map { isPlain($0, $1) ? [$1].text : "%" + [$1].hex.uppercased() }.joined()
    }
}

extension JSON {
    /// With every character beyond ASCII escaped.
    var serializedAsASCII: String {
        serialized.utf16.map { $0 < 0x7f ? [UInt8($0)].text : "\\u" + Bytes(bigEndian: UInt64($0), count: 2).hex }
            .joined()
    }
}

extension ArraySlice where Element == UInt8 {
    /// The token in an `X-Attest-Token` header, which may name the scheme `DPoP` first.
    var withoutScheme: ByteSlice { startsIgnoringCase(with: "dpop ") ? dropFirst(5).trimmed : self }

    var withoutBearer: ByteSlice { startsIgnoringCase(with: "bearer ") ? dropFirst(7).trimmed : self }
}
