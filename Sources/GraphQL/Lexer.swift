import Primitives

/// Splits a GraphQL document into tokens. Text that lexers are known to split in different ways is refused.
struct Lexer {
    enum Token: Equatable {
        case name(ByteSlice)
        case punctuator(Unicode.Scalar)
        case spread, number, string, end
    }

    private var rest: ByteSlice

    init(_ text: ByteSlice) { rest = text }

    mutating func next() throws(Unreadable) -> Token {
        try skipIgnored()
        guard let first = rest.first else { return .end }
        if first.startsName { return .name(take { $0.startsName || $0.isDigit }) }
        if first.isDigit || first.is("-") { return try number() }
        if accept("\"\"\"") { return try blockString() }
        if accept("\"") { return try string() }
        if accept("...") { return .spread }
        guard "{}():$@![]=".utf8.contains(first) else { throw .syntax }
        rest = rest.dropFirst()
        return .punctuator(Unicode.Scalar(first))
    }

    private mutating func accept(_ text: StaticString) -> Bool {
        guard rest.starts(withText: text) else { return false }
        rest = rest.dropFirst(text.utf8CodeUnitCount)
        return true
    }

    private mutating func take(while belongs: (UInt8) -> Bool) -> ByteSlice {
        let run = rest.prefix(while: belongs)
        rest = rest.dropFirst(run.count)
        return run
    }

    private mutating func skipIgnored() throws(Unreadable) {
        while true {
            _ = take { $0.isBlank || $0.endsLine || $0.is(",") }
            if accept("#") {
                try skipComment()
            } else if !accept("\u{feff}") {
                return
            }
        }
    }

    /// Servers differ on whether a lone CR, a control character or one of Unicode's line separators ends a comment.
    private mutating func skipComment() throws(Unreadable) {
        var comment = take { !$0.is("\n") }
        if comment.last?.is("\r") == true { comment = comment.dropLast() }
        let mayEndEarly = comment.text.unicodeScalars.contains {
            ($0.value < 0x20 && $0 != "\t") || $0 == "\u{85}" || $0 == "\u{2028}" || $0 == "\u{2029}"
        }
        guard !mayEndEarly else { throw Unreadable("servers differ on where a comment in the document ends") }
    }

    private mutating func number() throws(Unreadable) -> Token {
        _ = accept("-")
        try digits()
        if accept(".") { try digits() }
        if accept("e") || accept("E") {
            _ = accept("+") || accept("-")
            try digits()
        }
        if let following = rest.first, following.startsName || following.is(".") { throw .syntax }
        return .number
    }

    private mutating func digits() throws(Unreadable) {
        guard !take(while: \.isDigit).isEmpty else { throw .syntax }
    }

    private mutating func string() throws(Unreadable) -> Token {
        while true {
            _ = take { $0.isStringByte && !$0.endsLine }
            if accept("\"") { return .string }
            guard accept("\\"), let escaped = rest.popFirst(), #""\/bfnrtu"#.utf8.contains(escaped) else {
                throw .syntax
            }
            guard escaped.is("u") else { continue }
            let isBraced = accept("{")
            let count = take { $0.hexValue != nil }.count
            guard isBraced ? count > 0 && accept("}") : count >= 4 else { throw .syntax }
        }
    }

    /// Servers differ on a backslash before the closing quotes, and on a fourth quote after them.
    private mutating func blockString() throws(Unreadable) -> Token {
        while true {
            _ = take(while: \.isStringByte)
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
