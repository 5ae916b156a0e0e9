import Primitives

/// A `Content-Type` or `Content-Disposition` so plain that every server reads it alike.
struct HeaderValue {
    private static let unusual: Unreadable = Unreadable(
        "servers differ on a parameter of Content-Type or Content-Disposition")

    /// What comes before the parameters, in lower case.
    let kind: String
    /// By their names in lower case.
    private(set) var parameters: [String: String] = [:]

    init(_ text: ByteSlice, allowing allowed: Set<String>) throws(Unreadable) {
        let unusual = Self.unusual
        let pieces = text.split(separator: UInt8(ascii: ";"), omittingEmptySubsequences: false).map(\.trimmed)
        kind = pieces[0].map(\.lowercased).text
        for piece in pieces.dropFirst() where !piece.isEmpty {
            guard let equals = piece.indexOf(UInt8(ascii: "=")) else { throw unusual }
            let name = piece[..<equals].map(\.lowercased).text
            var value = piece[(equals + 1)...]
            if value.count >= 2, value.first?.is("\"") == true, value.last?.is("\"") == true {
                value = value.dropFirst().dropLast()
            }
            // A server that searches for a parameter would find one inside another's value.
            let holdsAnother = value.indices.contains {
                value[$0...].startsIgnoringCase(with: "name=") || value[$0...].startsIgnoringCase(with: "boundary=")
            }
            guard allowed.contains(name), !holdsAnother, !value.contains(where: { $0.is("\"") || $0.is("\\") }),
                parameters.updateValue(value.text, forKey: name) == nil
            else { throw unusual }
        }
    }

    /// A user chooses a file's name, and clients differ on how they escape it. So after the part's own name it may be
    /// anything, short of text that a careless server could take for the name of one of the request's parameters.
    init(disposition text: ByteSlice) throws(Unreadable) {
        let pieces = text.split(separator: UInt8(ascii: ";"), maxSplits: 2, omittingEmptySubsequences: false)
        guard pieces.count == 3, pieces[1].trimmed.startsIgnoringCase(with: "name="),
            pieces[2].trimmed.startsIgnoringCase(with: "filename")
        else {
            try self.init(text, allowing: ["name", "filename", "filename*"])
            return
        }
        guard !Self.mayRename(pieces[2].trimmed) else { throw Self.unusual }
        try self.init(text[..<pieces[1].endIndex], allowing: ["name"])
    }

    private static func mayRename(_ fileName: ByteSlice) -> Bool {
        let text = fileName.filter { !$0.is("\\") }.map(\.lowercased)
        let starts = text.occurrences(of: "name".bytes, atMost: 32)
        return starts.count == 32
            || starts.contains { start in
                let isOwn = text[..<start].suffix(4).elementsEqual("file".utf8)
                let rest = text[(start + 4)...].drop(while: \.isBlank)
                // RFC 2231 lets a name be encoded or split.
                if rest.first?.is("*") == true { return !isOwn && rest.contains(UInt8(ascii: "=")) }
                guard rest.first?.is("=") == true, start != 4 else { return false }
                let value = rest.dropFirst().drop { $0.isBlank || $0.is("\"") || $0.is("'") }.prefix(1024)
                let whole = value.prefix { !$0.is(";") && !$0.is("\"") }.percentDecoded[...]
                return value.count == 1024 || whole.starts(withText: "=?") || whole.contains { $0 >= 0x80 }
                    || [whole, whole.prefix { $0.isLetter || $0.is("_") }].contains { Parameters.isReserved($0.text) }
            }
    }

    func requireUTF8() throws(Unreadable) {
        guard ["utf-8", "utf8"].contains(parameters["charset"]?.lowercased() ?? "utf-8") else {
            throw Unreadable("the character set is not UTF-8")
        }
    }
}
