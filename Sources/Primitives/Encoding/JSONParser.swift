extension JSON {
    package static let maximumDepth: Int = 32

    /// Reads RFC 8259 strictly. A repeated member name is an error, since two readers could disagree on its value.
    package init(parsing bytes: some ByteSource, maximumDepth: Int = JSON.maximumDepth) throws {
        var parser = JSONParser(maximumDepth: maximumDepth)
        self = try parser.whole(bytes.slice)
    }

    /// For JSON that holds what people have typed. JavaScript writes half an emoji as a lone surrogate, which is read as
    /// the replacement character.
    /// Under a member named `unread`, all is checked and only the outline kept: an object is empty, and a list holds nulls.
    package init(parsingTyped bytes: some ByteSource, maximumDepth: Int, outlining unread: String? = nil) throws {
        var parser = JSONParser(maximumDepth: maximumDepth, allowsLoneSurrogates: true, outlining: unread)
        self = try parser.whole(bytes.slice)
    }
}

/// Reads values from the text that each call is given. A span cannot be stored, and is far quicker to read than a slice.
struct JSONParser {
    /// Where it stands, which after a failure is where the mistake is.
    var cursor: JSONCursor
    /// Where the object begins that has repeated a name.
    private(set) var repeatingObject: Int?
    private let maximumDepth: Int
    private let unread: String?
    /// Hashes of the names so far, in the open objects that are only checked.
    private var names: [UInt64] = []
    private var nameCount: Int = 0

    init(maximumDepth: Int, allowsLoneSurrogates: Bool = false, outlining unread: String? = nil) {
        cursor = JSONCursor(allowsLoneSurrogates: allowsLoneSurrogates)
        self.maximumDepth = maximumDepth
        self.unread = unread
    }

    mutating func whole(_ bytes: ByteSlice) throws -> JSON {
        try bytes.withSpan { text in
            let json = try value(in: text, depth: 0)
            guard cursor.peek(in: text) == nil else { throw Malformed("text follows the JSON value") }
            return json
        }
    }

    mutating func value(in text: Span<UInt8>, depth: Int) throws -> JSON {
        try allow(depth: depth)
        switch try cursor.begin(in: text) {
        case .string: return .string(try cursor.string(in: text, Self.text))
        case .object: return try object(in: text, depth: depth)
        case .array:
            var all: [JSON] = []
            try items(in: text) { all.append(try $0.value(in: text, depth: depth + 1)) }
            return .array(all)
        case .number(let start): return try number(text.extracting(start..<cursor.index))
        case .bool(let value): return .bool(value)
        case .null: return .null
        }
    }

    /// Checks a value and keeps none of it. A number may be of any size.
    @inline(__always) private mutating func skipValue(in text: Span<UInt8>, depth: Int) throws {
        try allow(depth: depth)
        switch try cursor.begin(in: text) {
        case .string: try cursor.skipString(in: text)
        case .object: try skipObject(in: text, depth: depth)
        case .array: _ = try skipArray(in: text, depth: depth)
        case .number, .bool, .null: break
        }
    }

    @inline(__always) private func allow(depth: Int) throws {
        guard depth <= maximumDepth else { throw Self.tooDeep(maximumDepth) }
    }

    @inline(never) private static func tooDeep(_ limit: Int) -> Malformed {
        Malformed("JSON nests deeper than \(limit)")
    }

    /// Reads what follows `[`.
    @inline(__always) private mutating func items(in text: Span<UInt8>, _ item: (inout Self) throws -> Void) throws {
        if cursor.token("]", in: text) { return }
        repeat { try item(&self) } while cursor.token(",", in: text)
        try cursor.expect("]", in: text)
    }

