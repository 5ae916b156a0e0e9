extension JSON {
    package static let maximumDepth: Int = 32

    /// Reads RFC 8259 strictly. A repeated member name is an error, since two readers could disagree on its value.
    package init(parsing bytes: some ByteSource, maximumDepth: Int = JSON.maximumDepth) throws {
        var parser = JSONParser(bytes: bytes.slice, maximumDepth: maximumDepth)
        self = try parser.whole()
    }

    /// For JSON that holds what people have typed. JavaScript writes half an emoji as a lone surrogate, which is read as
    /// the replacement character.
    package init(parsingTyped bytes: some ByteSource, maximumDepth: Int) throws {
        var parser = JSONParser(bytes: bytes.slice, maximumDepth: maximumDepth)
        parser.allowsLoneSurrogates = true
        self = try parser.whole()
    }
}

struct JSONParser {
    var allowsLoneSurrogates: Bool = false
    var index: Int
    /// Where the object begins that has repeated a name.
    private(set) var repeatingObject: Int?
    private let bytes: ByteSlice
    private let maximumDepth: Int

    init(bytes: ByteSlice, maximumDepth: Int) {
        self.maximumDepth = maximumDepth
        self.bytes = bytes
        index = bytes.startIndex
    }

    mutating func whole() throws -> JSON {
        let json = try value(depth: 0)
        guard peek() == nil else { throw Malformed("text follows the JSON value") }
        return json
    }

    private var invalid: Malformed { Malformed("invalid JSON at byte \(index - bytes.startIndex)") }
    private var current: UInt8? { index < bytes.endIndex ? bytes[index] : nil }

    /// The next byte that is not white space.
    mutating func peek() -> UInt8? {
        while let byte = current, byte.isBlank || byte == 10 || byte == 13 { index += 1 }
        return current
    }

    private mutating func accept(_ character: Unicode.Scalar) -> Bool {
        guard current?.is(character) == true else { return false }
        index += 1
        return true
    }

    private mutating func token(_ character: Unicode.Scalar) -> Bool { peek() != nil && accept(character) }

    private mutating func word(_ word: String) -> Bool {
        guard bytes[index...].starts(with: word.utf8) else { return false }
        index += word.utf8.count
        return true
    }

    mutating func value(depth: Int) throws -> JSON {
        guard depth <= maximumDepth else { throw Malformed("JSON nests deeper than \(maximumDepth)") }
        guard let first = peek() else { throw invalid }
        if accept("\"") { return .string(try string()) }
        if accept("{") { return try object(depth: depth) }
        if accept("[") { return try array(depth: depth) }
        if first.isDigit || first.is("-") { return try number() }
        if word("true") { return .bool(true) }
        if word("false") { return .bool(false) }
        if word("null") { return .null }
        throw invalid
    }

    private mutating func object(depth: Int) throws -> JSON {
        let start = index - 1
        if token("}") { return .object([]) }
        var members: [JSON.Member] = []
        if depth == 0 { members.reserveCapacity(8) }
        repeat {
            guard token("\"") else { throw invalid }
            let name = try string()
            guard token(":") else { throw invalid }
            members.append(JSON.Member(name, try value(depth: depth + 1)))
        } while token(",")
        guard token("}") else { throw invalid }
        let repeats =
            members.count > 12
            ? Set(members.map(\.name)).count < members.count
            : members.indices.contains { last in (0..<last).contains { members[$0].isNamed(members[last].name) } }
        guard !repeats else {
            repeatingObject = start
            throw Malformed("a JSON object repeats a name")
        }
        return .object(members)
    }

    private mutating func array(depth: Int) throws -> JSON {
        if token("]") { return .array([]) }
        var items: [JSON] = []
        repeat { items.append(try value(depth: depth + 1)) } while token(",")
        guard token("]") else { throw invalid }
        return .array(items)
    }

    private mutating func digits() throws {
        guard current?.isDigit == true else { throw invalid }
        while current?.isDigit == true { index += 1 }
    }

    private mutating func number() throws -> JSON {
        let start = index
        _ = accept("-")
        if !accept("0") { try digits() }
        if accept(".") { try digits() }
        if accept("e") || accept("E") {
            _ = accept("+") || accept("-")
            try digits()
        }
        if let whole = bytes[start..<index].decimal { return .int(whole) }
        let text = bytes[start..<index].text
        if let whole = Int(text) { return .int(whole) }
        guard text.utf8.count <= 64, let value = Double(text), value.isFinite else { throw invalid }
        return .double(value)
    }

    /// The usual string: ASCII, without an escape.
    private mutating func plainString() -> String? {
        let start = index - bytes.startIndex
        let found: (text: String, count: Int)? = bytes.withSpan { all in
            let end = all.endOfPlainJSON(from: start)
            return end < all.count && all[end].is("\"") ? (all.extracting(start..<end).text, end - start) : nil
        }
        index += found.map { $0.count + 1 } ?? 0
        return found?.text
    }

    private mutating func string() throws -> String {
        if let text = plainString() { return text }
        var unescaped = Bytes()
        while true {
            let start = index
            index = bytes[start...].firstIndex { $0 < 0x20 || $0.is("\"") || $0.is("\\") } ?? bytes.endIndex
            let run = bytes[start..<index]
            if accept("\"") {
                guard let text = String(validating: unescaped + run, as: UTF8.self)
                else { throw Malformed("a JSON string is not UTF-8") }
                return text
            }
            guard accept("\\") else { throw invalid }
            unescaped += run
            unescaped += String(try escape()).utf8
        }
    }

    private static let escapes: [(Unicode.Scalar, Unicode.Scalar)] = [
        ("\"", "\""), ("\\", "\\"), ("/", "/"), ("b", "\u{8}"), ("f", "\u{c}"), ("n", "\n"), ("r", "\r"), ("t", "\t"),
    ]

    private mutating func escape() throws -> Unicode.Scalar {
        for (letter, meaning) in Self.escapes where accept(letter) { return meaning }
        var code = try codeUnit()
        // Not before another code unit, which some readers would swallow.
        if allowsLoneSurrogates, (0xd800..<0xe000).contains(code),
            code >= 0xdc00 || !bytes[index...].starts(withText: "\\u")
        {
            return "\u{fffd}"
        }
        if (0xd800..<0xdc00).contains(code) {
            guard accept("\\"), case let low = try codeUnit(), (0xdc00..<0xe000).contains(low) else { throw invalid }
            code = 0x10000 + (code - 0xd800) << 10 + (low - 0xdc00)
        }
        guard let scalar = Unicode.Scalar(code) else { throw invalid }
        return scalar
    }

    private mutating func codeUnit() throws -> UInt32 {
        guard accept("u") else { throw invalid }
        let digits = bytes[index...].prefix(4).compactMap(\.hexValue)
        guard digits.count == 4 else { throw invalid }
        index += 4
        return digits.reduce(0) { $0 << 4 | UInt32($1) }
    }
}
