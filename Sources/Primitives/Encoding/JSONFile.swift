/// A JSON file that an operator has made, whose mistakes are told with their places. No message quotes it, since it may
/// hold a key.
package struct JSONFile {
    package let json: JSON
    private let bytes: Bytes

    package init(_ bytes: Bytes) throws(FileMistake) {
        self.bytes = bytes
        var parser = JSONParser(bytes: bytes[...], maximumDepth: JSON.maximumDepth)
        do { json = try parser.whole() } catch {
            if let start = parser.repeatingObject {
                var seen: Set<String> = []
                let second = Self.children(at: start, in: bytes).first { !seen.insert($0.name).inserted }
                throw FileMistake("this name is repeated; keep one", at: second?.start ?? start, in: bytes)
            }
            let cause = "\(error)".hasPrefix("invalid JSON") ? "" : " (\(error))"
            throw FileMistake(
                "this is not valid JSON\(cause); \(Self.fix(at: parser.index, in: bytes))", at: parser.index, in: bytes)
        }
    }

    /// `path` leads to the value: each step is the number of a member or an item, from 0.
    package func mistake(_ text: String, at path: [Int] = []) -> FileMistake {
        var offset = bytes.firstIndex { $0 > 0x20 } ?? 0
        for step in path { offset = Self.children(at: offset, in: bytes).dropFirst(step).first?.value ?? offset }
        return FileMistake(text, at: offset, in: bytes)
    }

    /// Where each member or item, and its value, begins in an object or an array that has been read before.
    private static func children(at offset: Int, in bytes: Bytes) -> [(name: String, start: Int, value: Int)] {
        var parser = JSONParser(bytes: bytes[(offset + 1)...], maximumDepth: JSON.maximumDepth)
        var found: [(name: String, start: Int, value: Int)] = []
        while parser.peek() != nil {
            let start = parser.index
            var name = ""
            if bytes[offset].is("{") {
                name = (try? parser.value(depth: 0))?.string ?? ""
                guard parser.peek()?.is(":") == true else { break }
                parser.index += 1
                _ = parser.peek()
            }
            found.append((name, start, parser.index))
            guard (try? parser.value(depth: 0)) != nil, parser.peek()?.is(",") == true else { break }
            parser.index += 1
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
        if byte == 0 || rest.prefix(2).contains(0xff) { return "save it as UTF-8" }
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
