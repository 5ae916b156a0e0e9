import Primitives

/// Looks at the head of each part, and passes over the content of all but a `_method` part.
struct MultipartMethodScanner {
    private enum State { case content, head, value }

    private static let maximumHead: Int = 4096
    private static let maximumValue: Int = 40
    private static let blankLine: Bytes = [13, 10, 13, 10]

    private let delimiter: Bytes
    private var state: State = .content
    /// What has been read and not yet settled.
    private var pending: Bytes = []

    /// Nil unless every server would find the same boundary.
    init?(types: [ByteSlice]) {
        guard types.count == 1 else { return nil }
        let parameters = types[0].split { $0.is(";") }.map(\.trimmed).filter {
            $0.text.lowercased().contains("boundary")
        }
        guard parameters.count == 1, parameters[0].startsIgnoringCase(with: "boundary=") else { return nil }
        var boundary = parameters[0].dropFirst("boundary=".utf8.count)
        if boundary.first?.is("\"") == true, boundary.last?.is("\"") == true {
            boundary = boundary.dropFirst().dropLast()
        }
        guard (1...200).contains(boundary.count), !boundary.text.lowercased().contains("boundary="),
            boundary.allSatisfy({ $0.isLetter || $0.isDigit || "'()+_-./:=?*".utf8.contains($0) })
        else { return nil }
        delimiter = "--".bytes + boundary
    }

    mutating func add(_ bytes: ByteSlice, to found: inout BodyMethods) {
        var rest = (pending + bytes)[...]
        while !found.isUnknown, let next = step(through: rest, &found) { rest = next }
        pending = Bytes(state == .content ? rest.suffix(delimiter.count - 1) : rest)
    }

    /// A server may take a head that never ends for a whole one.
    mutating func finish(to found: inout BodyMethods) {
        if state == .value || state == .head && Self.mayNameMethod(pending[...]) { found.isUnknown = true }
    }

    /// Gives what is left after the next delimiter, head or value. Nil when that needs more input.
    private mutating func step(through text: ByteSlice, _ found: inout BodyMethods) -> ByteSlice? {
        switch state {
        case .content:
            guard let start = text.position(of: delimiter) else { return nil }
            state = .head
            return text[(start + delimiter.count)...]
        case .head:
            guard let end = text.prefix(Self.maximumHead).position(of: Self.blankLine) else {
                if text.count >= Self.maximumHead { found.isUnknown = true }
                return nil
            }
            let head = text[..<end]
            state = Self.mayNameMethod(head) ? .value : .content
            if state == .value, !isPlain(head) { found.isUnknown = true }
            return text[(end + Self.blankLine.count)...]
        case .value:
            guard let end = text.prefix(Self.maximumValue + delimiter.count).position(of: delimiter) else {
                if text.count >= Self.maximumValue + delimiter.count { found.isUnknown = true }
                return nil
            }
            found.add(text[..<end].filter { $0 != 13 && $0 != 10 })
            state = .content
            return text[end...]
        }
    }

    /// Rack takes a name from `Content-ID` too, and drops backslashes. RFC 2231 lets a name be encoded or split.
    private static func mayNameMethod(_ head: ByteSlice) -> Bool {
        let text = head.percentDecoded.filter { !$0.is("\\") }.map(\.lowercased)
        let words = text.split { "\"';=:\r\n\t ,".utf8.contains($0) }
        return words.contains { MethodField.isName($0) || $0.starts(withText: "name*") }
    }

    /// Whether the content that follows is the value as every server reads it.
    private func isPlain(_ head: ByteSlice) -> Bool {
        let text = head.map(\.lowercased)[...]
        return head.position(of: delimiter) == nil && head.count { $0 == 10 } == head.count { $0 == 13 }
            && ["base64", "quoted-printable", "utf-7", "utf-16"].allSatisfy { text.position(of: $0.bytes) == nil }
    }
}
