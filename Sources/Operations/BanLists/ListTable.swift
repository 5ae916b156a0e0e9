import Gateway
import Primitives
import Store

/// A file of install ids as rows and columns, whatever its format, and which column is the list.
struct ListTable {
    struct Row {
        let line: Int
        let cells: [String]
        /// The cells that are ids and nothing else.
        let ids: [(column: Int, id: String)]
        /// An id that stands by itself in JSON, and so in no column.
        var loneID: String?

        init(line: Int, cells: [String]) {
            self.line = line
            self.cells = cells
            ids = cells.enumerated().compactMap { column, cell in ListTable.id(cell).map { (column, $0) } }
        }

        func id(at column: Int) -> String? { ids.first { $0.column == column }?.id }
    }

    /// Empty without a header.
    var names: [String] = []
    var rows: [Row] = []
    /// Its cells are only the words of each line.
    var isProse: Bool = false

    /// In base64 or hex, and in the marks that spreadsheets, Markdown and SQL put around it.
    static func id(_ cell: String) -> String? {
        guard (43...80).contains(cell.utf8.count) else { return nil }
        var text = cell.trimmed.slice.drop { "=\"'`*([".utf8.contains($0) }
        while let last = text.last, "\"'`*)],;:.".utf8.contains(last) { text = text.dropLast() }
        if text.count == 66, text.starts(withText: "0x") || text.starts(withText: "\\x") { text = text.dropFirst(2) }
        return text.count == 64 ? Bytes(hex: text.text)?.base64URL : Install.canonicalID(text.text)
    }

    func listColumn(named given: String?) throws(InvalidAction) -> Int {
        let holding = Set(rows.flatMap { $0.ids.map(\.column) }).sorted()
        if let given {
            let named = names.indices.filter { ListColumnName(names[$0]).isSame(as: given) }
            if named.count == 1 { return named[0] }
            if let number = Int(given), number > 0, holding.contains(number - 1) { return number - 1 }
            throw InvalidAction(
                "no one column with ids is named \(given.clipped(to: 64).printable); ids stand in \(described(holding))"
            )
        }
        guard let chosen = likelyColumn(among: holding) else {
            throw InvalidAction(
                "which ids are the list cannot be told, since they stand in \(described(holding)); "
                    + "name the right column with --column, or give one id to a line")
        }
        if let verdict = names.indices.first(where: { $0 != chosen && sparesSomeRows($0) }) {
            throw InvalidAction(
                "\(described([verdict])) suggests that not every row is meant; take the others out, "
                    + "or take every row with --column \(chosen + 1)")
        }
        return chosen
    }

    private func name(at column: Int) -> ListColumnName { ListColumnName(column < names.count ? names[column] : "") }

    private func likelyColumn(among holding: [Int]) -> Int? {
        let installs = names.indices.filter { name(at: $0).namesInstall }
        let named = installs.isEmpty ? holding.filter { name(at: $0).namesID } : installs
        if named.count == 1 {
            return holding.contains { $0 != named[0] && name(at: $0).namesCulprit } ? nil : named[0]
        }
        guard let only = holding.first else { return 0 }
        let isInSentence = isProse && names.isEmpty && only > 0
        return holding.count > 1 || isInSentence || name(at: only).namesBystander ? nil : only
    }

    /// As a column `ban` with `yes` and `no` does. An HTTP status is no verdict.
    private func sparesSomeRows(_ column: Int) -> Bool {
        guard name(at: column).namesVerdict else { return false }
        let values = Set(rows.filter { !$0.ids.isEmpty }.map { $0.cells.dropFirst(column).first?.lowercased() ?? "" })
            .filter { Int($0) ?? 0 < 100 }
        return values.count > 1 || !values.isDisjoint(with: ["no", "n", "false", "0", "keep", "allow", "cleared"])
    }

    private func described(_ columns: [Int]) -> String {
        let each = columns.prefix(8).map { column in
            let name = column < names.count ? names[column] : ""
            return "column \(column + 1)" + (name.isEmpty ? "" : " (\(name.clipped(to: 64).printable))")
        }
        return each.isEmpty ? "none" : each.joined(separator: " and ")
    }
}
