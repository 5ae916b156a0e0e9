import Primitives

/// Reads the lines below an import's header as records.
struct CSVReader {
    private let header: [String]
    private let columns: [ImportColumn]
    private var splitter: CSVRows

    /// Nil unless the line names a key and a counter.
    init?(header line: Bytes) {
        for delimiter in CSVRows.delimiters {
            guard let names = CSVRows.cells(of: line, delimiter: delimiter) else { continue }
            let columns = names.map(ImportColumn.init(name:))
            guard columns.contains(.publicKey), columns.contains(.counter) else { continue }
            self.columns = columns
            header = names
            splitter = CSVRows(delimiter: delimiter)
            return
        }
        return nil
    }

    mutating func rows(adding lines: [LineSplitter.Line], isLast: Bool) -> [ImportReader.Row] {
        let rows = splitter.rows(adding: lines, isLast: isLast)
        return rows.filter { $0.cells != .success([]) && $0.cells != .success(header) }.map {
            ImportReader.Row(line: $0.line, content: $0.cells.flatMap(record))
        }
    }

    private func record(_ cells: [String]) -> Result<ImportRecord, Malformed> {
        guard cells.dropFirst(columns.count).allSatisfy(\.isEmpty) else {
            return .failure(Malformed("the row has more cells than the header"))
        }
        let named = zip(zip(header, columns), cells).map { ImportCell(name: $0.0, column: $0.1, text: $1) }
        return .success(ImportRecord(cells: named))
    }
}
