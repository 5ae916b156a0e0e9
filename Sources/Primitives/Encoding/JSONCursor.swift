/// A place in a JSON text, which moves over its tokens.
struct JSONCursor {
    /// How a value begins. A number or a word has been passed whole, and of any other only its first byte.
    enum Start {
        case string, object, array, null
        case number(start: Int)
        case bool(Bool)
    }

    var index: Int = 0
    private let allowsLoneSurrogates: Bool
    private var unescaped: OutputBuffer?

    init(allowsLoneSurrogates: Bool) { self.allowsLoneSurrogates = allowsLoneSurrogates }

    var invalid: Malformed { Self.invalid(at: index) }
    @inline(never) private static func invalid(at offset: Int) -> Malformed {
        Malformed("invalid JSON at byte \(offset)")
    }

    /// The next byte that is not white space.
    @inline(__always) mutating func peek(in text: Span<UInt8>) -> UInt8? {
        var next = index
        defer { index = next }
        while let byte = text.byte(at: next) {
            guard byte <= 0x20, byte.isBlank || byte == 10 || byte == 13 else { return byte }
            next &+= 1
        }
        return nil
    }

    @inline(__always) mutating func token(_ character: Unicode.Scalar, in text: Span<UInt8>) -> Bool {
        guard peek(in: text)?.is(character) == true else { return false }
        index &+= 1
        return true
    }

    @inline(__always) mutating func expect(_ character: Unicode.Scalar, in text: Span<UInt8>) throws {
        guard token(character, in: text) else { throw invalid }
    }

    @inline(__always) mutating func begin(in text: Span<UInt8>) throws -> Start {
        guard let first = peek(in: text) else { throw invalid }
        if accept("\"", in: text) { return .string }
        if accept("{", in: text) { return .object }
        if accept("[", in: text) { return .array }
        if first.isDigit || first.is("-") { return .number(start: try skipNumber(in: text)) }
        if first.is("t"), word("true", in: text) { return .bool(true) }
        if first.is("f"), word("false", in: text) { return .bool(false) }
        if word("null", in: text) { return .null }
        throw invalid
    }

    @inline(__always) private mutating func accept(_ character: Unicode.Scalar, in text: Span<UInt8>) -> Bool {
        guard text.byte(at: index)?.is(character) == true else { return false }
        index &+= 1
        return true
    }

    @inline(__always) private mutating func word(_ word: StaticString, in text: Span<UInt8>) -> Bool {
        guard text.extracting(droppingFirst: index).starts(withText: word) else { return false }
        index += word.utf8CodeUnitCount
        return true
    }

    /// Gives where it began.
    @inline(__always) private mutating func skipNumber(in text: Span<UInt8>) throws -> Int {
        let start = index
        _ = accept("-", in: text)
        if !accept("0", in: text) { try skipDigits(in: text) }
        if accept(".", in: text) { try skipDigits(in: text) }
        if accept("e", in: text) || accept("E", in: text) {
            _ = accept("+", in: text) || accept("-", in: text)
            try skipDigits(in: text)
        }
        return start
    }

    @inline(__always) private mutating func skipDigits(in text: Span<UInt8>) throws {
        var end = index
        while text.byte(at: end)?.isDigit == true { end &+= 1 }
        guard end > index else { throw invalid }
        index = end
    }

    // MARK: Strings

    /// Reads a string after its opening quote, and gives `use` its UTF-8.
    @inline(__always) mutating func string<Value>(in text: Span<UInt8>, _ use: (Span<UInt8>) -> Value) throws -> Value {
        let start = index
        guard !skipPlainString(in: text) else { return use(text.extracting(start..<index - 1)) }
        return try unescape(from: start, in: text).withSpan(use)
    }

    /// The same where it is only checked.
    @inline(__always) mutating func skipString(in text: Span<UInt8>) throws {
        if !skipPlainString(in: text) { try finishString(in: text) { _, _ in } }
    }

    /// Passes over printable ASCII. True if the closing quote follows, as it usually does.
    @inline(__always) private mutating func skipPlainString(in text: Span<UInt8>) -> Bool {
        index = text.endOfPlainJSON(from: index)
        return accept("\"", in: text)
    }

    /// Goes on from an escape, or from a character beyond ASCII. `onEscape` is told where each stands, and for what.
    @inline(__always)
    private mutating func finishString(in text: Span<UInt8>, onEscape: (Range<Int>, Unicode.Scalar) -> Void) throws {
        repeat {
            let start = index
            if accept("\\", in: text) {
                let scalar = try escape(in: text)
                onEscape(start..<index, scalar)
            } else {
                try skipBeyondASCII(in: text)
            }
        } while !skipPlainString(in: text)
    }

    private mutating func unescape(from start: Int, in text: Span<UInt8>) throws -> OutputBuffer {
        let copy = unescaped ?? OutputBuffer()
        unescaped = copy
        copy.removeAll(keepingCapacityUpTo: .max)
        var uncopied = start
        try finishString(in: text) { place, scalar in
            copy.add(text.extracting(uncopied..<place.lowerBound))
            UTF8.encode(scalar) { copy.add(byte: $0) }
            uncopied = place.upperBound
        }
        copy.add(text.extracting(uncopied..<index - 1))
        return copy
    }

    private mutating func skipBeyondASCII(in text: Span<UInt8>) throws {
        var end = index
        while text.byte(at: end) ?? 0 >= 0x80 { end += 1 }
        guard end > index else { throw invalid }
        guard text.extracting(index..<end).isUTF8 else { throw Malformed("a JSON string is not UTF-8") }
        index = end
    }

    private mutating func escape(in text: Span<UInt8>) throws -> Unicode.Scalar {
        if accept("n", in: text) { return "\n" }
        if accept("\"", in: text) { return "\"" }
        if accept("\\", in: text) { return "\\" }
        if accept("/", in: text) { return "/" }
        if accept("t", in: text) { return "\t" }
        if accept("r", in: text) { return "\r" }
        if accept("b", in: text) { return "\u{8}" }
        if accept("f", in: text) { return "\u{c}" }
        var code = try codeUnit(in: text)
        // Not before another code unit, which some readers would swallow.
        if allowsLoneSurrogates, (0xd800..<0xe000).contains(code),
            code >= 0xdc00 || !text.extracting(droppingFirst: index).starts(withText: "\\u")
        {
            return "\u{fffd}"
        }
        if (0xd800..<0xdc00).contains(code) {
            guard accept("\\", in: text), case let low = try codeUnit(in: text), (0xdc00..<0xe000).contains(low) else {
                throw invalid
            }
            code = 0x10000 + (code - 0xd800) << 10 + (low - 0xdc00)
        }
        guard let scalar = Unicode.Scalar(code) else { throw invalid }
        return scalar
    }

    private mutating func codeUnit(in text: Span<UInt8>) throws -> UInt32 {
        guard accept("u", in: text) else { throw invalid }
        var code: UInt32 = 0
        for at in index..<index + 4 {
            guard let digit = text.byte(at: at)?.hexValue else { throw invalid }
            code = code << 4 | UInt32(digit)
        }
        index += 4
        return code
    }
}
