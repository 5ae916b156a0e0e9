import Primitives

/// Cuts text that arrives in pieces into lines, which may end in LF, CRLF or CR.
struct LineSplitter {
    struct Line {
        let number: Int
        /// Nil for a line that is longer than a row may be.
        let text: Bytes?
        /// The first byte of its line end.
        let terminator: UInt8
    }

    /// The lines given so far.
    private(set) var count: Int = 0
    private var pending: Bytes = []
    private var isOverlong: Bool = false
    private var lastWasReturn: Bool = false

    mutating func lines(adding text: ByteSlice, isLast: Bool) -> [Line] {
        var lines: [Line] = []
        var rest = text
        while let end = rest.firstIndex(where: { $0 == 10 || $0 == 13 }) {
            let isSecondHalf = lastWasReturn && end == rest.startIndex && rest[end] == 10
            append(rest[..<end])
            if !isSecondHalf { lines.append(finishLine(at: rest[end])) }
            lastWasReturn = rest[end] == 13
            rest = rest[(end + 1)...]
        }
        if !rest.isEmpty { lastWasReturn = false }
        append(rest)
        if isLast { lines.append(finishLine(at: 10)) }
        return lines
    }

    /// Whether the unfinished line is `text`, give or take a few blanks.
    func holdsOnly(_ text: StaticString) -> Bool {
        !isOverlong && pending.count < 64 && pending.slice.trimmed.equalsIgnoringCase(text)
    }

    private mutating func append(_ bytes: ByteSlice) {
        isOverlong = isOverlong || pending.count + bytes.count > ImportReader.maximumRow
        if !isOverlong { pending += bytes }
    }

    private mutating func finishLine(at terminator: UInt8) -> Line {
        count += 1
        let line = Line(number: count, text: isOverlong ? nil : pending, terminator: terminator)
        pending = []
        isOverlong = false
        return line
    }
}
