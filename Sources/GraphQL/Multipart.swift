import Primitives

/// One part of a `multipart/form-data` body. Only the form that every server splits alike is read.
struct Part {
    private static let malformed: Unreadable = Unreadable("servers could split the multipart body in different ways")
    /// Room for the longest name of a file, percent-encoded and given twice.
    static let maximumHead: Int = 8192

    let name: String
    /// The name of its file holds what a careless server could take for the name of a part.
    let mayHaveOtherName: Bool
    private let content: ByteSlice
    private let type: ByteSlice?

    static func all(in body: Bytes, boundary: String) throws(Unreadable) -> [Part] {
        let isPlain = boundary.utf8.allSatisfy { $0.isLetter || $0.isDigit || "'()+_-./:=?".utf8.contains($0) }
        guard isPlain, (1...70).contains(boundary.utf8.count) else { throw malformed }
        // Some servers find a delimiter in the middle of a line, so each occurrence must be a proper one.
        let delimiter = "--\(boundary)".bytes
        let starts = body.occurrences(of: delimiter, atMost: Limits.items + 2)
        guard starts.count <= Limits.items + 1 else { throw Unreadable("the multipart body has too many parts") }
        guard let first = starts.first, let last = starts.last, ["", "\r\n"].contains(body[..<first].text),
            ["--", "--\r\n"].contains(body[(last + delimiter.count)...].text)
        else { throw malformed }
        var parts: [Part] = []
        for (start, next) in zip(starts, starts.dropFirst()) {
            guard start + delimiter.count + 4 <= next else { throw malformed }
            let between = body[(start + delimiter.count)..<next]
            guard between.starts(with: [13, 10]), between.suffix(2) == [13, 10] else { throw malformed }
            parts.append(try Part(between.dropFirst(2).dropLast(2)))
        }
        return parts
    }

    /// Whether no server would take the part that starts with this head for a parameter of the request.
    static func isFile(head: ByteSlice) -> Bool {
        guard let name = (try? Part(head, isWhole: false))?.name, !Parameters.reads(name) else { return false }
        return (try? Parameters([JSON.Member(name, .null)])) != nil
    }

    private init(_ bytes: ByteSlice, isWhole: Bool = true) throws(Unreadable) {
        var rest = bytes
        var headers: [String: ByteSlice] = [:]
        while !rest.starts(with: [13, 10]) {
            let line = rest.prefix(Self.maximumHead).prefix { $0 >= 0x20 || $0 == 9 }
            rest = rest.dropFirst(line.count)
            guard rest.starts(with: [13, 10]), bytes.count - rest.count < Self.maximumHead,
                let colon = line.indexOf(UInt8(ascii: ":")),
                headers.updateValue(line[(colon + 1)...].trimmed, forKey: line[..<colon].map(\.lowercased).text) == nil
            else { throw Self.malformed }
            rest = rest.dropFirst(2)
        }
        content = rest.dropFirst(2)
        type = headers.removeValue(forKey: "content-type")
        let written = headers.removeValue(forKey: "content-disposition") ?? .nothing
        let disposition = try HeaderValue(disposition: written)
        let bare = Bytes(written.filter { !$0.isBlank && !$0.is("\\") }.map(\.lowercased))
        mayHaveOtherName = [";name=", ";name*"].flatMap { bare.occurrences(of: $0.bytes, atMost: 2) }.count > 1
        let length = headers.removeValue(forKey: "content-length")
        let encoding = headers.removeValue(forKey: "content-transfer-encoding")?.text.lowercased() ?? "binary"
        // A saved web page has the type multipart/related, and no boundary.
        let holdsParts =
            type.map { $0.startsIgnoringCase(with: "multipart") && $0.contains(UInt8(ascii: "=")) } ?? false
        guard headers.isEmpty, disposition.kind == "form-data", let name = disposition.parameters["name"],
            !name.contains("="), length == nil || !isWhole || length?.decimal == content.count,
            ["binary", "8bit", "7bit"].contains(encoding), !holdsParts
        else { throw Self.malformed }
        self.name = name
    }

    func text() throws(Unreadable) -> String {
        if let type { try HeaderValue(type, allowing: ["charset"]).requireUTF8() }
        return try content.requestText()
    }
}

extension ArraySlice where Element == UInt8 {
    func requestText() throws(Unreadable) -> String {
        guard count <= Limits.text else { throw Unreadable("the request's text is too large") }
        guard let text = String(validating: self, as: UTF8.self) else { throw Unreadable("the request is not UTF-8") }
        return text
    }
}

extension Array where Element == UInt8 {
    /// Where `pattern` starts, overlaps included.
    func occurrences(of pattern: Bytes, atMost limit: Int) -> [Int] {
        var found: [Int] = []
        while found.count < limit, let next = self[(found.last.map { $0 + 1 } ?? 0)...].position(of: pattern) {
            found.append(next)
        }
        return found
    }
}
