extension JSON {
    package static let maximumDepth: Int = 32

    /// Reads RFC 8259 strictly. A repeated member name is an error, since two readers could disagree on its value.
    package init(parsing bytes: some ByteSource, maximumDepth: Int = JSON.maximumDepth) throws {
        var parser = JSONParser(bytes: bytes.slice, maximumDepth: maximumDepth)
        self = try parser.whole()
    }

    /// For JSON that holds what people have typed. JavaScript writes half an emoji as a lone surrogate, which is read as
    /// the replacement character.
    /// Under a member named `unread`, all is checked and only the outline kept: an object is empty, and a list holds nulls.
    package init(parsingTyped bytes: some ByteSource, maximumDepth: Int, outlining unread: String? = nil) throws {
        var parser = JSONParser(bytes: bytes.slice, maximumDepth: maximumDepth)
        parser.allowsLoneSurrogates = true
        parser.unread = unread
        self = try parser.whole()
    }
}

struct JSONParser {
    var allowsLoneSurrogates: Bool = false
    var unread: String?
    var index: Int
    /// Where the object begins that has repeated a name.
    private(set) var repeatingObject: Int?
    private let bytes: ByteSlice
    private let maximumDepth: Int
    /// False while values are only checked.
    private var keeps: Bool = true
    /// Hashes of the names so far, in the open objects that are only checked.
    private var names: [UInt64] = []
    private var nameCount: Int = 0
    private var unescaped: OutputBuffer?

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

    private var invalid: Malformed { Self.invalid(at: index - bytes.startIndex) }
    @inline(never) private static func invalid(at offset: Int) -> Malformed {
        Malformed("invalid JSON at byte \(offset)")
    }
    private var current: UInt8? { index < bytes.endIndex ? bytes[index] : nil }

    /// The next byte that is not white space.
    @inline(__always) mutating func peek() -> UInt8? {
        while let byte = current {
            guard byte <= 0x20, byte.isBlank || byte == 10 || byte == 13 else { return byte }
            index += 1
        }
        return nil
    }

    private mutating func accept(_ character: Unicode.Scalar) -> Bool {
        guard current?.is(character) == true else { return false }
        index += 1
        return true
    }

    @inline(__always) private mutating func token(_ character: Unicode.Scalar) -> Bool {
        guard peek()?.is(character) == true else { return false }
        index += 1
        return true
    }

    private mutating func word(_ word: StaticString) -> Bool {
        let start = index - bytes.startIndex
        guard bytes.withSpan({ $0.extracting(droppingFirst: start).starts(withText: word) }) else { return false }
        index += word.utf8CodeUnitCount
        return true
    }

    mutating func value(depth: Int) throws -> JSON {
        guard depth <= maximumDepth else { throw Malformed("JSON nests deeper than \(maximumDepth)") }
        guard let first = peek() else { throw invalid }
        if accept("\"") { return keeps ? .string(try string { $0.text }) : try string { _ in .null } }
        if accept("{") { return try object(depth: depth) }
        if accept("[") { return try array(depth: depth) }
        if first.isDigit || first.is("-") { return try number() }
        if first.is("t"), word("true") { return .bool(true) }
        if first.is("f"), word("false") { return .bool(false) }
        if word("null") { return .null }
        throw invalid
    }

    private mutating func object(depth: Int) throws -> JSON {
        let start = index - 1
        if token("}") { return .object([]) }
        var members: [JSON.Member] = []
        if depth == 0 { members.reserveCapacity(8) }
        let firstName = nameCount
        repeat {
            guard token("\"") else { throw invalid }
            if keeps { members.append(try member(depth: depth + 1)) } else { try skipMember(depth: depth + 1) }
        } while token(",")
        guard token("}") else { throw invalid }
        guard keeps ? !Self.repeatsName(members) : !repeatsName(from: firstName) else {
            repeatingObject = start
            throw Malformed("a JSON object repeats a name")
        }
        return keeps ? .object(members) : .null
    }

    private mutating func member(depth: Int) throws -> JSON.Member {
        let name = try string { $0.text }
        guard token(":") else { throw invalid }
        guard let unread, name == unread, let first = peek(), first.is("{") || first.is("[") else {
            return JSON.Member(name, try value(depth: depth))
        }
        keeps = false
        defer { keeps = true }
        let count = try value(depth: depth).int ?? 0
        return JSON.Member(name, first.is("{") ? .object([]) : .array(Array(repeating: .null, count: count)))
    }

