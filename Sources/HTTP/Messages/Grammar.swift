import Primitives

// Which bytes HTTP allows where.

extension UInt8 {
    var isFieldByte: Bool { self >= 0x20 ? self != 0x7f : self == 0x09 }

    var isHostByte: Bool {
        isLetter || isDigit || self.is(".") || self.is("-") || self.is(":") || self.is("_") || self.is("[")
            || self.is("]")
    }

    /// RFC 9110's `tchar`, as two masks over ASCII.
    var isTokenByte: Bool {
        let mask: UInt64 = self < 64 ? 0x03ff_6cfa_0000_0000 : self < 128 ? 0x57ff_ffff_c7ff_fffe : 0
        return mask &>> UInt64(self & 63) & 1 == 1
    }
}

extension ArraySlice where Element == UInt8 {
    package var isToken: Bool { withSpan { $0.isToken } }

    var isFieldValue: Bool { withSpan { $0.isFieldValue } }

    /// A path and query: no space, control character or fragment.
    package var isOriginForm: Bool { first?.is("/") == true && allSatisfy { $0 > 0x20 && $0 != 0x7f && !$0.is("#") } }
}

extension Span where Element == UInt8 {
    var isToken: Bool { !isEmpty && indices.allSatisfy { self[$0].isTokenByte } }
    var isLowerCaseToken: Bool {
        !isEmpty && indices.allSatisfy { self[$0].isTokenByte && self[$0].lowercased == self[$0] }
    }
    var isFieldValue: Bool { endOfFieldValue(from: 0) == count }

    /// The first byte that no token may hold, of which there must be one.
    @inline(__always) func endOfToken(from start: Int) -> Int {
        // Letters, digits and hyphens are passed over in blocks.
        var index = endOfWord(from: start)
        while self[index].isTokenByte { index += 1 }
        return index
    }

    /// The first byte that no value may hold.
    func endOfFieldValue(from start: Int) -> Int {
        var index = firstControl(from: start)
        while index < count, self[index] == 9 { index = firstControl(from: index + 1) }
        return index
    }
}
