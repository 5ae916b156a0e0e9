import Primitives

/// Reads a whole file before any of it is stored, for columns of unknown name whose values may ban a key or make it a
/// development one. Ignoring such a column would trust the key, and its meaning cannot be guessed.
package struct ColumnSurvey {
    package struct Doubt: Equatable {
        /// Where it first shows.
        package let line: Int
        /// With the options that settle it.
        package let text: String
    }

    private enum Kind {
        case flag, ban, environment
    }

    private struct Column {
        var sign: (kind: Kind, line: Int, value: String)?
        /// While every value could be a flag, the first. Alone, a `1`, an `f` or a `no` may be anything.
        var firstFlag: (line: Int, value: String)?
        var holdsOtherValues: Bool = false
    }

    package static let maximumColumns: Int = 10000
    /// Longer values are prose or binary. A nested object is searched further.
    private static let longestValue: Int = 48
    private static let longestObject: Int = 4096

    private let meanings: ColumnMeanings
    private var columns: [String: Column] = [:]
    private var unusedMeanings: Set<String>
    private var hasRows: Bool = false

    /// Calls `read` until it gives no bytes. Throws `Malformed` if the file as a whole is unusable.
    package static func doubts(given meanings: ColumnMeanings, reading read: () throws -> Bytes) throws -> [Doubt] {
        var survey = ColumnSurvey(meanings)
        var reader = ImportReader(meanings: meanings)
        var isAtEnd = false
        while !isAtEnd {
            let bytes = try read()
            for row in try reader.rows(adding: bytes) { try survey.add(row) }
            isAtEnd = bytes.isEmpty
        }
        // A slip in the name would lose the bans that it was meant to bring.
        if survey.hasRows, let name = survey.unusedMeanings.min() {
            throw Malformed("--column names \(name.redacted.clipped(to: 64)), and no row has such a column")
        }
        return survey.columns.compactMap(doubt).sorted { ($0.line, $0.text) < ($1.line, $1.text) }
    }

    private init(_ meanings: ColumnMeanings) {
        self.meanings = meanings
        unusedMeanings = meanings.names
    }

    private mutating func add(_ row: ImportReader.Row) throws(Malformed) {
        for cell in (try? row.content.get())?.cells ?? [] {
            hasRows = true
            if !unusedMeanings.isEmpty { unusedMeanings.remove(ColumnMeanings.plain(cell.name)) }
            guard cell.column == .ignored, !cell.isNull, meanings[cell.name] == nil else { continue }
            var column = columns[cell.name] ?? Column()
            guard column.sign == nil else { continue }
            column.sign = Self.kind(of: cell).map { ($0, row.line, cell.text) }
            // Some tools number the rows in a column with no name.
            if cell.text.utf8.count <= 5, cell.flag != nil, !cell.name.isEmpty {
                column.firstFlag = column.firstFlag ?? (row.line, cell.text)
            } else {
                column.holdsOtherValues = true
            }
            columns[cell.name] = column
            guard columns.count <= Self.maximumColumns else {
                throw Malformed("the rows have over \(Self.maximumColumns) columns; export only the keys' own")
            }
        }
    }

    private static func kind(of cell: ImportCell) -> Kind? {
        let isNested = cell.text.hasPrefix("{") || cell.text.hasPrefix("[")
        guard cell.text.utf8.count <= (isNested ? longestObject : longestValue) else { return nil }
        let text = cell.text.utf8.map(\.lowercased)
        let words = text.split { !$0.isLetter && !$0.isDigit }.map(\.text)
        if words.contains(where: ImportColumn.banWords.contains) { return .ban }
        if words.count == 1 || isNested, words.contains(where: { $0 == "true" || $0 == "false" }) { return .flag }
        let namesOne = isNested && words.contains { ImportedKey.environments[$0] != nil }
        return namesOne || ImportedKey.environment(in: cell) != nil ? .environment : nil
    }

    private static func doubt(about name: String, _ column: Column) -> Doubt? {
        let flags = column.holdsOtherValues ? nil : column.firstFlag.map { (Kind.flag, $0.line, $0.value) }
        guard let (kind, line, value) = column.sign ?? flags else { return nil }
        let shown = name.redacted.clipped(to: 64)
        let isPlain = shown.utf8.allSatisfy { $0.isLetter || $0.isDigit || "_-.".utf8.contains($0) }
        func option(_ meaning: String) -> String {
            "--column " + (isPlain ? "\(shown)=\(meaning)" : "'\(shown.replacing("'", with: "'\\''"))=\(meaning)'")
        }
        let (holds, fix) =
            switch kind {
            case .flag:
                (
                    "flags",
                    "\(option("revoked")) if true bans the key, \(option("active")) if false does, "
                        + "\(option("development")) if true marks a development key"
                )
            case .ban: ("a word for a ban", "\(option("status")) if it bans the key")
            case .environment: ("an environment", "\(option("environment")) if it is the key's")
            }
        let seen = value.redacted.clipped(to: 40)
        return Doubt(
            line: line, text: "the column \(shown) holds \(holds), such as \(seen); add \(fix), or \(option("ignore"))")
    }
}