    /// Two names with one hash count as the same, which errs on the side of refusing.
    private mutating func skipMember(depth: Int) throws {
        let hash = try string { name in
            name.indices.reduce(0xcbf2_9ce4_8422_2325) { ($0 ^ UInt64(name[$1])) &* 0x100_0000_01b3 }
        }
        if nameCount < names.count { names[nameCount] = hash } else { names.append(hash) }
        nameCount += 1
        guard token(":") else { throw invalid }
        _ = try value(depth: depth)
    }

    private static func repeatsName(_ members: [JSON.Member]) -> Bool {
        members.count > 12
            ? Set(members.map(\.name)).count < members.count
            : members.indices.contains { last in (0..<last).contains { members[$0].isNamed(members[last].name) } }
    }

    /// Also forgets those names.
    private mutating func repeatsName(from first: Int) -> Bool {
        let own = first..<nameCount
        nameCount = first
        guard own.count <= 32 else { return Set(names[own]).count < own.count }
        return own.contains { last in (first..<last).contains { names[$0] == names[last] } }
    }

    /// One that is only checked gives its length.
    private mutating func array(depth: Int) throws -> JSON {
        if token("]") { return .array([]) }
        var items: [JSON] = []
        var count = 0
        repeat {
            let item = try value(depth: depth + 1)
            if keeps { items.append(item) }
            count += 1
        } while token(",")
        guard token("]") else { throw invalid }
        return keeps ? .array(items) : .int(count)
    }

    @inline(__always) private mutating func digits() throws {
        var end = index
        while end < bytes.endIndex, bytes[end].isDigit { end += 1 }
        guard end > index else { throw invalid }
        index = end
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
        guard keeps else { return .null }
        if let whole = bytes[start..<index].decimal { return .int(whole) }
        let text = bytes[start..<index].text
        if let whole = Int(text) { return .int(whole) }
        guard text.utf8.count <= 64, let value = Double(text), value.isFinite else { throw invalid }
        return .double(value)
    }

    /// Reads a string after its opening quote, and gives `use` its UTF-8.
    @inline(__always) private mutating func string<Value>(_ use: (Span<UInt8>) -> Value) throws -> Value {
        // The usual one is ASCII, without an escape.
        let start = index - bytes.startIndex
        let found: (value: Value, count: Int)? = bytes.withSpan { all in
            let end = all.endOfPlainJSON(from: start)
            return end < all.count && all[end].is("\"") ? (use(all.extracting(start..<end)), end - start) : nil
        }
        guard let found else { return try unescapedString().withSpan(use) }
        index += found.count + 1
        return found.value
    }

    private mutating func unescapedString() throws -> String {
        let text = unescaped ?? OutputBuffer()
        unescaped = text
        text.removeAll(keepingCapacityUpTo: .max)
        while true {
            let start = index - bytes.startIndex
            index += bytes.withSpan { all in
                var end = all.endOfPlainJSON(from: start)
                while end < all.count, all[end] >= 0x80 {
                    while end < all.count, all[end] >= 0x80 { end += 1 }
                    end = all.endOfPlainJSON(from: end)
                }
                text.add(all.extracting(start..<end))
                return end - start
            }
            if accept("\"") {
                guard let whole = text.validText else { throw Malformed("a JSON string is not UTF-8") }
                return whole
            }
            guard accept("\\") else { throw invalid }
            UTF8.encode(try escape()) { text.add(byte: $0) }
        }
    }

    private mutating func escape() throws -> Unicode.Scalar {
        if accept("n") { return "\n" }
        if accept("\"") { return "\"" }
        if accept("\\") { return "\\" }
        if accept("/") { return "/" }
        if accept("t") { return "\t" }
        if accept("r") { return "\r" }
        if accept("b") { return "\u{8}" }
        if accept("f") { return "\u{c}" }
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
        var code: UInt32 = 0
        for at in index..<index + 4 {
            guard at < bytes.endIndex, let digit = bytes[at].hexValue else { throw invalid }
            code = code << 4 | UInt32(digit)
        }
        index += 4
        return code
    }
}
