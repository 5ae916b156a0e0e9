/// A JSON file that an operator has made, whose mistakes are told with their places. No message quotes it, since it may
/// hold a key.
package struct JSONFile {
    package let json: JSON
    private let bytes: Bytes

    package init(_ bytes: Bytes) throws(FileMistake) {
        self.bytes = bytes
        var parser = JSONParser(maximumDepth: JSON.maximumDepth)
        do { json = try parser.whole(bytes[...]) } catch {
            if let start = parser.repeatingObject {
                var seen: Set<String> = []
                let second = bytes.withSpan { Self.children(at: start, in: $0) }.first {
                    !seen.insert($0.name).inserted
                }
                throw FileMistake("this name is repeated; keep one", at: second?.start ?? start, in: bytes)
            }
            let cause = "\(error)".hasPrefix("invalid JSON") ? "" : " (\(error))"
            let place = parser.cursor.index
            throw FileMistake("this is not valid JSON\(cause); \(Self.fix(at: place, in: bytes))", at: place, in: bytes)
        }
    }

    /// `path` leads to the value: each step is the number of a member or an item, from 0.
    package func mistake(_ text: String, at path: [Int] = []) -> FileMistake {
        var offset = bytes.firstIndex { $0 > 0x20 } ?? 0
        for step in path {
            offset = bytes.withSpan { Self.children(at: offset, in: $0) }.dropFirst(step).first?.value ?? offset
        }
        return FileMistake(text, at: offset, in: bytes)
    }

    /// Where each member or item, and its value, begins in an object or an array that has been read before.
    private static func children(at offset: Int, in text: Span<UInt8>) -> [(name: String, start: Int, value: Int)] {
        var parser = JSONParser(maximumDepth: JSON.maximumDepth)
        parser.cursor.index = offset + 1
        var found: [(name: String, start: Int, value: Int)] = []
        while parser.cursor.peek(in: text) != nil {
            let start = parser.cursor.index
            var name = ""
            if text[offset].is("{") {
                name = (try? parser.value(in: text, depth: 0))?.string ?? ""
                guard parser.cursor.token(":", in: text) else { break }
                _ = parser.cursor.peek(in: text)
            }
            found.append((name, start, parser.cursor.index))
            guard (try? parser.value(in: text, depth: 0)) != nil, parser.cursor.token(",", in: text) else { break }
        }
        return found
    }

    private static func fix(at offset: Int, in bytes: Bytes) -> String {
        let rest = bytes[offset...]
        guard let byte = rest.first else { return "the file is empty or cut short, so write it again" }
        let before = bytes[..<offset].last { $0 > 0x20 } ?? 0
        let touchesQuote = bytes[..<offset].last?.is("\"") == true
        if rest.starts(withText: "<<<<<<<") { return "settle the merge conflict" }
        if rest.starts(withText: "```") { return "take out the Markdown fence" }
        if rest.starts(withText: "\u{a0}") { return "replace the no-break spaces with plain ones" }
        if byte == 0 || byte >= 0x80 && !rest.withSpan({ $0.isUTF8 }) { return "save it as UTF-8" }
        if byte.is("'") || rest.starts(withText: "“") || rest.starts(withText: "”") {
            return "use straight double quotes"
        }
        if before.is(","), byte.is("}") || byte.is("]") { return "take out the last comma" }
        if before.is("\\") { return "write a backslash as \\\\" }
        if byte < 0x20 { return "close the string, or write a line break in it as \\n and a tab as \\t" }
        if rest.starts(withText: "//") || rest.starts(withText: "/*") || byte.is("#") { return "take out the comment" }
        if touchesQuote { return "put \\ before a quote that is inside a string" }
        if byte.is("\"") || byte.is("{"), "\"}]".utf8.contains(before) { return "add the comma or colon before this" }
        return "check the commas, brackets and quotes here"
    }
}