    /// Reads what follows `{`.
    @inline(__always) private mutating func members<Name>(
        in text: Span<UInt8>, name: (Span<UInt8>) -> Name, _ member: (inout Self, Name) throws -> Void
    ) throws {
        if cursor.token("}", in: text) { return }
        repeat {
            try cursor.expect("\"", in: text)
            let name = try cursor.string(in: text, name)
            try cursor.expect(":", in: text)
            try member(&self, name)
        } while cursor.token(",", in: text)
        try cursor.expect("}", in: text)
    }

    private mutating func object(in text: Span<UInt8>, depth: Int) throws -> JSON {
        let start = cursor.index - 1
        var all: [JSON.Member] = []
        if depth == 0 { all.reserveCapacity(8) }
        try members(in: text, name: Self.text) { parser, name in
            let isRead = parser.unread == nil || name != parser.unread
            let value =
                try isRead ? parser.value(in: text, depth: depth + 1) : parser.outline(in: text, depth: depth + 1)
            all.append(JSON.Member(name, value))
        }
        guard !Self.repeatsName(all) else { throw repeatedName(inObjectAt: start) }
        return .object(all)
    }

    private mutating func outline(in text: Span<UInt8>, depth: Int) throws -> JSON {
        try allow(depth: depth)
        if cursor.token("[", in: text) {
            return .array(Array(repeating: .null, count: try skipArray(in: text, depth: depth)))
        }
        guard cursor.token("{", in: text) else { return try value(in: text, depth: depth) }
        try skipObject(in: text, depth: depth)
        return .object([])
    }

    /// Two names with one hash count as the same, which errs on the side of refusing.
    private mutating func skipObject(in text: Span<UInt8>, depth: Int) throws {
        let (start, firstName) = (cursor.index - 1, nameCount)
        // One bit for each name. Only where two share a bit need the names be compared.
        var (seen, shared): (UInt64, UInt64) = (0, 0)
        try members(in: text, name: Self.hash) { parser, hash in
            let bit: UInt64 = 1 &<< ((hash &* 0x9e37_79b9_7f4a_7c15) >> 58)
            (seen, shared) = (seen | bit, shared | seen & bit)
            if parser.nameCount < parser.names.count {
                parser.names[parser.nameCount] = hash
            } else {
                parser.names.append(hash)
            }
            parser.nameCount += 1
            try parser.skipValue(in: text, depth: depth + 1)
        }
        guard shared == 0 || !repeatsName(from: firstName) else { throw repeatedName(inObjectAt: start) }
        nameCount = firstName
    }

    /// Gives its length.
    private mutating func skipArray(in text: Span<UInt8>, depth: Int) throws -> Int {
        var count = 0
        try items(in: text) {
            try $0.skipValue(in: text, depth: depth + 1)
            count += 1
        }
        return count
    }

    private static func text(_ string: Span<UInt8>) -> String { string.text }

    /// FNV-1a.
    @inline(__always) private static func hash(_ name: Span<UInt8>) -> UInt64 {
        name.indices.reduce(0xcbf2_9ce4_8422_2325) { ($0 ^ UInt64(name[$1])) &* 0x100_0000_01b3 }
    }

    private static func repeatsName(_ members: [JSON.Member]) -> Bool {
        members.count > 12
            ? Set(members.map(\.name)).count < members.count
            : members.indices.contains { last in (0..<last).contains { members[$0].isNamed(members[last].name) } }
    }

    private func repeatsName(from first: Int) -> Bool {
        let own = first..<nameCount
        guard own.count <= 32 else { return Set(names[own]).count < own.count }
        return own.contains { last in (first..<last).contains { names[$0] == names[last] } }
    }

    private mutating func repeatedName(inObjectAt start: Int) -> Malformed {
        repeatingObject = start
        return Malformed("a JSON object repeats a name")
    }

    private func number(_ digits: Span<UInt8>) throws -> JSON {
        if let whole = digits.decimal { return .int(whole) }
        let text = digits.text
        if let whole = Int(text) { return .int(whole) }
        guard digits.count <= 64, let value = Double(text), value.isFinite else { throw cursor.invalid }
        return .double(value)
    }
}
