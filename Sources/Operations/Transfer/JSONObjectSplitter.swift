import Primitives

/// Cuts a JSON array, or indented objects that follow one another, into rows. It holds one row at a time.
struct JSONObjectSplitter {
    /// A row's text. After one that is no object or array, it ends with the comma or the bracket that follows.
    struct Piece {
        let line: Int
        let text: Result<Bytes, Malformed>
    }

    private let maximumRow: Int
    private var line: Int
    private var previous: UInt8 = 0
    private var isInArray: Bool = false

    /// Where the row being read began; nil between rows.
    private var firstLine: Int?
    private var text: Bytes = []
    private var depth: Int = 0
    private var isInString: Bool = false
    private var isEscaped: Bool = false

    init(line: Int, maximumRow: Int = ImportReader.maximumRow) {
        self.line = line
        self.maximumRow = maximumRow
    }

    mutating func rows(adding bytes: ByteSlice, isLast: Bool) -> [ImportReader.Row] {
        pieces(adding: bytes, isLast: isLast).map {
            ImportReader.Row(line: $0.line, content: $0.text.flatMap(ImportRecord.parse))
        }
    }

    mutating func pieces(adding bytes: ByteSlice, isLast: Bool) -> [Piece] {
        var rows: [Piece] = []
        for byte in bytes {
            if firstLine == nil { skipOrStart(at: byte) }
            if firstLine != nil, isEndOfRow(byte), let row = finishRow() { rows.append(row) }
            if byte == 13 || byte == 10 && previous != 13 { line += 1 }
            previous = byte
        }
        if isLast, firstLine != nil || isInArray {
            let fault = Malformed("a bracket is never closed, so nothing from here on was read; is the file cut short?")
            rows.append(Piece(line: firstLine ?? line, text: .failure(fault)))
        }
        return rows
    }

    private mutating func skipOrStart(at byte: UInt8) {
        if byte.is("["), !isInArray {
            isInArray = true
        } else if byte.is("]") {
            isInArray = false
        } else if !byte.isBlank, byte != 10, byte != 13, !byte.is(",") {
            firstLine = line
        }
    }

    private mutating func isEndOfRow(_ byte: UInt8) -> Bool {
        if text.count <= maximumRow { text.append(byte) }
        if isInString {
            // No string holds a line break, so a lost quote spoils no more than its line.
            isInString = byte != 10 && (isEscaped || !byte.is("\""))
            isEscaped = isInString && !isEscaped && byte.is("\\")
            return false
        }
        isInString = byte.is("\"")
        if byte.is("{") || byte.is("[") { depth += 1 }
        let isClosing = byte.is("}") || byte.is("]")
        if isClosing { depth -= 1 }
        if depth < 0, byte.is("]") { isInArray = false }
        return depth <= 0 && (isClosing || byte.is(",") || byte == 10)
    }

    private mutating func finishRow() -> Piece? {
        defer {
            text.removeAll(keepingCapacity: true)
            depth = 0
        }
        let content: Result<Bytes, Malformed> =
            text.count > maximumRow ? .failure(ImportReader.rowTooLong) : .success(text)
        return firstLine.take().map { Piece(line: $0, text: content) }
    }
}
