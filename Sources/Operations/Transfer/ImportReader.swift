import Primitives

/// Reads a file piece by piece into rows. It finds out whether the file is CSV or JSON, and hands it on.
package struct ImportReader {
    package struct Row: Equatable {
        package let line: Int
        package let content: Result<ImportRecord, Malformed>
    }

    private enum Format {
        case undecided
        case csv(CSVReader)
        case jsonLines
        case jsonObjects(JSONObjectSplitter)
    }

    package static let maximumRow: Int = 256 << 10
    /// How far down the header may stand, below titles and empty rows.
    package static let maximumPreamble: Int = 20

    static let rowTooLong: Malformed = Malformed("the row is longer than 256 KiB")
    private static let noHeader: Malformed = Malformed(
        "expected JSON objects, or CSV with a header that names public_key and counter; export with the header, "
            + "and rename those columns if they are called something else")

    private var format: Format = .undecided
    private var decoder: TextDecoder = TextDecoder()
    private var lines: LineSplitter = LineSplitter()
    private let meanings: ColumnMeanings

    package init(meanings: ColumnMeanings = ColumnMeanings()) { self.meanings = meanings }

    /// The rows that `bytes` completes; empty `bytes` end the file. Throws if the file as a whole is unusable.
    package mutating func rows(adding bytes: Bytes) throws -> [Row] {
        let isLast = bytes.isEmpty
        var text = try decoder.decode(bytes, isLast: isLast).slice
        var rows: [Row] = []
        // Byte by byte, because an array may fill one line that is longer than any limit.
        while case .undecided = format, let byte = text.popFirst() {
            if byte.is("{"), lines.holdsOnly("[") {
                startObjects(with: "[{".slice, line: lines.count + 1)
            } else if let line = lines.lines(adding: [byte], isLast: false).first {
                rows += try chooseFormat(by: line)
            }
        }
        if case .undecided = format, isLast {
            for line in lines.lines(adding: [], isLast: true) { rows += try chooseFormat(by: line) }
        }
        switch format {
        case .undecided:
            if isLast { throw Self.noHeader }
        case .csv(var reader):
            rows += reader.rows(adding: lines.lines(adding: text, isLast: isLast), isLast: isLast)
            format = .csv(reader)
        case .jsonLines:
            rows += lines.lines(adding: text, isLast: isLast).compactMap(Self.jsonRow)
        case .jsonObjects(var splitter):
            rows += splitter.rows(adding: text, isLast: isLast)
            format = .jsonObjects(splitter)
        }
        return rows.map { Row(line: $0.line, content: $0.content.map(meanings.applied)) }
    }

    /// Gives the line's own row, if it is one.
    private mutating func chooseFormat(by line: LineSplitter.Line) throws -> [Row] {
        guard let text = line.text?.slice.trimmed else {
            return [Row(line: line.number, content: .failure(Self.rowTooLong))]
        }
        if ["[", "[]", "{"].contains(text.text) {
            startObjects(with: text + [line.terminator], line: line.number)
        } else if text.first?.is("{") == true {
            format = .jsonLines
            return Self.jsonRow(line).map { [$0] } ?? []
        } else if let reader = line.text.flatMap(CSVReader.init(header:)) {
            format = .csv(reader)
        } else if line.number >= Self.maximumPreamble {
            throw Self.noHeader
        }
        return []
    }

    private mutating func startObjects(with opening: ByteSlice, line: Int) {
        var splitter = JSONObjectSplitter(line: line)
        _ = splitter.rows(adding: opening, isLast: false)
        format = .jsonObjects(splitter)
    }

    private static func jsonRow(_ line: LineSplitter.Line) -> Row? {
        guard let text = line.text else { return Row(line: line.number, content: .failure(rowTooLong)) }
        return text.slice.trimmed.isEmpty ? nil : Row(line: line.number, content: ImportRecord.parse(json: text))
    }
}
