import Primitives

/// Splits a GraphQL document into tokens. Text that lexers are known to split in different ways is refused.
///
/// It keeps places and makes no slices, each of which would cost two atomic operations.
struct Lexer {
    enum Token: Equatable {
        case punctuator(Unicode.Scalar)
        case name, spread, number, string, end
    }

    private let bytes: ByteSlice
    private var index: Int
    private var start: Int

    init(_ text: ByteSlice) { (bytes, index, start) = (text, text.startIndex, text.startIndex) }

    /// Where the last token stands.
    var place: Range<Int> { start..<index }

    func text(at place: Range<Int>) -> String { bytes[place].text }

    mutating func next() throws(Unreadable) -> Token {
        try skipIgnored()
        start = index
        guard let first = current else { return .end }
        if first.startsName {
            skip { $0.startsName || $0.isDigit }
            return .name
        }
        switch Unicode.Scalar(first) {
        case "{", "}", "(", ")", ":", "$", "@", "!", "[", "]", "=":
            index += 1
            return .punctuator(Unicode.Scalar(first))
        case "-", "0"..."9": return try number()
        default: break
        }
        if accept("...") { return .spread }
        if accept("\"\"\"") { return try blockString() }
        guard accept("\"") else { throw .syntax }
        return try string()
    }

    private var current: UInt8? { index < bytes.endIndex ? bytes[index] : nil }

    @inline(__always) private mutating func accept(_ text: StaticString) -> Bool {
        let count = text.utf8CodeUnitCount
        let holds = text.withUTF8Buffer { wanted in
            count <= bytes.endIndex - index && (0..<count).allSatisfy { bytes[index + $0] == wanted[$0] }
        }
        if holds { index += count }
        return holds
    }

    /// Gives how many bytes it passed.
    @inline(__always) @discardableResult private mutating func skip(while belongs: (UInt8) -> Bool) -> Int {
        var end = index
        while end < bytes.endIndex, belongs(bytes[end]) { end += 1 }
        defer { index = end }
        return end - index
    }

    @inline(__always) private mutating func skipIgnored() throws(Unreadable) {
        while true {
            skip { $0.isBlank || $0.endsLine || $0.is(",") }
            if accept("#") {
                try skipComment()
            } else if !accept("\u{feff}") {
                return
            }
        }
    }

    /// Servers differ on whether a lone CR, a control character or one of Unicode's line separators ends a comment.
    private mutating func skipComment() throws(Unreadable) {
        while true {
            skip { ($0 >= 0x20 || $0.isBlank) && $0 != 0xc2 && $0 != 0xe2 }
            let hasReturn = accept("\r")
            guard let byte = current, !byte.is("\n") else { return }
            guard !hasReturn, byte >= 0x20, !accept("\u{85}"), !accept("\u{2028}"), !accept("\u{2029}") else {
                throw Unreadable("servers differ on where a comment in the document ends")
            }
            index += 1
        }
    }

    private mutating func number() throws(Unreadable) -> Token {
        _ = accept("-")
        try digits()
        if accept(".") { try digits() }
        if accept("e") || accept("E") {
            _ = accept("+") || accept("-")
            try digits()
        }
        if let following = current, following.startsName || following.is(".") { throw .syntax }
        return .number
    }

    private mutating func digits() throws(Unreadable) {
        guard skip(while: { $0.isDigit }) > 0 else { throw .syntax }
    }

    private mutating func string() throws(Unreadable) -> Token {
        while true {
            skip { $0.isStringByte && !$0.endsLine }
            if accept("\"") { return .string }
            guard accept("\\"), let escaped = current, #""\/bfnrtu"#.utf8.contains(escaped) else { throw .syntax }
            index += 1
            guard escaped.is("u") else { continue }
            let isBraced = accept("{")
            let count = skip { $0.hexValue != nil }
            guard isBraced ? count > 0 && accept("}") : count >= 4 else { throw .syntax }
        }
    }

    /// Servers differ on a backslash before the closing quotes, and on a fourth quote after them.
    private mutating func blockString() throws(Unreadable) -> Token {
        while true {
            skip { $0.isStringByte }
            guard !accept("\\\"\"\""), !accept("\"\"\"\"") else {
                throw Unreadable("servers differ on where a block string in the document ends")
            }
            if accept("\"\"\"") { return .string }
            guard accept("\"") || accept("\\") else { throw .syntax }
        }
    }
}

extension UInt8 {
    fileprivate var startsName: Bool { isLetter || self.is("_") }
    fileprivate var endsLine: Bool { self.is("\n") || self.is("\r") }
    fileprivate var isStringByte: Bool { (self >= 0x20 || isBlank || endsLine) && !self.is("\"") && !self.is("\\") }
}
