import Primitives

/// Cuts lines into rows of cells. A quoted cell may span lines, as PEM, wrapped base64 and people's notes do.
struct CSVRows {
    struct Row {
        let line: Int
        /// None for an empty row, or for the rules and the row count that SQL clients print.
        let cells: Result<[String], Malformed>
    }

    static let delimiters: Bytes = ",;\t|".bytes
    /// Enough for a receipt in wrapped base64. It also bounds what is read twice after a stray quote.
    static let maximumLinesInRow: Int = 500

    private static let openQuote: Malformed = Malformed(
        "a quote is never closed, or not within \(maximumLinesInRow) lines and 256 KiB")

    private let delimiter: UInt8
    private var scanner: CellScanner
    /// The lines of the row being read.
    private var unfinished: [LineSplitter.Line] = []

    init(delimiter: UInt8) {
        self.delimiter = delimiter
        scanner = CellScanner(delimiter: delimiter)
    }

    /// Nil unless the line is a whole row.
    static func cells(of line: Bytes, delimiter: UInt8) -> [String]? {
        var scanner = CellScanner(delimiter: delimiter)
        guard case .complete(let cells) = scanner.add(line) else { return nil }
        return cells
    }

    mutating func rows(adding lines: [LineSplitter.Line], isLast: Bool) -> [Row] {
        var rows: [Row] = []
        var stack = Array(lines.reversed())
        while !stack.isEmpty || isLast && !unfinished.isEmpty {
            let line = stack.popLast()
            if let line { unfinished.append(line) }
            let first = unfinished[0]
            switch line?.text.map({ scanner.add($0) }) {
            case .open where unfinished.count < Self.maximumLinesInRow && scanner.size <= ImportReader.maximumRow:
                continue
            case .complete(let cells):
                rows.append(Row(line: first.number, cells: .success(Self.isDecoration(cells) ? [] : cells)))
            default:
                // A stray quote costs its own row, and not those that follow.
                let fault = first.text == nil ? ImportReader.rowTooLong : Self.openQuote
                rows.append(Row(line: first.number, cells: .failure(fault)))
                stack += unfinished.dropFirst().reversed()
            }
            unfinished.removeAll(keepingCapacity: true)
            scanner = CellScanner(delimiter: delimiter)
        }
        return rows
    }

    private static func isDecoration(_ cells: [String]) -> Bool {
        if cells.allSatisfy({ $0.utf8.allSatisfy("-+=:|` ".utf8.contains) }) { return true }
        return cells.count == 1 && cells[0].hasPrefix("(")
            && cells[0].wholeMatch(of: /\(\d+ rows?( affected)?\)/) != nil
    }
}

/// Cuts one row into cells by RFC 4180, and drops the blanks and apostrophes that tools put around them.
private struct CellScanner {
    enum Outcome {
        case complete([String])
        /// A quoted cell goes on in the next line.
        case open
        /// Text follows a quote that closed on a later line, so the opening quote was a stray one.
        case broken
    }

    private enum State { case start, plain, quoted, afterQuote }

    private let delimiter: UInt8
    private(set) var size: Int = 0
    private var state: State = .start
    private var cells: [String] = []
    private var cell: Bytes = []
    private var cellSpansLines: Bool = false

    init(delimiter: UInt8) { self.delimiter = delimiter }

    mutating func add(_ line: Bytes) -> Outcome {
        size += line.count + 1
        for byte in line {
            switch state {
            case .quoted where byte.is("\""): state = .afterQuote
            case .quoted: cell.append(byte)
            case _ where byte == delimiter: finishCell()
            case .start where byte.is("\""): state = .quoted
            case .afterQuote where byte.is("\""):
                cell.append(byte)
                state = .quoted
            case .start where byte.isBlank, .afterQuote where byte.isBlank: break
            case .afterQuote where cellSpansLines: return .broken
            default:
                cell.append(byte)
                state = .plain
            }
        }
        guard state == .quoted else {
            finishCell()
            return .complete(cells)
        }
        cell.append(10)
        cellSpansLines = true
        return .open
    }

    private mutating func finishCell() {
        var text = cell.slice.trimmed
        // A spreadsheet puts an apostrophe before text, and SQL one at each end.
        if text.first?.is("'") == true { text = text.dropFirst().dropLast(text.last?.is("'") == true ? 1 : 0) }
        cells.append(text.text)
        cell.removeAll(keepingCapacity: true)
        cellSpansLines = false
        state = .start
    }
}
